"""Loads `rules.toml` and finds the rules whose cues a sentence holds."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from afterword.records import Kind

_SPACES = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))
_CUE = r"(\^?)(?:\(([^()]+)\)|([a-z]+|[^\x00-\x7f]))(.*)"


@dataclass(frozen=True, eq=False)
class Rule:
    kind: Kind
    score: float
    needs: tuple[str, ...]
    unless: tuple[str, ...]


@cache
def pattern(name: str) -> re.Pattern[str]:
    return _compile(_data()["patterns"][name])


def shows(name: str, text: str) -> bool:
    return pattern(name).search(text) is not None


def folded(sentence: str) -> str:
    """The form that rules read. Quoted words are somebody else's, so they cannot be cues."""
    text = sentence.lower().replace("**", "")
    if "`" in text:
        text = pattern("inline_code").sub("`_`", text)
    if '"' in text or "'" in text or not text.isascii():
        text = pattern("quotation").sub('"_"', text).replace("'", "").replace("’", "")
    return text


def may_hold_cue(role: str, text: str) -> bool:
    return any(_any_cue(role, key).search(text) for key in _keys(role, text))


def cued_rules(role: str, text: str) -> set[Rule]:
    index = _index(role)
    return {
        rule
        for key in _keys(role, text)
        if _any_cue(role, key).search(text)
        for source, opens_clause, rule in index[key]
        if (match := _compile(source).search(text)) and _is_placed(match, opens_clause)
    }


def _keys(role: str, text: str) -> set[str]:
    """The words and characters of `text` that index a cue. No other cue needs to be tried."""
    keys = text.encode("ascii", "replace").translate(_SPACES).decode("ascii").split()
    if not text.isascii():
        keys += text
    return _index(role).keys() & keys


@cache
def _any_cue(role: str, key: str) -> re.Pattern[str]:
    """One search rules out all the cues of a common word."""
    return _compile("|".join(source for source, _, _ in _index(role)[key]))


def _is_placed(match: re.Match[str] | None, opens_clause: bool) -> bool:
    """Whether this match, or a later one, stands where its cue has to."""
    while match:
        text, start = match.string, match.start()
        if not opens_clause or pattern("clause_start").search(text, max(0, start - 40), start):
            return True
        match = match.re.search(text, start + 1)
    return False


@cache
def _index(role: str) -> dict[str, list[tuple[str, bool, Rule]]]:
    index: dict[str, list[tuple[str, bool, Rule]]] = {}
    for entry in _data()["rule"]:
        if entry.get("role", role) != role:
            continue
        needs, unless = tuple(entry.get("needs", ())), tuple(entry.get("unless", ()))
        rule = Rule(Kind(entry["kind"]), entry["score"], needs, unless)
        for cue in entry["cues"]:
            [(anchor, words, word, rest)] = re.findall(_CUE, cue)
            for first in (words or word).split("|"):
                if first.isascii():
                    # The boundary is checked afterwards, since a literal start is far faster.
                    key = max(first.replace("-", " ").split(), key=len)
                    source = rf"{first}(?<!\w{first})\b{rest}"
                else:
                    key, source = first[0], first + rest
                index.setdefault(key, []).append((source, bool(anchor), rule))
    return index


@cache
def _compile(source: str) -> re.Pattern[str]:
    for name, part in _data()["parts"].items():
        source = source.replace(f"<<{name}>>", f"(?:{part})")
    # With ASCII classes a Han character is a word boundary.
    return re.compile(source, re.ASCII)


@cache
def _data() -> dict[str, Any]:
    import tomllib  # Takes milliseconds, which a command that reads no message need not pay.

    data = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
    for table in (data["parts"], data["patterns"]):
        table.update({name: "".join(text.splitlines()) for name, text in table.items()})
    return data
