"""The fitted weights of the logistic regressions that judge excerpts."""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_suffix(".json")

SMALL, LARGE = 80, 3000
"""The numbers of excerpts in the smallest and the largest of the usual fitted libraries."""

# The neighbours' mean cosine rises by this much from a sparse subject to a dense one.
_DENSE = 0.08


def interpolated(features: Mapping[str, float], size: int, above: float | None) -> dict[str, float]:
    """Between two sets of weights: where many excerpts are alike, rare words count for more.

    `above` is how far the neighbours' mean cosine exceeds that of a sparse subject. Without
    vectors, the library's size stands in for it.
    """
    grown = _clamped(math.log(size / SMALL) / math.log(LARGE / SMALL))
    dense = grown if above is None else _clamped(above / _DENSE)
    return (
        {f"sparse: {name}": value * (1 - dense) for name, value in features.items()}
        | {f"dense: {name}": value * dense for name, value in features.items()}
        | {"dense": dense, "size": grown, "few": math.log(max(SMALL / size, 1.0))}
    )


def _clamped(share: float) -> float:
    return min(max(share, 0.0), 1.0)


def log_odds(model: str, features: Mapping[str, float]) -> float:
    weights: dict[str, float] = fitted()[model]
    return weights["bias"] + sum(weights.get(name, 0.0) * x for name, x in features.items())


@cache
def fitted() -> dict[str, Any]:
    models: dict[str, Any] = json.loads(FILE.read_bytes())
    return models
