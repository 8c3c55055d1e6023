"""The gate's linear model: a logit for "this prompt needs this record".

benchmarks/fit_gate.py fits the weights, and writes them to gate_model.json with their origin.
"""

import json
import math
import struct
from collections.abc import Callable, Sequence
from functools import cache
from operator import mul
from pathlib import Path
from typing import NamedTuple

from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.records import Memory, PublishedMemory

WEIGHTS_FILE = Path(__file__).with_name("gate_model.json")

FITTED_CORPUS_SIZE = 60
"""The size of the libraries that the weights were fitted on."""

# Subtracted from the logits of wiki passages and of messages.
PAGE_PENALTY = 0.5
HISTORY_PENALTY = 1.0
MARGIN = 2.4
"""A candidate whose logit is more than this below the best one's is dropped as noise."""
CONFIDENT_LOGIT = 3.0
"""A candidate with at least this logit (a probability of 95%) is kept regardless of `MARGIN`."""

_MIN_CORPUS_SIZE = 5
_MIN_IDF_FOR_FULL_COVERAGE = 0.6
_SMALL_CORPUS_SLOPE = 0.45
_LARGE_CORPUS_SLOPE = 0.6
# A cosine with triggers has about twice the weight, and so has the noise that a penalty is against.
_TRIGGERED_PENALTY_FACTOR = 2.0
_PLAIN_RIVAL_SHARE = 0.01
# Chosen on the notes of the fitting stories and of one repository's real sessions.
_SPARSE_NEIGHBOUR_COSINE = 0.785
_SPARSE_NOTE_BONUS = 2.0
_NOTE_DENSITY_SLOPE = 150.0
_MAX_DENSITY_PENALTY = 11.0
_KEYWORD_FALLBACK_PENALTY = 1.0
_KEYWORD_FALLBACK_MIN_COSINE = 0.79


class SemanticFeatures(NamedTuple):
    """The features, or the weights, of the model for a candidate that has a cosine."""

    cosine: float
    keyword_score: float
    synonym_score: float
    sqrt_matched_idf: float
    query_specificity: float
    bias: float = 1.0


class KeywordFeatures(NamedTuple):
    """The features, or the weights, of the keyword-only model."""

    sqrt_matched_idf: float
    coverage: float
    bias: float = 1.0


class GateWeights(NamedTuple):
    """The weights in gate_model.json. Each model's bias puts its threshold at zero."""

    semantic: SemanticFeatures
    triggered: SemanticFeatures
    """For a memory whose triggers are embedded."""
    keyword: KeywordFeatures
    keyword_triggered: KeywordFeatures
    specificity: Sequence[float]
    """A linear probe on the default model's query vector: generic request or project-specific.

    It has a weight for each dimension, and then a bias.
    """


def above_threshold(
    candidates: list[ScoredRecord],
    query: Query,
    corpus_size: int,
    penalty: float = 0.0,
    is_eligible: Callable[[ScoredRecord], bool] = bool,
    triggered: int = 0,
) -> list[ScoredRecord]:
    """Return the candidates that the prompt probably needs, in their given order.

    `corpus_size` is how many records they were retrieved from, of which `triggered` have embedded
    triggers. `penalty` is subtracted from each logit.
    """
    scored = zip(
        logits(candidates, query, corpus_size, penalty, triggered), candidates, strict=True
    )
    passed = [(logit, each) for logit, each in scored if logit >= 0 and is_eligible(each)]
    cutoff = min(max((logit for logit, _ in passed), default=0.0) - MARGIN, CONFIDENT_LOGIT)
    return [each for logit, each in passed if logit >= cutoff]


def logits(
    candidates: list[ScoredRecord],
    query: Query,
    corpus_size: int,
    penalty: float = 0.0,
    triggered: int = 0,
) -> list[float]:
    """Return each candidate's logit, of which `above_threshold` asks at least zero."""
    if not candidates:
        return []
    weights = _weights()
    query_specificity = specificity(query, weights.specificity)
    return [
        _logit(each, query_specificity, weights) - _penalty(each, penalty, corpus_size, triggered)
        for each in candidates
    ]


def specificity_of(query: Query) -> float:
    """Return the query's `specificity` under the fitted weights."""
    return specificity(query, _weights().specificity)


def specificity(query: Query, direction: Sequence[float]) -> float:
    """Score how project-specific the prompt is: negative for one like "write a debounce".

    It is zero without a vector from the default model.
    """
    if (vector := query.fitted_vector) is None:
        return 0.0
    return _dot(direction, (*struct.unpack(f"<{len(vector) // 4}f", vector), 1.0))


def has_triggers(candidate: ScoredRecord) -> bool:
    record = candidate.record
    return isinstance(record, Memory | PublishedMemory) and bool(record.triggers)


def semantic_features(candidate: ScoredRecord, query_specificity: float) -> SemanticFeatures:
    return SemanticFeatures(
        cosine=candidate.cosine or 0.0,
        keyword_score=candidate.why["keyword"],
        synonym_score=candidate.why.get("trigger", 0.0),
        sqrt_matched_idf=math.sqrt(candidate.matched_idf),
        query_specificity=query_specificity,
    )


def keyword_features(candidate: ScoredRecord) -> KeywordFeatures:
    # High coverage means little if the matched terms have a low IDF.
    coverage = candidate.coverage * min(1.0, candidate.matched_idf / _MIN_IDF_FOR_FULL_COVERAGE)
    return KeywordFeatures(sqrt_matched_idf=math.sqrt(candidate.matched_idf), coverage=coverage)


def _penalty(candidate: ScoredRecord, given: float, corpus_size: int, triggered: int) -> float:
    record, neighbours = candidate.record, candidate.neighbour_cosine
    if candidate.part_cosine is None:
        return given + _size_penalty(corpus_size)
    given *= _TRIGGERED_PENALTY_FACTOR
    if not (isinstance(record, Memory) and record.is_distilled):
        # Memories without triggers have a threshold of their own, and seldom outscore these.
        rivals = triggered + _PLAIN_RIVAL_SHARE * (corpus_size - triggered)
        return given + _size_penalty(max(rivals, min(corpus_size, FITTED_CORPUS_SIZE)))
    # Real sessions leave many notes on one subject, and most prompts are near them all.
    density = _NOTE_DENSITY_SLOPE * max(neighbours - _SPARSE_NEIGHBOUR_COSINE, 0.0)
    return given + min(density, _MAX_DENSITY_PENALTY) - _SPARSE_NOTE_BONUS


def _size_penalty(size: float) -> float:
    """The best spurious match improves with the corpus size, so the threshold rises too."""
    log_ratio = math.log(max(size, _MIN_CORPUS_SIZE) / FITTED_CORPUS_SIZE)
    return log_ratio * (_LARGE_CORPUS_SLOPE if log_ratio > 0 else _SMALL_CORPUS_SLOPE)


def _logit(candidate: ScoredRecord, query_specificity: float, weights: GateWeights) -> float:
    keyword_weights = weights.keyword_triggered if has_triggers(candidate) else weights.keyword
    keyword_logit = _dot(keyword_weights, keyword_features(candidate))
    if candidate.cosine is None:
        return keyword_logit
    # A strong keyword match passes at a lower cosine threshold.
    is_strong_match = (
        candidate.coverage >= 0.45 and candidate.cosine >= _KEYWORD_FALLBACK_MIN_COSINE
    )
    fallback_logit = keyword_logit - _KEYWORD_FALLBACK_PENALTY if is_strong_match else -math.inf
    semantic = weights.semantic if candidate.part_cosine is None else weights.triggered
    return max(_dot(semantic, semantic_features(candidate, query_specificity)), fallback_logit)


def _dot(weights: Sequence[float], values: Sequence[float]) -> float:
    return float(sum(map(mul, weights, values)))


@cache
def _weights() -> GateWeights:
    stored = json.loads(WEIGHTS_FILE.read_bytes())
    return GateWeights(
        SemanticFeatures(**stored["semantic"]),
        SemanticFeatures(**stored["triggered"]),
        KeywordFeatures(**stored["keyword"]),
        KeywordFeatures(**stored["keyword_triggered"]),
        (*stored["specificity"]["dimensions"], stored["specificity"]["bias"]),
    )
