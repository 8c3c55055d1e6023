"""Loads the secret detector's patterns and word lists, each on first use."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    """Return the parsed TOML file of this name."""
    return tomllib.loads(_read(f"{name}.toml"))


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile a verbose pattern, after substituting its `<<parts>>`."""
    for name, part in table("patterns")["parts"].items():
        pattern = pattern.replace(f"<<{name}>>", part)
    # With ASCII classes a Han character is a word boundary.
    return re.compile(pattern, re.ASCII | re.VERBOSE)


@cache
def regex(name: str) -> re.Pattern[str]:
    """Return the compiled pattern of this name in `patterns.toml`."""
    return compiled(table("patterns")["patterns"][name])


@cache
def words(name: str) -> frozenset[str]:
    """Return the word list of this name in `words.toml`."""
    return frozenset(table("words")[name].split())


@cache
def ordinary_words() -> frozenset[str]:
    lines = _read("ordinary_words.txt").splitlines()
    return frozenset(" ".join(x for x in lines if not x.startswith("#")).split())


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
