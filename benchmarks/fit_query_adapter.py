"""The arithmetic of fitting `afterword.recall.query_adapter`. `benchmarks.fit_gate` runs it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

TRAITS = 32
"""More gained nothing on projects that were left out."""

# About what the gate gives a cosine and the root of the shared words.
_COSINE_WEIGHT = 52.0
_WORDS_WEIGHT = 1.5
_MATRIX_PENALTY = 20.0
_SHIFT_PENALTY = 400.0
_STEPS = 150
_MOMENTUM = 0.8
_MATRIX_RATE = 1e-3
_SHIFT_RATE = 1e-4


@dataclass(frozen=True)
class Lesson:
    """One project. `shared` and `right` have a row for each prompt, a column for each memory."""

    prompts: np.ndarray
    memories: np.ndarray
    shared: np.ndarray
    right: np.ndarray


def fit_query_adapter(lessons: Sequence[Lesson]) -> np.ndarray:
    """The lens under which each prompt is likeliest to pick its memory."""
    centre = np.concatenate([each.prompts for each in lessons]).mean(axis=0)
    usual = np.concatenate([each.memories for each in lessons]).mean(axis=0)
    # Nothing is added along the usual memory, so cosines keep the level that thresholds expect.
    across = np.eye(len(usual)) - np.outer(usual, usual) / (usual @ usual)
    matrix, shift = _descend(lessons, centre, across)
    strengths, directions = np.linalg.eigh(matrix)
    strongest = np.argsort(-np.abs(strengths))[:TRAITS]
    traits = directions[:, strongest].T
    picks = np.block([[traits, -traits @ centre[:, None]], [np.zeros(len(centre)), 1.0]])
    adds = np.vstack([strengths[strongest, None] * traits, shift]) @ across
    return np.array([picks, np.pad(adds, ((0, 0), (0, 1)))], np.float32)


def _descend(
    lessons: Sequence[Lesson], centre: np.ndarray, across: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix for the prompt's own part of its vector, and a shift for all prompts."""
    own = np.concatenate([each.prompts for each in lessons]) - centre
    ends = np.cumsum([len(each.prompts) for each in lessons])[:-1]
    memories = [_COSINE_WEIGHT * each.memories @ across for each in lessons]
    matrix, shift = np.zeros_like(across), np.zeros(len(centre))
    matrix_step, shift_step = matrix, shift
    for _ in range(_STEPS):
        added = np.split(own @ matrix + shift, ends)
        slopes = np.concatenate([*map(_slopes, lessons, added, memories)])
        slope = own.T @ slopes
        slope = (slope + slope.T) / 2 + 2 * _MATRIX_PENALTY * matrix
        matrix_step = _MOMENTUM * matrix_step - _MATRIX_RATE * slope
        slope = slopes.sum(axis=0) + 2 * _SHIFT_PENALTY * shift
        shift_step = _MOMENTUM * shift_step - _SHIFT_RATE * slope
        matrix, shift = matrix + matrix_step, shift + shift_step
    return matrix, shift


def _slopes(lesson: Lesson, added: np.ndarray, memories: np.ndarray) -> np.ndarray:
    """How each prompt's loss changes with what is added to its vector."""
    scores = _COSINE_WEIGHT * lesson.prompts @ lesson.memories.T + added @ memories.T
    scores += _WORDS_WEIGHT * np.sqrt(lesson.shared)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    right = lesson.right / lesson.right.sum(axis=1, keepdims=True)
    return (odds / odds.sum(axis=1, keepdims=True) - right) @ memories
