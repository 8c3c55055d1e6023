"""How alike two texts are, by their words alone."""

import unicodedata
from functools import lru_cache

from afterword.text.tokenize import terms, weight

RESTATES = 0.6
_COMPARED_CHARACTERS = 4000


def canonical(text: str) -> str:
    """The form in which exact duplicates are equal. Case stays: `PATH` is not `path`."""
    return " ".join(unicodedata.normalize("NFC", text).split())


# A recall compares the same texts several times.
@lru_cache(maxsize=512)
def term_set(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """The shared part of both texts, from 0 to 1. It cannot see a negation."""
    total = weight(first) + weight(second)
    return 2 * weight(first & second) / total if total else 0.0


def containment(part: frozenset[str], whole: frozenset[str]) -> float:
    """How much of `part` occurs in `whole`, from 0 to 1."""
    total = weight(part)
    return weight(part & whole) / total if total else 0.0


def restates(first: str, second: str) -> bool:
    """Whether either has most of the other's words."""
    one, other = (term_set(text[:_COMPARED_CHARACTERS]) for text in (first, second))
    return max(containment(one, other), containment(other, one)) >= RESTATES
