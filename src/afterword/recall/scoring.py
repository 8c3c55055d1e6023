"""What the lanes share: their candidates, and the scales on which they score."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from afterword.records import Record
from afterword.text.tokenize import is_unspaced, salience

UNRELATED_COSINE = 0.75
COSINE_WEIGHT = 12.0
FOUND_COSINE = 0.78
"""Below this, a record that shares no word with the query is not a result."""

_SATURATION = 0.7
_PRIOR_DOCUMENTS = 50


@dataclass(frozen=True)
class Candidate:
    record: Record
    why: Mapping[str, float]
    """Each lane's part in the score."""
    cosine: float | None = None
    shared: float = 0.0
    """The evidence in the words that it shares with the query. A rare word gives about 1."""
    coverage: float = 0.0
    """`shared` as a part of what the whole query could give."""
    marks: tuple[str, ...] = ()
    follows: str | None = None
    """The id of the record without which it must not be shown."""

    @property
    def score(self) -> float:
        return sum(self.why.values())


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: each.score, reverse=True)


def top(scores: Mapping[int, float], most: int) -> list[int]:
    """The best documents, best first. At these sizes, sorting is quicker than a heap."""
    return sorted(scores, key=scores.__getitem__, reverse=True)[:most]


def rank_weight(term: str, frequency: int, size: int) -> float:
    """BM25's weight of a term that `frequency` of `size` documents hold."""
    rarity = math.log(1 + (max(size - frequency, 0) + 0.5) / (frequency + 0.5))
    if is_unspaced(term):
        return rarity * (1.0 if len(term) == 1 else 0.7)
    return rarity * math.sqrt(salience(term))


def evidence_weight(term: str, frequency: int, size: int) -> float:
    """From 0 to 1 in any library. The prior keeps a word rare among three records."""
    size = max(size, frequency) + _PRIOR_DOCUMENTS
    return salience(term) * math.log(size / max(frequency, 1)) / math.log(size)


def length_factor(size: float, usual: float) -> float:
    """BM25's discount for a long document."""
    return (1 + _SATURATION) / (1 + _SATURATION * (0.25 + 0.75 * size / usual))


def meaning_score(cosine: float) -> float:
    return COSINE_WEIGHT * (cosine - UNRELATED_COSINE)


def norm(weights: Iterable[float]) -> float:
    """Dividing by this puts short and long queries on one scale."""
    return math.hypot(*weights) or 1.0
