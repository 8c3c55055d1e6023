"""The patterns and word lists beside this file. Each is loaded or compiled when first needed."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(_read(f"{name}.toml"))


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    for name, part in table("patterns")["parts"].items():
        pattern = pattern.replace(f"<<{name}>>", part)
    # With ASCII classes a Han character is a word boundary.
    return re.compile(pattern, re.ASCII | re.VERBOSE)


@cache
def regex(name: str) -> re.Pattern[str]:
    return compiled(table("patterns")["patterns"][name])


@cache
def words(name: str) -> frozenset[str]:
    return frozenset(table("words")[name].split())


@cache
def ordinary_words() -> frozenset[str]:
    lines = _read("ordinary_words.txt").splitlines()
    return frozenset(" ".join(x for x in lines if not x.startswith("#")).split())


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
