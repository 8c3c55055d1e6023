"""Finds the classes of `evidence.toml` that a sentence shows, and weighs them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from afterword.records import Kind
from afterword.text.findings.patterns import pattern, table

_EDGE = ""
_PLAIN = ("states", "universal", "contrast", "ours", "condition", "experience", "sequence")
# Classes that say more together than apart.
_COMBINATIONS = {
    "explained_attempt": {"attempt", "harm", "reason"},
    "failed_attempt": {"attempt", "harm"},
    "large_milestone": {"milestone", "large"},
    "lasting_subject": {"states", "ours", "technical"},
    "past_harm": {"experience", "harm"},
}
# A clause starts afresh after these: "and never push" holds the order "never push".
_OPENERS = frozenset(
    ["and", "but", "so", "please", "pls", "just", "also", "then", "ok", "oh", "btw", "请"]
)


@dataclass(slots=True)
class _Node:
    """A trie of phrases, by word or Han character."""

    classes: list[str] = field(default_factory=list)
    following: dict[str, "_Node"] = field(default_factory=dict)


def classes_in(role: str, gist: str) -> set[str]:
    words = ["~", _EDGE]
    for word in pattern("token").findall(gist):
        if word not in _OPENERS:
            words.append(word)
        elif len(words) > 2:
            words += (word, _EDGE)
    # No phrase goes on with the last entry, so the walk below needs no bounds check.
    words += [_EDGE, "\n"]
    first = _trie(role).following
    found: set[str] = set()
    resume = 0
    for place, word in enumerate(words):
        node = first.get(word) if place >= resume else None
        end = place + 1
        while node:
            if node.classes:
                found.update(node.classes)
                if "ignored" in node.classes:
                    resume = end
            node = node.following.get(words[end])
            end += 1
    found.discard("ignored")
    return found


def with_combinations(classes: set[str]) -> set[str]:
    return classes.union([name for name, parts in _COMBINATIONS.items() if parts <= classes])


def makes_claim(classes: set[str]) -> bool:
    """Whether the wording marks a kind of statement, or says something plain about the work."""
    is_plain = not classes.isdisjoint(_PLAIN) and not classes.isdisjoint(("technical", "name"))
    return is_plain or not classes.isdisjoint(_kinds())


def kind_of(classes: set[str]) -> Kind:
    return next((kind for name, kind in _kinds().items() if name in classes), Kind.FACT)


def weight_of(role: str, classes: Iterable[str]) -> float:
    """Above zero, a statement is worth proposing."""
    weights: dict[str, float] = table("weights")[role]
    # Rounded, so that the order of a set cannot tip the sum.
    return round(weights["base"] + sum(weights.get(name, 0.0) for name in classes), 2)


@cache
def _kinds() -> dict[str, Kind]:
    entries = table("evidence").items()
    return {name: Kind(entry["kind"]) for name, entry in entries if "kind" in entry}


@cache
def _trie(role: str) -> _Node:
    root = _Node()
    for name, entry in table("evidence").items():
        if entry.get("role", role) != role:
            continue
        for phrase in (form for text in entry["phrases"].split() for form in _forms(text)):
            node = root
            for word in re.findall(r"([a-z]+|[^_^])|\^", phrase):
                if word not in node.following:
                    node.following[word] = _Node()
                node = node.following[word]
            node.classes.append(name)
    return root


def _forms(phrase: str) -> list[str]:
    if "{" in phrase:
        head, _, rest = phrase.partition("{")
        choices, _, tail = rest.partition("}")
        return [form for choice in choices.split(",") for form in _forms(head + choice + tail)]
    if not phrase.endswith("*"):
        return [phrase]
    word = phrase[:-1]
    stem = word.removesuffix("e")
    return [word, f"{word}s", f"{stem}es", f"{stem}ed", f"{stem}ing"]
