"""One bit for each dimension of a vector, from which its cosine to a query can be estimated.

A model's vectors share a large mean, so the bits are the signs of what is left without it. The
estimate follows RaBitQ (Gao and Long 2024), without its rotation.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]
Item = TypeVar("Item", bound=np.generic)

# How many rows beyond the shortlist's size get an estimate. Hamming distance picks them: it is
# coarser, but 100,000 rows take a millisecond.
_ESTIMATED = 1200
# Small, since the allocator retains a block's temporary memory for the life of the engine.
_BLOCK_ROWS = 128


def grown(array: NDArray[Item], used: int, size: int) -> NDArray[Item]:
    """Return an array whose last axis has room for `size` items, and has the first `used`."""
    if size <= array.shape[-1]:
        return array
    # Spare items take no memory until they are written.
    larger = np.empty((*array.shape[:-1], size + size // 4 + 1024), array.dtype)
    larger[..., :used] = array[..., :used]
    return larger


class SignCodes:
    """The codes of quantized vectors, which are records of a `scale` and int8 `levels`."""

    def __init__(self, first: NDArray[np.void]) -> None:
        """The `first` vectors fill the first rows, and give the mean."""
        self._mean = np.einsum("ij,i->j", first["levels"], first["scale"]) / len(first)
        self._words = np.empty((-(-len(self._mean) // 64), 0), np.uint64)
        self._offsets = self._factors = np.empty(0, np.float16)
        self.reserve(0, len(first))
        self[: len(first)] = first

    def reserve(self, used: int, size: int) -> None:
        self._words = grown(self._words, used, size)
        self._offsets = grown(self._offsets, used, size)
        self._factors = grown(self._factors, used, size)

    def __setitem__(self, rows: slice, vectors: NDArray[np.void]) -> None:
        for start in range(0, len(vectors), _BLOCK_ROWS):
            block = vectors[start : start + _BLOCK_ROWS]
            first = (rows.start or 0) + start
            target = slice(first, first + len(block))
            residuals = block["levels"] * block["scale"][:, None] - self._mean
            self._words[:, target] = _sign_words(residuals)
            self._offsets[target] = np.einsum("ij,j->i", residuals, self._mean)
            lengths = np.maximum(np.abs(residuals).sum(axis=1), np.finfo(np.float32).tiny)
            self._factors[target] = np.einsum("ij,ij->i", residuals, residuals) / lengths

    def shortlist(self, query: NDArray[np.float32], rows: Rows, size: int) -> Rows:
        """Return the `size` of the `rows` that are likeliest to be the nearest to the query."""
        residual = query - self._mean
        if len(rows) > size + _ESTIMATED:
            distances = np.zeros(end := rows.max() + 1, np.uint16)
            for theirs, ours in zip(self._words, _sign_words(residual[None])[:, 0], strict=True):
                distances += np.bitwise_count(theirs[:end] ^ ours)
            rows = _least(rows, distances[rows], size + _ESTIMATED)
        if len(rows) <= size:
            return rows
        packed = np.ascontiguousarray(self._words[:, rows].T).view(np.uint8)
        bits = np.unpackbits(packed, axis=1, count=len(residual))
        products = 2 * np.einsum("ij,j->i", bits, residual) - residual.sum()
        return _least(rows, -(self._offsets[rows] + self._factors[rows] * products), size)


def _sign_words(vectors: NDArray[np.floating]) -> NDArray[np.uint64]:
    packed = np.packbits(vectors > 0, axis=1)
    if spare := -packed.shape[1] % 8:
        packed = np.pad(packed, ((0, 0), (0, spare)))
    return packed.view(np.uint64).T


def _least(rows: Rows, keys: NDArray[Any], count: int) -> Rows:
    return rows[np.argpartition(keys, count)[:count]]
