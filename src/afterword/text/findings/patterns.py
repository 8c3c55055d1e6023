"""Loads `patterns.toml`, and folds text into the form that patterns and phrases read."""

import re
from functools import cache
from pathlib import Path
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    """A TOML file of this package."""
    import tomllib  # Takes milliseconds, which a command that reads no message need not pay.

    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@cache
def pattern(name: str) -> re.Pattern[str]:
    # With ASCII classes a Han character is a word boundary.
    return re.compile("".join(table("patterns")[name].splitlines()), re.ASCII)


def shows(name: str, text: str) -> bool:
    return pattern(name).search(text) is not None


def folded(sentence: str) -> str:
    """Quoted words are somebody else's, so they cannot be evidence."""
    text = sentence.lower().replace("**", "")
    if "`" in text:
        text = pattern("inline_code").sub("`_`", text)
    if '"' in text or "'" in text or not text.isascii():
        text = pattern("quotation").sub('"_"', text).replace("'", "").replace("’", "")
    return text.strip()
