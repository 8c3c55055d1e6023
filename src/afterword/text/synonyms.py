"""Finds the synonym groups of `synonyms.txt` that a text mentions, in English or in Chinese."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from afterword.text.caches import WordCache
from afterword.text.tokenize import terms

_NO_CONCEPT = "!"
_MAX_PHRASE_WORDS = 3
# Punctuation is a token too, so that a phrase cannot reach across the end of a clause.
_WORD = r"[A-Za-z0-9]+|[^A-Za-z0-9 \t_.\-]+|\.(?![A-Za-z])"
_CAMEL_PART = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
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
"""A word or phrase as written, and the keys of its groups."""


class _SynonymTable(NamedTuple):
    keys: dict[str, tuple[str, ...]]
    """The group keys of each entry. A phrase is written without its spaces."""
    phrases: set[str]
    phrase_starts: dict[str, str]
    """By a phrase's first word, the letters with which its second can begin."""
    longest_chinese: dict[str, int]
    """The length of the longest Chinese entry, by its first two characters."""


def synonym_groups(text: str) -> dict[str, tuple[str, ...]]:
    """Return the key of each group that `text` mentions, with the terms of the matching words."""
    found: dict[str, dict[str, None]] = {}
    for spelling, keys in dict.fromkeys(_mentions(text)):
        for key in keys:
            found.setdefault(key, {}).update(dict.fromkeys(terms(spelling)))
    return {key: tuple(matched) for key, matched in found.items()}


def synonym_keys(text: str) -> list[str]:
    """Return only the keys of `synonym_groups`."""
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
        if may_be_phrase and (phrase := _match_phrase(words, position)):
            resume = position + phrase[0].count(" ") + 1
            found.append(phrase)
        else:
            found += own
    return found


def _look_up(word: str) -> tuple[tuple[_Mention, ...], str] | None:
    """Return a word's mentions and its `phrase_starts`, or None if it has neither."""
    if word.isascii():
        own = _english_mentions(word) if len(word) <= 64 else ()
        initials = _synonym_table().phrase_starts.get(word.lower(), "")
    else:
        own, initials = tuple(_chinese_mentions(word)), ""
    return (own, initials) if own or initials else None


_by_word = WordCache(_look_up)


def _match_phrase(words: list[str], position: int) -> _Mention | None:
    table = _synonym_table()
    for length in range(_MAX_PHRASE_WORDS, 1, -1):
        spelling = " ".join(words[position : position + length])
        for form in _base_forms(spelling.lower()):
            if form in table.phrases:
                return spelling, table.keys[form.replace(" ", "")]
    return None


def _english_mentions(word: str) -> tuple[_Mention, ...]:
    keys = _synonym_table().keys
    for form in _base_forms(word.lower()):
        if form in keys:
            return ((word, keys[form]),)
    if word.islower() or not word.isalpha():
        return ()
    camel_parts = _pattern(_CAMEL_PART).findall(word)
    # The short camel-case parts of a random string would pass for abbreviations.
    parts = (
        [camel_part for camel_part in camel_parts if len(camel_part) > 2 or len(camel_parts) <= 3]
        if len(camel_parts) > 1
        else []
    )
    return tuple(mention for part in parts for mention in _english_mentions(part))


def _base_forms(word: str) -> Iterator[str]:
    """Yield a word and its uninflected forms. Stemming would conflate "product", "production"."""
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


def _chinese_mentions(run: str) -> Iterator[_Mention]:
    table = _synonym_table()
    position = 0
    while position < len(run) - 1:
        step = 1
        for length in range(table.longest_chinese.get(run[position : position + 2], 0), 1, -1):
            word = run[position : position + length]
            if word in table.keys:
                yield word, table.keys[word]
                step = length
                break
        position += step


@cache
def _synonym_table() -> _SynonymTable:
    keys, phrases, phrase_starts, longest = table = _SynonymTable({}, set(), {}, {})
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
    return table
