"""The vectors of one corpus, held in memory and topped up from the library."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from afterword.store.index import Index

# Half precision halves the library and changes a cosine by less than 0.0001.
_STORED = np.dtype("<f2")


def compact(vector: bytes) -> bytes:
    """The form in which the encoder's vector is stored."""
    return np.frombuffer(vector, "<f4").astype(_STORED).tobytes()


class VectorCache:
    def __init__(self, model: str, dimensions: int, source: object) -> None:
        self.source = source
        self._model = model
        self._last_row = 0
        self._docs: NDArray[np.int64] = np.empty(0, np.int64)
        self._matrix: NDArray[np.float32] = np.empty((0, dimensions), np.float32)

    def cosines(self, index: Index, query: bytes, docs: Sequence[int]) -> dict[int, float]:
        """The cosine of `query` with each of `docs` that has a vector."""
        self._top_up(index)
        wanted = np.isin(self._docs, docs)
        cosines = self._matrix @ np.frombuffer(query, "<f4")
        return dict(zip(self._docs[wanted].tolist(), cosines[wanted].tolist(), strict=True))

    def _top_up(self, index: Index) -> None:
        # A document's vector never changes, so only new rows need reading.
        if rows := list(index.vectors_after(self._model, self._last_row)):
            numbers, docs, vectors = zip(*rows, strict=True)
            fresh = np.frombuffer(b"".join(vectors), _STORED).reshape(len(rows), -1)
            self._matrix = np.concatenate([self._matrix, fresh], dtype=np.float32)
            self._docs = np.concatenate([self._docs, docs])
            self._last_row = numbers[-1]
