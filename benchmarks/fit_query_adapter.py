"""Trains `afterword.recall.query_adapter` by gradient descent. `benchmarks.fit_gate` runs it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RANK = 32
"""The adapter's rank. A higher one gained nothing on held-out projects."""

# Roughly the gate's weights for the cosine and for the square root of the matched IDF.
_COSINE_WEIGHT = 52.0
_KEYWORD_WEIGHT = 1.5
_MATRIX_PENALTY = 20.0
_SHIFT_PENALTY = 400.0
_STEPS = 150
_MOMENTUM = 0.8
_MATRIX_RATE = 1e-3
_SHIFT_RATE = 1e-4


@dataclass(frozen=True)
class TrainingSet:
    """One project's training data.

    `matched_idf` and `gains` have a row for each prompt and a column for each memory.
    """

    prompts: np.ndarray
    memories: np.ndarray
    matched_idf: np.ndarray
    gains: np.ndarray


def fit_query_adapter(projects: Sequence[TrainingSet]) -> np.ndarray:
    """Fit the adapter that maximizes the softmax likelihood of each prompt's relevant memories."""
    centre = np.concatenate([each.prompts for each in projects]).mean(axis=0)
    mean_memory = np.concatenate([each.memories for each in projects]).mean(axis=0)
    # The correction is orthogonal to the mean memory, so cosines keep the level that thresholds
    # expect.
    projection = np.eye(len(mean_memory)) - np.outer(mean_memory, mean_memory) / (
        mean_memory @ mean_memory
    )
    matrix, shift = _gradient_descent(projects, centre, projection)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    strongest = np.argsort(-np.abs(eigenvalues))[:RANK]
    components = eigenvectors[:, strongest].T
    down = np.block([[components, -components @ centre[:, None]], [np.zeros(len(centre)), 1.0]])
    up = np.vstack([eigenvalues[strongest, None] * components, shift]) @ projection
    return np.array([down, np.pad(up, ((0, 0), (0, 1)))], np.float32)


def _gradient_descent(
    projects: Sequence[TrainingSet], centre: np.ndarray, projection: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a symmetric matrix on the centred prompt vectors, and a shift for all prompts."""
    centred = np.concatenate([each.prompts for each in projects]) - centre
    ends = np.cumsum([len(each.prompts) for each in projects])[:-1]
    memories = [_COSINE_WEIGHT * each.memories @ projection for each in projects]
    matrix, shift = np.zeros_like(projection), np.zeros(len(centre))
    matrix_step, shift_step = matrix, shift
    for _ in range(_STEPS):
        corrections = np.split(centred @ matrix + shift, ends)
        gradients = np.concatenate([*map(_gradients, projects, corrections, memories)])
        gradient = centred.T @ gradients
        gradient = (gradient + gradient.T) / 2 + 2 * _MATRIX_PENALTY * matrix
        matrix_step = _MOMENTUM * matrix_step - _MATRIX_RATE * gradient
        gradient = gradients.sum(axis=0) + 2 * _SHIFT_PENALTY * shift
        shift_step = _MOMENTUM * shift_step - _SHIFT_RATE * gradient
        matrix, shift = matrix + matrix_step, shift + shift_step
    return matrix, shift


def _gradients(project: TrainingSet, corrections: np.ndarray, memories: np.ndarray) -> np.ndarray:
    """The gradient of each prompt's loss with respect to the correction added to its vector."""
    scores = _COSINE_WEIGHT * project.prompts @ project.memories.T + corrections @ memories.T
    scores += _KEYWORD_WEIGHT * np.sqrt(project.matched_idf)
    exp_scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    targets = project.gains / project.gains.sum(axis=1, keepdims=True)
    return (exp_scores / exp_scores.sum(axis=1, keepdims=True) - targets) @ memories
