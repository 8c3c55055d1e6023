"""The candidate type and the scoring functions that all retrievers share."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from afterword.records import Record
from afterword.text.tokenize import is_unspaced, salience

UNRELATED_COSINE = 0.75
COSINE_WEIGHT = 12.0
MIN_RESULT_COSINE = 0.78
"""The minimum cosine for a result that shares no term with the query."""

# Subtracted from the scores of sources that nobody curates. See `apply_discount`.
PASSAGE_DISCOUNT = 0.1
HISTORY_DISCOUNT = 0.4

_BM25_K1 = 0.7
_SMOOTHING_DOCUMENTS = 50


@dataclass(frozen=True)
class ScoredRecord:
    """A retrieved record with its score components and its features for the gate."""

    record: Record
    why: Mapping[str, float]
    """The components of the score, by retriever or adjustment."""
    cosine: float | None = None
    matched_idf: float = 0.0
    """The summed normalized IDF of the query terms that it matches. A rare term gives about 1."""
    coverage: float = 0.0
    """That sum as a fraction of the sum over all query terms."""
    part_cosine: float | None = None
    """Of a memory with triggers: the cosine of its text or trigger that is nearest."""
    neighbour_cosine: float = 0.0
    """The query's mean cosine with the records that are nearest to it, after the first few."""
    marks: tuple[str, ...] = ()
    follows: str | None = None
    """The id of the record without which it must not be shown."""

    @property
    def score(self) -> float:
        return sum(self.why.values())


def best_first(candidates: Iterable[ScoredRecord]) -> list[ScoredRecord]:
    return sorted(candidates, key=lambda each: each.score, reverse=True)


def apply_discount(candidates: list[ScoredRecord], discount: float) -> list[ScoredRecord]:
    """Lower the scores of an uncurated source, so that a memory wins when both match as well."""
    return [
        replace(each, why={**each.why, "source": each.why.get("source", 0.0) - discount})
        for each in candidates
    ]


def top_k(scores: Mapping[int, float], k: int) -> list[int]:
    """Return the top-k documents, best first. At these sizes, sorting is faster than a heap."""
    return sorted(scores, key=scores.__getitem__, reverse=True)[:k]


def bm25_idf(term: str, frequency: int, corpus_size: int) -> float:
    """BM25's IDF of a term in `frequency` of `corpus_size` documents, scaled by its salience.

    Terms of scripts without spaces, such as Chinese, have fixed factors instead.
    """
    idf = math.log(1 + (max(corpus_size - frequency, 0) + 0.5) / (frequency + 0.5))
    if is_unspaced(term):
        return idf * (1.0 if len(term) == 1 else 0.7)
    return idf * math.sqrt(salience(term))


def normalized_idf(term: str, frequency: int, corpus_size: int) -> float:
    """The term's IDF times its salience, normalized to 0..1 for any corpus size.

    The corpus size is smoothed, so that a term can be rare even among three records.
    """
    corpus_size = max(corpus_size, frequency) + _SMOOTHING_DOCUMENTS
    return salience(term) * math.log(corpus_size / max(frequency, 1)) / math.log(corpus_size)


def bm25_length_norm(length: float, average_length: float) -> float:
    """BM25's length normalization, for a term frequency of 1 and b = 0.75."""
    return (1 + _BM25_K1) / (1 + _BM25_K1 * (0.25 + 0.75 * length / average_length))


def semantic_score(cosine: float) -> float:
    """Map a cosine onto the scale of keyword scores. An unrelated text scores zero."""
    return COSINE_WEIGHT * (cosine - UNRELATED_COSINE)


def query_norm(weights: Iterable[float]) -> float:
    """The L2 norm of the query's term weights, which makes queries of any length comparable."""
    return math.hypot(*weights) or 1.0
