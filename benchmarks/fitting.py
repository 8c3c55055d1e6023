"""Helpers shared by the scripts that fit recall's weights."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import afterword
from afterword.settings import DEFAULT_MODEL

_MAX_STEPS = 50
_TOLERANCE = 1e-4

Problem = tuple[np.ndarray, np.ndarray, float]
"""One softmax example: a feature row for each choice, their relevance, and a sample weight."""


def libraries(
    corpora: Iterable[Path], with_model: bool
) -> Iterator[tuple[afterword.Library, list[dict[str, Any]]]]:
    """Yield a scratch library of each corpus, with its queries."""
    for corpus in corpora:
        with (
            tempfile.TemporaryDirectory() as scratch,
            mock.patch.dict(os.environ, {} if with_model else {"AFTERWORD_MODEL": "none"}),
            afterword.open(scratch, home=Path(scratch, "home")) as library,
        ):
            library.import_file(next(corpus.glob("me*.jsonl")))
            lines = (corpus / "queries.jsonl").read_text(encoding="utf-8").splitlines()
            yield library, [json.loads(line) for line in lines]


def write_weights(file: Path, command: str, data: str, weights: Mapping[str, object]) -> None:
    """Write named weights as JSON, one entry a line, after the command, data and model."""
    entries = {"command": command, "data": data, "model": DEFAULT_MODEL, **weights}
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in entries.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def fit_softmax(problems: Sequence[Problem], penalty: float) -> np.ndarray:
    """Fit an L2-regularized softmax ranking model by Newton's method."""
    weights = np.zeros(problems[0][0].shape[1])

    def loss(at: np.ndarray) -> float:
        total = penalty * at @ at / 2
        for features, relevance, sample_weight in problems:
            scores = features @ at
            expected = relevance @ scores / relevance.sum()
            total += sample_weight * (np.logaddexp.reduce(scores) - expected)
        return total

    current = loss(weights)
    for _ in range(_MAX_STEPS):
        gradient, hessian = penalty * weights, penalty * np.eye(len(weights))
        for features, relevance, sample_weight in problems:
            scores = features @ weights
            probabilities = np.exp(scores - scores.max())
            probabilities /= probabilities.sum()
            mean = probabilities @ features
            gradient += sample_weight * (mean - relevance @ features / relevance.sum())
            hessian += sample_weight * (
                (features.T * probabilities) @ features - np.outer(mean, mean)
            )
        # A full step can overshoot far from the optimum.
        step, previous = np.linalg.solve(hessian, gradient), current
        while (current := loss(weights - step)) > previous + _TOLERANCE:
            step /= 2
        weights -= step
        if previous - current < _TOLERANCE:
            break
    return weights
