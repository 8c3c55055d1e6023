"""The translations. The Settings section needs them without the templates."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files


@cache
def catalog(language: str) -> Mapping[str, str]:
    """The translation of each English text."""
    if language == "en":
        return {}
    return tomllib.loads(files("afterword.web").joinpath(f"{language}.toml").read_text("utf-8"))
