"""How likely it is that a prompt needs a record. benchmarks/fit_gate.py writes the weights."""

import json
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import mul
from pathlib import Path

from afterword.recall.query import Query
from afterword.recall.scoring import Candidate

WEIGHTS_FILE = Path(__file__).with_name("gate_model.json")

USUAL_SIZE = 60
"""The size of the libraries that the weights were fitted on."""

PAGE_DOUBT = 0.5
HISTORY_DOUBT = 1.0
MARGIN = 2.4
"""A hit whose log-odds are this far behind the best one's is noise beside it."""
SURE = 3.0
"""Unless they reach this, a probability of 95%: a better hit does not make it less needed."""

_FEWEST = 5
_TELLING_EVIDENCE = 0.6
_DOUBT_WHEN_SMALLER = 0.45
_DOUBT_WHEN_LARGER = 0.6
_WORDS_ALONE_DOUBT = 1.0
_WORDS_ALONE_COSINE = 0.79


@dataclass(frozen=True)
class Weights:
    """The last of `by_meaning` and of `by_words` is the constant that puts the gate at zero."""

    by_meaning: Sequence[float]
    by_words: Sequence[float]
    specificity: Sequence[float]
    """The default model's direction from general requests to those about one project."""


def likely(
    found: list[Candidate],
    query: Query,
    size: int,
    doubt: float = 0.0,
    is_fit: Callable[[Candidate], bool] = bool,
) -> list[Candidate]:
    """Those that the prompt probably needs, out of `size` records, in their given order."""
    if not found:
        return []
    weights = _weights()
    # The more records there are, the better the best chance match.
    growth = math.log(max(size, _FEWEST) / USUAL_SIZE)
    doubt += growth * (_DOUBT_WHEN_LARGER if growth > 0 else _DOUBT_WHEN_SMALLER)
    leaning = specificity(query, weights.specificity)
    judged = ((_log_odds(each, leaning, weights) - doubt, each) for each in found)
    passed = [(odds, each) for odds, each in judged if odds >= 0 and is_fit(each)]
    least = min(max((odds for odds, _ in passed), default=0.0) - MARGIN, SURE)
    return [each for odds, each in passed if odds >= least]


def specificity_of(query: Query) -> float:
    return specificity(query, _weights().specificity)


def specificity(query: Query, direction: Sequence[float]) -> float:
    """Above zero if the prompt reads as being about its project; below for "write a debounce"."""
    if (vector := query.fitted_vector) is None:
        return 0.0
    return _dot(direction, (*struct.unpack(f"<{len(vector) // 4}f", vector), 1.0))


def meaning_evidence(candidate: Candidate, leaning: float) -> tuple[float, ...]:
    keyword, trigger = candidate.why["keyword"], candidate.why.get("trigger", 0.0)
    return candidate.cosine or 0.0, keyword, trigger, math.sqrt(candidate.shared), leaning, 1.0


def word_evidence(candidate: Candidate) -> tuple[float, ...]:
    # Covering all of a prompt means little if its words are in every other record too.
    coverage = candidate.coverage * min(1.0, candidate.shared / _TELLING_EVIDENCE)
    return math.sqrt(candidate.shared), coverage, 1.0


def _log_odds(candidate: Candidate, leaning: float, weights: Weights) -> float:
    by_words = _dot(weights.by_words, word_evidence(candidate))
    if candidate.cosine is None:
        return by_words
    # A prompt that is mostly made of a record's own words needs only the model's mild assent.
    is_plain = candidate.coverage >= 0.45 and candidate.cosine >= _WORDS_ALONE_COSINE
    sure_by_words = by_words - _WORDS_ALONE_DOUBT if is_plain else -math.inf
    return max(_dot(weights.by_meaning, meaning_evidence(candidate, leaning)), sure_by_words)


def _dot(weights: Sequence[float], values: Sequence[float]) -> float:
    return float(sum(map(mul, weights, values)))


@cache
def _weights() -> Weights:
    return Weights(**json.loads(WEIGHTS_FILE.read_bytes()))
