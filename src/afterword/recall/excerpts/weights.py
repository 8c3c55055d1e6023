"""The fitted weights of the logistic regressions that judge excerpts."""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_suffix(".json")

SMALL, LARGE = 80, 3000
"""The numbers of excerpts for which there are two sets of weights. None was fitted on more."""


def by_size(features: Mapping[str, float], size: int) -> dict[str, float]:
    """Interpolates between both sets: among many excerpts, rare words count for more."""
    large = min(max(math.log(size / SMALL) / math.log(LARGE / SMALL), 0.0), 1.0)
    return (
        {f"small: {name}": value * (1 - large) for name, value in features.items()}
        | {f"large: {name}": value * large for name, value in features.items()}
        | {"large": large, "few": math.log(max(SMALL / size, 1.0))}
    )


def log_odds(model: str, features: Mapping[str, float]) -> float:
    weights: dict[str, float] = fitted()[model]
    return weights["bias"] + sum(weights.get(name, 0.0) * x for name, x in features.items())


@cache
def fitted() -> dict[str, Any]:
    models: dict[str, Any] = json.loads(FILE.read_bytes())
    return models
