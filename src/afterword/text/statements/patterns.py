"""Loads the regular expressions and tables in `patterns.toml`."""

import re
from functools import cache
from pathlib import Path
from typing import Any


@cache
def table() -> dict[str, Any]:
    import tomllib  # Takes milliseconds, which a command that reads no message need not pay.

    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def pattern(name: str) -> re.Pattern[str]:
    # With ASCII classes a Han character is a word boundary.
    return re.compile("".join(table()[name].splitlines()), re.ASCII)


def has_pattern(name: str, text: str) -> bool:
    """Whether the pattern of this name occurs in `text`."""
    return pattern(name).search(text) is not None


def normalize_for_patterns(text: str) -> str:
    """Lower-case the text and drop its apostrophes, as most of the patterns expect."""
    return text.lower().replace("'", "").replace("’", "")
