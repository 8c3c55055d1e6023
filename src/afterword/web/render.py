"""Renders the Jinja templates in the person's language, with autoescaping."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request

from afterword.api.reader import TOPICS
from afterword.records import Kind, Trust, last_day, local_day
from afterword.settings import OPTIONS
from afterword.text.diff import word_diff
from afterword.text.escaping import escape_for_browser
from afterword.text.titles import starts_with_title, truncate
from afterword.web import charts
from afterword.web.i18n import catalog

LANGUAGES = ("en", "zh")
THEMES = ("light", "dark")

PLAIN_TERMS = {
    "confirmed": "kept",
    "pending": "unreviewed",
    "forgotten": "removed",
    "rejected": "removed",
    "superseded": "replaced",
    "applied": "merged in",
    "correction proposed": "change suggested",
    "person": "you",
    "user": "you",
    "remember": "saved",
    "approve": "kept",
    "update": "corrected",
    "forget": "removed",
    "reject": "removed",
    "withdraw": "removed",
    "restore": "restored",
    "propose": "suggested",
    "suggest": "suggested",
    "supersede": "replaced",
    "fold": "merged with a duplicate",
    "unfold": "split from a duplicate",
}
"""What the page calls those of the library's terms that would need the manual."""


class Renderer:
    """Renders a template in the language and theme of a request."""

    def __init__(self, root: str) -> None:
        self._environments = {language: environment(language) for language in LANGUAGES}
        self._root = root

    def render(self, request: Request, template: str, values: Mapping[str, Any]) -> str:
        theme = request.cookies.get("afterword-theme", "")
        return self._render(
            language_of(request), theme if theme in THEMES else "", template, values
        )

    def precompile(self, template: str, values: Mapping[str, Any]) -> None:
        """Render once in each language, which compiles the template and those that it uses."""
        for language in LANGUAGES:
            self._render(language, "", template, values)

    def _render(self, language: str, theme: str, template: str, values: Mapping[str, Any]) -> str:
        page = self._environments[language].get_template(f"{template}.html")
        defaults = {"section": None, "project_name": "", "waiting": 0}
        return page.render({**defaults, **values}, root=self._root, theme=theme)


def language_of(request: Request) -> str:
    preferred = request.cookies.get("afterword-language") or request.headers.get(
        "accept-language", ""
    )
    return "zh" if preferred.lower().startswith("zh") else "en"


@cache
def environment(language: str) -> Environment:
    """Build the Jinja environment for a language, with the page's globals and filters."""
    env = Environment(
        loader=PackageLoader("afterword.web"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_reveal_hidden,
        extensions=["jinja2.ext.i18n"],
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    translations = catalog(language)
    env.install_gettext_callables(  # type: ignore[attr-defined]  # The extension adds it.
        lambda text: translations.get(text, text),
        lambda one, many, count: translations.get(many, one if count == 1 else many),
        newstyle=True,
    )
    env.globals |= {
        "language": language,
        "to": _view_url,
        "review_url": _review_url,
        "kinds": list(Kind),
        "topics": TOPICS,
        "options": OPTIONS,
        "opens_with": starts_with_title,
        "word_diff": word_diff,
        "charts": charts,
    }
    env.filters |= {
        "word": partial(_translate_term, translations),
        "trust": lambda trust: _translate_term(
            translations, Trust.PENDING if trust == Trust.AGENT else trust
        ),
        "day": local_day,
        "last_day": last_day,
        "clock": _format_time,
        "moment": lambda moment: f"{local_day(moment)} {_format_time(moment)}",
        "number": lambda number: f"{number:,}",
        "shortened": truncate,
    }
    return env


def _translate_term(translations: Mapping[str, str], value: object) -> str:
    """Translate one of the library's own terms, such as a kind or a state."""
    term = PLAIN_TERMS.get(str(value), str(value))
    return translations.get(term, term)


def _reveal_hidden(value: object) -> object:
    """Make hidden characters visible in every string that a template outputs."""
    if not isinstance(value, str):
        return value
    shown = escape_for_browser(str(value))
    return value if shown == value else type(value)(shown)


def _view_url(view: str, base: Mapping[str, str] | None = None, **overrides: object) -> str:
    """Build a view's relative URL from `base` and `overrides`, omitting empty parameters."""
    query = urlencode({name: x for name, x in {**(base or {}), **overrides}.items() if x})
    return f"{view}?{query}" if query else view


def _review_url(query: str) -> str:
    """Return to a tab and position of Review. Only the query is given, so it leads nowhere else."""
    return _view_url("review", dict(parse_qsl(query)))


def _format_time(moment: datetime) -> str:
    return f"{moment.astimezone():%H:%M}"
