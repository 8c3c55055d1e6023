"""Turns text into search terms. The index and the queries both go through here."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain, groupby
from operator import add

import Stemmer

from afterword.text.words import COMMON_PAIRS, COMMON_WORDS, FUNCTION_CHARACTERS, STOP_WORDS

MAX_TERM_LENGTH = 48

# Scripts written without spaces: Han, kana and Hangul.
_UNSPACED = (
    ("\u3040", "\u30ff"),
    ("\u3400", "\u4dbf"),
    ("\u4e00", "\u9fff"),
    ("\uac00", "\ud7af"),
    ("\U00020000", "\U0002fa1f"),
)
# Each mention of these ranges in a pattern takes milliseconds to compile, so there is only this.
_RUN = f"([{''.join(map('-'.join, _UNSPACED))}]+)"
_TOKEN = r"[^\W_]++(?:[._\-/]{1,2}+[^\W_]++)*+(?:\+\+|#(?!\w))?+"
_ASCII_TOKEN = r"[A-Za-z0-9]++(?:[._\-/]{1,2}+[A-Za-z0-9]++)*+(?:\+\+|#(?!\w))?+"
_PIECE = r"\d+(?:\.\d+)+|[^\W_]+(?:\+\+|#)?"
_HUMP = r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+"

_pattern = cache(re.compile)
# A stemmer keeps state, so threads cannot share one.
_per_thread = threading.local()


def terms(text: str) -> list[str]:
    """The terms of `text` in order, with repeats."""
    found: list[str] = []
    # No term reaches across lines, and most lines of a mixed text can take the quick way.
    for is_ascii, lines in groupby(text.split("\n"), str.isascii):
        part = "\n".join(lines)
        pieces = [part] if is_ascii else _pattern(_RUN).split(unicodedata.normalize("NFKC", part))
        for position, piece in enumerate(pieces):
            if position % 2:
                found += piece
                found += map(add, piece, piece[1:])
            else:
                words = _pattern(_ASCII_TOKEN if is_ascii else _TOKEN).findall(piece)
                found += chain.from_iterable(map(_word_terms, words))
    return found


@lru_cache(maxsize=32_768)
def salience(term: str) -> float:
    """How much sharing `term` says about sharing a subject, before any library is looked at."""
    if is_unspaced(term):
        if term in COMMON_PAIRS or not FUNCTION_CHARACTERS.isdisjoint(term):
            return 0.05
        # A word of two characters also brings both characters and two accidental pairs.
        return 0.6 if len(term) > 1 else 0.1
    if term in _common_stems():
        return 0.2
    return 0.5 if term.isdigit() and len(term) < 3 else 1.0


def weight(some_terms: Iterable[str]) -> float:
    return sum(map(salience, some_terms))


def is_unspaced(term: str) -> bool:
    return term >= "\u3040" and any(first <= term[0] <= last for first, last in _UNSPACED)


@lru_cache(maxsize=32_768)
def _word_terms(word: str) -> tuple[str, ...]:
    """An identifier's parts and also its whole, so `fooBar`, `foo_bar` and `foobar` all meet."""
    if word.isascii() and word.isalpha() and word[1:].islower():
        plain = word.lower()
        return () if plain in STOP_WORDS or len(plain) > MAX_TERM_LENGTH else (_stem(plain),)
    pieces: list[str] = _pattern(_PIECE).findall(_without_accents(word))
    parts = list(pieces)
    for piece in pieces:
        if piece.isascii() and piece.isalnum():
            humps = _pattern(_HUMP).findall(piece)
            # The humps of a hash or a key are noise.
            if 1 < len(humps) <= max(3, len(piece) // 3):
                parts += (hump for hump in humps if len(hump) > 1)
    if len(pieces) > 1:
        parts.append("".join(pieces))
    lowered = (part.casefold() for part in parts if len(part) <= MAX_TERM_LENGTH)
    return tuple(_stem(part) for part in lowered if part not in STOP_WORDS)


def _without_accents(word: str) -> str:
    if word.isascii():
        return word
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


def _stem(word: str) -> str:
    if not hasattr(_per_thread, "stemmer"):
        _per_thread.stemmer = Stemmer.Stemmer("english", 0)
    stem: str = _per_thread.stemmer.stemWord(word)
    return stem


@cache
def _common_stems() -> frozenset[str]:
    return frozenset(map(_stem, COMMON_WORDS))
