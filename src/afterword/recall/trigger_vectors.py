"""How a memory with triggers is embedded, and how near a query is to it.

Its text and each trigger are embedded apart. Their mean is searched like any vector, and the best
candidates are then scored again with the nearest of the parts.
"""

from collections.abc import Sequence

import numpy as np

from afterword.recall.vectors import dequantize

MAX_EMBEDDED_TRIGGERS = 8

_TEXT_WEIGHT = 0.25
_NEAREST_PART_WEIGHT = 0.4
# A mean, and the nearest of several, are nearer to every query. With these two, the best spurious
# match scores as it does without triggers, so that both kinds of memory can be ranked together.
_MEAN_LENGTH = 0.945
_OFFSET = 0.04


def mean_vector(text: bytes, triggers: Sequence[bytes]) -> bytes:
    """Return the vector by which the memory is searched."""
    phrases = np.frombuffer(b"".join(triggers), "<f4").reshape(len(triggers), -1)
    mean = _TEXT_WEIGHT * np.frombuffer(text, "<f4") + (1 - _TEXT_WEIGHT) * phrases.mean(axis=0)
    return bytes((mean * _MEAN_LENGTH / np.sqrt((mean * mean).sum())).astype("<f4"))


def nearest_part_cosine(query: bytes, parts: bytes) -> float:
    """Return the query's highest cosine with any of the quantized vectors in `parts`."""
    values = np.frombuffer(query, "<f4")
    size = len(values) + 4
    stored = (parts[start : start + size] for start in range(0, len(parts) - size + 1, size))
    return max((float((dequantize(each) * values).sum()) for each in stored), default=0.0)


def blended_cosine(with_mean: float, with_nearest_part: float) -> float:
    """Combine the two into one, on the scale of a cosine with a memory that has no triggers."""
    mean = with_mean / _MEAN_LENGTH
    return (1 - _NEAREST_PART_WEIGHT) * mean + _NEAREST_PART_WEIGHT * with_nearest_part - _OFFSET
