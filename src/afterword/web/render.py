"""Fills the templates, in the person's language. Whatever goes into one is escaped."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request

from afterword.memory.topics import TOPICS
from afterword.records import Kind, last_day, local_day
from afterword.settings import OPTIONS
from afterword.text.display import for_browser, opens_with, shortened
from afterword.web import charts
from afterword.web.diff import word_diff
from afterword.web.i18n import catalog

LANGUAGES = ("en", "zh")
THEMES = ("light", "dark")


class Renderer:
    def __init__(self, root: str) -> None:
        self._environments = {language: environment(language) for language in LANGUAGES}
        self._root = root

    def render(self, request: Request, template: str, values: Mapping[str, Any]) -> str:
        theme = request.cookies.get("afterword-theme", "")
        return self._fill(language_of(request), theme if theme in THEMES else "", template, values)

    def rehearse(self, template: str, values: Mapping[str, Any]) -> None:
        """Each language compiles a template, and those that it uses, when it first fills it."""
        for language in LANGUAGES:
            self._fill(language, "", template, values)

    def _fill(self, language: str, theme: str, template: str, values: Mapping[str, Any]) -> str:
        page = self._environments[language].get_template(f"{template}.html")
        defaults = {"section": None, "project_name": "", "waiting": 0}
        return page.render({**defaults, **values}, root=self._root, theme=theme)


def language_of(request: Request) -> str:
    wanted = request.cookies.get("afterword-language") or request.headers.get("accept-language", "")
    return "zh" if wanted.lower().startswith("zh") else "en"


def environment(language: str) -> Environment:
    made = Environment(
        loader=PackageLoader("afterword.web"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_it_is,
        extensions=["jinja2.ext.i18n"],
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    words = catalog(language)
    made.install_gettext_callables(  # type: ignore[attr-defined]  # The extension adds it.
        lambda text: words.get(text, text),
        lambda one, many, count: words.get(many, one if count == 1 else many),
        newstyle=True,
    )
    made.globals |= {
        "language": language,
        "to": _address,
        "kinds": list(Kind),
        "topics": TOPICS,
        "options": OPTIONS,
        "opens_with": opens_with,
        "word_diff": word_diff,
        "drawing": charts,
    }
    made.filters |= {
        "word": partial(_word, words),
        "day": local_day,
        "last_day": last_day,
        "clock": _clock,
        "moment": lambda moment: f"{local_day(moment)} {_clock(moment)}",
        "number": lambda number: f"{number:,}",
        "shortened": shortened,
    }
    return made


def _word(words: Mapping[str, str], value: object) -> str:
    """For the library's own terms, such as a kind or a state."""
    return words.get(str(value), str(value))


def _as_it_is(value: object) -> object:
    if not isinstance(value, str):
        return value
    shown = for_browser(str(value))
    return value if shown == value else type(value)(shown)


def _address(view: str, kept: Mapping[str, str] | None = None, **changed: object) -> str:
    query = urlencode({name: x for name, x in {**(kept or {}), **changed}.items() if x})
    return f"{view}?{query}" if query else view


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone():%H:%M}"
