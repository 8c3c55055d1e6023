"""The translations. The Settings section needs them without the templates."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from afterword.errors import AfterwordError


@cache
def catalog(language: str) -> Mapping[str, str]:
    """The translation of each English text."""
    if language == "en":
        return {}
    return tomllib.loads(files("afterword.web").joinpath(f"{language}.toml").read_text("utf-8"))


def explained(error: AfterwordError, language: str) -> str:
    """Its message is English, so another language gets a line before it on the kind of error."""
    lead = catalog(language).get(kind_of(error))
    return f"{lead}\n{error}" if lead else str(error)


def kind_of(error: AfterwordError) -> str:
    """The name under which a catalog has its lead: that of its nearest class in `errors`."""
    return next(
        x.__name__ for x in type(error).__mro__ if x.__module__ == AfterwordError.__module__
    )
