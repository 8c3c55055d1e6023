"""Lexical similarity of two texts, over term sets weighted by salience."""

import unicodedata
from functools import lru_cache

from afterword.text.tokenize import terms, total_salience

MIN_CONTAINMENT = 0.6
_COMPARED_CHARACTERS = 4000


def canonical(text: str) -> str:
    """Normalize a text for exact deduplication. Case stays: `PATH` is not `path`."""
    return " ".join(unicodedata.normalize("NFC", text).split())


# A recall compares the same texts several times.
@lru_cache(maxsize=512)
def term_set(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def dice_similarity(first: frozenset[str], second: frozenset[str]) -> float:
    """Return the weighted Dice coefficient of two term sets, from 0 to 1. It ignores negation."""
    total = total_salience(first) + total_salience(second)
    return 2 * total_salience(first & second) / total if total else 0.0


def containment(part: frozenset[str], whole: frozenset[str]) -> float:
    """Return the weighted fraction of `part` that occurs in `whole`, from 0 to 1."""
    total = total_salience(part)
    return total_salience(part & whole) / total if total else 0.0


def is_near_duplicate(first: str, second: str) -> bool:
    """Whether either text contains most of the other's terms."""
    one, other = (term_set(text[:_COMPARED_CHARACTERS]) for text in (first, second))
    return max(containment(one, other), containment(other, one)) >= MIN_CONTAINMENT
