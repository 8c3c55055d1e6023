"""Finds the developer words in a text that have other names, in English or in Chinese."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from afterword.text.tokenize import terms
from afterword.text.word_cache import WordCache

_NO_CONCEPT = "!"
_MAX_PHRASE_WORDS = 3
# Punctuation is a token too, so that a phrase cannot reach across the end of a clause.
_WORD = r"[A-Za-z0-9]+|[^A-Za-z0-9 \t_.\-]+|\.(?![A-Za-z])"
_HUMP = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
_ENDINGS = (
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ied", "y"),
    ("ed", "e"),
    ("ed", ""),
    ("ing", "e"),
    ("ing", ""),
)

_pattern = cache(re.compile)

_Mention = tuple[str, tuple[str, ...]]
"""A spelling and its keys."""


class _Glossary(NamedTuple):
    keys: dict[str, tuple[str, ...]]
    """By entry. A phrase is written without its spaces."""
    phrases: set[str]
    phrase_starts: dict[str, str]
    """By a phrase's first word, the letters with which its second can begin."""
    longest_chinese: dict[str, int]
    """By first two characters."""


def concepts(text: str) -> dict[str, tuple[str, ...]]:
    """The key of each group that `text` mentions, with the terms of the words that did."""
    found: dict[str, dict[str, None]] = {}
    for spelling, keys in dict.fromkeys(_mentions(text)):
        for key in keys:
            found.setdefault(key, {}).update(dict.fromkeys(terms(spelling)))
    return {key: tuple(matched) for key, matched in found.items()}


def concept_keys(text: str) -> list[str]:
    """Only the keys of `concepts`."""
    return list({key: None for _, keys in _mentions(text) for key in keys})


def _mentions(text: str) -> list[_Mention]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    words: list[str] = _pattern(_WORD).findall(text)
    entries = list(map(_by_word.__getitem__, words))
    found: list[_Mention] = []
    resume, last = 0, len(words) - 1
    for position, (own, initials) in zip(
        compress(range(len(words)), entries), filter(None, entries), strict=True
    ):
        if position < resume:
            continue
        may_be_phrase = initials and position < last and words[position + 1][0] in initials
        if may_be_phrase and (phrase := _phrase(words, position)):
            resume = position + phrase[0].count(" ") + 1
            found.append(phrase)
        else:
            found += own
    return found


def _look_up(word: str) -> tuple[tuple[_Mention, ...], str] | None:
    """Its own mentions and its `phrase_starts`, or None if it has neither."""
    if word.isascii():
        own = _english(word) if len(word) <= 64 else ()
        initials = _glossary().phrase_starts.get(word.lower(), "")
    else:
        own, initials = tuple(_chinese(word)), ""
    return (own, initials) if own or initials else None


_by_word = WordCache(_look_up)


def _phrase(words: list[str], position: int) -> _Mention | None:
    glossary = _glossary()
    for length in range(_MAX_PHRASE_WORDS, 1, -1):
        spelling = " ".join(words[position : position + length])
        for form in _base_forms(spelling.lower()):
            if form in glossary.phrases:
                return spelling, glossary.keys[form.replace(" ", "")]
    return None


def _english(word: str) -> tuple[_Mention, ...]:
    keys = _glossary().keys
    for form in _base_forms(word.lower()):
        if form in keys:
            return ((word, keys[form]),)
    if word.islower() or not word.isalpha():
        return ()
    humps = _pattern(_HUMP).findall(word)
    # The short humps of a random string would pass for abbreviations.
    parts = [hump for hump in humps if len(hump) > 2 or len(humps) <= 3] if len(humps) > 1 else []
    return tuple(mention for part in parts for mention in _english(part))


def _base_forms(word: str) -> Iterator[str]:
    """Not the stemmer, which makes one word of "product" and "production"."""
    yield word
    if not word.endswith(("s", "ed", "ing")) or word.endswith("ss"):
        return
    for ending, replacement in _ENDINGS:
        if word.endswith(ending):
            base = word.removesuffix(ending) + replacement
            if len(base) > 2 or base in ("db", "pr", "vm"):
                yield base
                if ending in ("ed", "ing") and base[-1] == base[-2]:
                    yield base[:-1]


def _chinese(run: str) -> Iterator[_Mention]:
    glossary = _glossary()
    position = 0
    while position < len(run) - 1:
        step = 1
        for length in range(glossary.longest_chinese.get(run[position : position + 2], 0), 1, -1):
            word = run[position : position + length]
            if word in glossary.keys:
                yield word, glossary.keys[word]
                step = length
                break
        position += step


@cache
def _glossary() -> _Glossary:
    keys, phrases, phrase_starts, longest = glossary = _Glossary({}, set(), {}, {})
    for line in Path(__file__).with_name("synonyms.txt").read_text(encoding="utf-8").splitlines():
        if not line or line[0] == "#":
            continue
        entries = line.split(", ")
        own = (entries[0],)
        if entries[0] == _NO_CONCEPT:
            del entries[0]
        for entry in entries:
            if " " in entry:
                phrases.add(entry)
                first, _, rest = entry.partition(" ")
                phrase_starts[first] = phrase_starts.get(first, "") + rest[0] + rest[0].upper()
                entry = entry.replace(" ", "")
            elif not entry.isascii() and len(entry) > longest.get(entry[:2], 0):
                longest[entry[:2]] = len(entry)
            if own == (_NO_CONCEPT,):
                keys[entry] = ()
            elif entry not in keys:
                keys[entry] = own
            elif own[0] not in keys[entry]:
                keys[entry] += own
    return glossary
