"""What the scripts that fit recall's weights share."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import afterword

Problem = tuple[np.ndarray, np.ndarray, float]
"""The features of each choice, how right each is, and how much the whole counts."""


def libraries(
    corpora: Iterable[Path], with_model: bool
) -> Iterator[tuple[afterword.Library, list[dict[str, Any]]]]:
    """A scratch library of each corpus, with its queries."""
    for corpus in corpora:
        with (
            tempfile.TemporaryDirectory() as scratch,
            mock.patch.dict(os.environ, {} if with_model else {"AFTERWORD_MODEL": "none"}),
            afterword.open(scratch, home=Path(scratch, "home")) as library,
        ):
            library.import_file(next(corpus.glob("me*.jsonl")))
            lines = (corpus / "queries.jsonl").read_text(encoding="utf-8").splitlines()
            yield library, [json.loads(line) for line in lines]


def fit_softmax(problems: Sequence[Problem], penalty: float) -> np.ndarray:
    """The weights under which the right choices are likeliest, by Newton's method."""
    weights = np.zeros(problems[0][0].shape[1])
    for step in range(20):
        slope, curvature = penalty * weights, penalty * np.eye(len(weights))
        for features, right, share in problems:
            scores = features @ weights
            odds = np.exp(scores - scores.max())
            odds /= odds.sum()
            mean = odds @ features
            slope += share * (mean - right @ features / right.sum())
            curvature += share * ((features.T * odds) @ features - np.outer(mean, mean))
        weights -= np.linalg.solve(curvature, slope) * (0.3 if step < 8 else 1.0)
    return weights
