"""The fitted logistic regressions that score excerpts: prior, relevance and reversal."""

import json
import math
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_suffix(".json")

SMALL_CORPUS, LARGE_CORPUS = 80, 3000
"""The excerpt counts of the smallest and the largest typical libraries in the training data."""

# Increment it when `reversals.py` would score the same excerpts differently.
_REVERSAL_RULES_VERSION = 1
# The neighbours' mean cosine rises by this much from a sparse subject to a dense one.
_DENSITY_RANGE = 0.08


def split_by_density(
    features: Mapping[str, float], corpus_size: int, density: float | None
) -> dict[str, float]:
    """Split each feature between the model's "sparse" and "dense" weights.

    This interpolates two weight sets: where many excerpts are alike, rare terms count for more.
    `density` is how far the neighbours' mean cosine exceeds that of a sparse subject. Without
    vectors it is None, and the corpus size is used instead.
    """
    corpus = _corpus_features(corpus_size, density)
    dense = corpus["dense"]
    return (
        {f"sparse: {name}": value * (1 - dense) for name, value in features.items()}
        | {f"dense: {name}": value * dense for name, value in features.items()}
        | corpus
    )


def split_logit(
    model: str, features: Mapping[str, float], corpus_size: int, density: float | None
) -> float:
    """Return the `logit` of `split_by_density`, several times faster."""
    corpus, pairs = _corpus_features(corpus_size, density), _weight_pairs(model)
    sparse = dense = 0.0
    for name, value in features.items():
        if pair := pairs.get(name):
            sparse += pair[0] * value
            dense += pair[1] * value
    return logit(model, corpus) + sparse + (dense - sparse) * corpus["dense"]


def _corpus_features(corpus_size: int, density: float | None) -> dict[str, float]:
    relative_size = _clamp(
        math.log(corpus_size / SMALL_CORPUS) / math.log(LARGE_CORPUS / SMALL_CORPUS)
    )
    return {
        "dense": relative_size if density is None else _clamp(density / _DENSITY_RANGE),
        "size": relative_size,
        "few": math.log(max(SMALL_CORPUS / corpus_size, 1.0)),
    }


@cache
def _weight_pairs(model: str) -> dict[str, tuple[float, float]]:
    """Return each feature's sparse and dense weight."""
    weights = load_models()[model]
    names = {name.partition(": ")[2] for name in weights} - {""}
    return {x: (weights.get(f"sparse: {x}", 0.0), weights.get(f"dense: {x}", 0.0)) for x in names}


def _clamp(share: float) -> float:
    return min(max(share, 0.0), 1.0)


def logit(model: str, features: Mapping[str, float]) -> float:
    """Return the named model's logit. Features that it has no weight for are ignored."""
    weights: dict[str, float] = load_models()[model]
    return weights["bias"] + sum(weights.get(name, 0.0) * x for name, x in features.items())


@cache
def load_models() -> dict[str, Any]:
    """Return the contents of weights.json."""
    models: dict[str, Any] = json.loads(FILE.read_bytes())
    return models


@cache
def reversal_rules() -> str:
    """Return a digest of how reversals are scored, so that stored ones follow a change."""
    models = [load_models()[f"reversal by {x}"] for x in ("meaning", "words")]
    return f"{zlib.crc32(json.dumps([_REVERSAL_RULES_VERSION, models]).encode()):x}"
