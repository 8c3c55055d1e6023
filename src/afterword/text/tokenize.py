"""The search tokenizer, for both the index and queries.

It splits identifiers, drops stop words and stems each word by its script. CJK text gives
character unigrams and bigrams, and katakana also whole words.
"""

import re
import threading
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import chain
from operator import add

import Stemmer

from afterword.text.caches import WordCache
from afterword.text.stopwords import (
    COMMON_PAIRS,
    COMMON_WORDS,
    FUNCTION_CHARACTERS,
    KOREAN_ENDINGS,
    OTHER_COMMON_WORDS,
    OTHER_STOP_WORDS,
    STOP_WORDS,
)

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
# The "v" of a version is no part of it.
_PIECE = r"[vV]?(\d+(?:\.\d+)+)|([^\W_]+(?:\+\+|#)?)"
# Its vowel signs are marks, which `\w` does not match.
_DEVANAGARI_WORD = r"[\u0900-\u0963]+"
_CAMEL_PART = r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+"

_FIRST_KATAKANA, _LAST_KANA = "\u30a1", "\u30ff"
_KATAKANA_WORD = "[\u30a1-\u30fa][\u30a1-\u30fa\u30fc]{1,23}"
# Tells a whole word from a pair of characters.
_WORD_END = "\u30a0"

_STEMMERS_BY_SCRIPT = (
    ("\u0370", "\u03ff", "greek"),
    ("\u0400", "\u04ff", "russian"),
    ("\u0600", "\u06ff", "arabic"),
    ("\u0900", "\u097f", "hindi"),
)

_pattern = cache(re.compile)
# A stemmer keeps state, so threads cannot share one.
_per_thread = threading.local()


def terms(text: str) -> list[str]:
    """Return the terms of `text` in order, with repeats."""
    # No term reaches across white space, and splitting there is far quicker than a pattern.
    return list(chain.from_iterable(map(_by_chunk.__getitem__, text.split())))


@lru_cache(maxsize=32_768)
def salience(term: str) -> float:
    """Return a term's prior weight, from 0 to 1: like IDF, but independent of any library."""
    if is_unspaced(term):
        if term in COMMON_PAIRS or not FUNCTION_CHARACTERS.isdisjoint(term):
            return 0.05
        if term[-1] in KOREAN_ENDINGS:
            return 0.05
        # Hiragana is mostly particles and endings, and unrelated katakana words share many pairs.
        if term[0] <= _LAST_KANA:
            return 1.0 if is_katakana_word(term) else 0.02 if term[0] < _FIRST_KATAKANA else 0.05
        # A word of two characters also brings both characters and two accidental pairs.
        return 0.6 if len(term) > 1 else 0.1
    if term in _common_stems():
        return 0.2
    return 0.5 if term.isdigit() and len(term) < 3 else 1.0


def total_salience(some_terms: Iterable[str]) -> float:
    """Return the sum of the terms' salience."""
    return sum(map(salience, some_terms))


def is_unspaced(term: str) -> bool:
    """Whether the term is in a script written without spaces: Han, kana or Hangul."""
    return term >= "\u3040" and any(first <= term[0] <= last for first, last in _UNSPACED)


def is_katakana_word(term: str) -> bool:
    return len(term) > 2 and term.endswith(_WORD_END)


def _chunk_terms(chunk: str) -> tuple[str, ...]:
    """Return the terms of a text without white space."""
    if chunk.isascii():
        return _by_word[chunk] if chunk.isalnum() else _token_terms(_ASCII_TOKEN, chunk)
    found: list[str] = []
    for position, piece in enumerate(_pattern(_RUN).split(unicodedata.normalize("NFKC", chunk))):
        if position % 2:
            found += piece
            found += map(add, piece, piece[1:])
            if min(piece) <= _LAST_KANA:
                found += (x + _WORD_END for x in _pattern(_KATAKANA_WORD).findall(piece))
        else:
            for number, part in enumerate(_pattern(f"({_DEVANAGARI_WORD})").split(piece)):
                found += (
                    filter(None, [_by_part[part]]) if number % 2 else _token_terms(_TOKEN, part)
                )
    return tuple(found)


def _token_terms(token: str, text: str) -> tuple[str, ...]:
    words = _pattern(token).findall(text)
    if len(words) == 1:
        return _by_word[words[0]]
    return tuple(chain.from_iterable(map(_by_word.__getitem__, words)))


def _word_terms(word: str) -> tuple[str, ...]:
    """Return an identifier's parts and its whole, so `fooBar`, `foo_bar` and `foobar` all match."""
    if word.isascii() and word.isalpha() and word[1:].islower():
        return (term,) if (term := _by_part[word]) else ()
    pieces = [version or other for version, other in _pattern(_PIECE).findall(word)]
    parts = [*pieces, *chain.from_iterable(map(_split_camel_case, pieces))]
    if len(pieces) > 1:
        parts.append("".join(pieces))
    return tuple(filter(None, map(_by_part.__getitem__, parts)))


def _split_camel_case(piece: str) -> list[str]:
    piece = without_accents(piece)
    if not (piece.isascii() and piece.isalnum()) or (piece.isalpha() and piece.islower()):
        return []
    parts = _pattern(_CAMEL_PART).findall(piece)
    # The camel-case parts of a hash or a key are noise.
    is_name = 1 < len(parts) <= max(3, len(piece) // 3)
    return [part for part in parts if len(part) > 1] if is_name else []


def _part_term(part: str) -> str | None:
    folded = part.casefold()
    is_stop_word = folded in STOP_WORDS or folded in OTHER_STOP_WORDS
    return None if len(part) > MAX_TERM_LENGTH or is_stop_word else stem(folded)


_by_chunk = WordCache(_chunk_terms)
_by_word = WordCache(_word_terms)
_by_part = WordCache(_part_term)


def without_accents(word: str) -> str:
    if word.isascii():
        return word
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))


def stem(word: str) -> str:
    """Stem a lower-case word: as English, unless its script is that of another language."""
    for first, last, language in () if word.isascii() else _STEMMERS_BY_SCRIPT:
        if first <= word[0] <= last:
            # Not before stemming, where "й" and "и" differ.
            return without_accents(stemmer_for(language)(word)) or word
    return stemmer_for("english")(without_accents(word))


def stemmer_for(language: str) -> Callable[[str], str]:
    stemmers: dict[str, Callable[[str], str]] = vars(_per_thread)
    if language not in stemmers:
        stemmers[language] = Stemmer.Stemmer(language, 0).stemWord
    return stemmers[language]


@cache
def _common_stems() -> frozenset[str]:
    return frozenset(map(stem, COMMON_WORDS | OTHER_COMMON_WORDS))
