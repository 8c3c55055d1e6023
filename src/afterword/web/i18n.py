"""Translation catalogs. Separate from the templates, because the Settings section uses them too."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from afterword.errors import AfterwordError


@cache
def catalog(language: str) -> Mapping[str, str]:
    """Return the mapping from English texts to their translations.

    A text with a count is keyed by its plural form.
    """
    if language == "en":
        return {}
    parts = (x for x in files("afterword.web").joinpath(language).iterdir() if x.name[0] != ".")
    return {k: v for part in parts for k, v in tomllib.loads(part.read_text("utf-8")).items()}


def localize_error(error: AfterwordError, language: str) -> str:
    """Return an error's English message, preceded by a translated line on its kind, if any."""
    summary = catalog(language).get(error_kind(error))
    return f"{summary}\n{error}" if summary else str(error)


def error_kind(error: AfterwordError) -> str:
    """Return an error's catalog key: the name of its nearest class in `afterword.errors`."""
    return next(
        x.__name__ for x in type(error).__mro__ if x.__module__ == AfterwordError.__module__
    )
