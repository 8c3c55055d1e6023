"""An in-memory cache of one corpus's quantized vectors, with nearest-neighbour search."""

import threading
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from afterword.recall.sign_codes import Rows, SignCodes, grown
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.search_index import SearchIndex

# Beyond this many vectors, only their sign codes stay in memory.
_MAX_RESIDENT = 6144
# How many times as many rows as were asked for, and how many more, are scored exactly.
_RESCORED_FACTOR, _RESCORED_EXTRA = 3, 56


def quantize(vector: bytes) -> bytes:
    """Quantize a vector to a scale and an int8 per dimension. Cosines change by about 0.001."""
    floats = np.frombuffer(vector, "<f4")
    scale = np.float32(np.abs(floats).max() / 127)
    return b"".join([scale.astype("<f4").tobytes(), np.rint(floats / scale).astype("i1").tobytes()])


def dequantize(stored: bytes) -> NDArray[np.float32]:
    """Dequantize a stored vector."""
    scale = np.frombuffer(stored, "<f4", 1)
    floats: NDArray[np.float32] = np.frombuffer(stored, "i1", offset=4) * scale
    return floats


def quantized_cosine(first: bytes, second: bytes) -> float:
    """The cosine of two quantized vectors."""
    one, other = (np.frombuffer(x, "i1", offset=4).astype(np.float32) for x in (first, second))
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1))


class VectorCache:
    """The vectors of one corpus and model. Acquire `lock` and `refresh` it before using it.

    A small corpus is held whole and scanned exactly. Of a large one it holds the sign codes, which
    pick the few vectors that a search has to read from the library.
    """

    def __init__(self, model: str, dimensions: int, source: Hashable) -> None:
        self.source = source
        self.lock = threading.Lock()
        self._model = model
        self._dtype = np.dtype([("scale", "<f4"), ("levels", np.int8, dimensions)])
        self._last_row = self._count = 0
        self._docs: NDArray[np.int64] = np.empty(0, np.int64)
        self._row_ids: NDArray[np.uint32] = np.empty(0, np.uint32)
        self._by_doc: NDArray[np.int32] = np.empty(0, np.int32)
        # Rows take no memory until they are written.
        self._vectors: NDArray[np.void] | SignCodes = np.empty(_MAX_RESIDENT, self._dtype)

    def refresh(self, index: SearchIndex, only: Sequence[int] | None = None) -> None:
        """Load the rows added since the last call, or `only` those of some documents.

        A document's vector never changes, so older rows need no reload. Searches then read
        through `index`.
        """
        self._index = index
        last = index.last_vector_row()
        if last <= self._last_row:
            return
        blocks = (
            index.vectors_between(self._model, self._last_row, last)
            if only is None
            else [index.vectors_of(self._model, self._last_row, only)]
        )
        count, most = self._count, self._count + last - self._last_row
        self._docs = grown(self._docs, count, most)
        self._row_ids = grown(self._row_ids, count, most)
        vectors = self._vectors
        for row_ids, docs, stored in blocks:
            block = np.frombuffer(stored, self._dtype)
            rows = slice(count, count + len(block))
            self._docs[rows], self._row_ids[rows] = docs, row_ids
            if rows.stop > _MAX_RESIDENT and not isinstance(vectors, SignCodes):
                vectors = SignCodes(np.concatenate([vectors[:count], block]))
            if isinstance(vectors, SignCodes):
                vectors.reserve(count, most)
            vectors[rows] = block
            count = rows.stop
        self._vectors, self._count, self._last_row = vectors, count, last
        self._by_doc = np.argsort(self._docs[:count], kind="stable").astype(np.int32)

    def rows_of(self, docs: Collection[int]) -> Rows:
        """Return the cache rows of those documents that have a vector."""
        if not self._count:
            return np.empty(0, np.intp)
        targets, cached = np.fromiter(docs, np.int64, len(docs)), self._docs[: self._count]
        # The last row of a document, whose earlier ones have been deleted from the library.
        rows = self._by_doc[np.searchsorted(cached, targets, "right", self._by_doc) - 1]
        return rows.compress(cached[rows] == targets).astype(np.intp)

    def rows_of_groups(self, groups: Iterable[int], *, without: Collection[int]) -> Rows:
        """Return the cache rows of these groups, except the documents in `without`.

        A group is the high bits of a document number: a session, or a project's excerpts.
        """
        mask = np.isin(self._docs[: self._count] >> SESSION_SHIFT, list(groups), kind="table")
        mask[self.rows_of(without)] = False
        return np.flatnonzero(mask)

    def vector_of(self, doc: int) -> bytes | None:
        _, found = self._read(self.rows_of([doc]))
        return dequantize(found[0].tobytes()).tobytes() if len(found) else None

    def cosines(self, query: bytes, rows: Rows) -> dict[int, float]:
        docs, values = self._dot_products(query, rows)
        return dict(zip(docs.tolist(), values.tolist(), strict=True))

    def nearest(self, query: bytes, rows: Rows, k: int) -> dict[int, float]:
        """Return the top-k cosines among `rows`, by document, best first."""
        if isinstance(self._vectors, SignCodes):
            size = _RESCORED_FACTOR * k + _RESCORED_EXTRA
            rows = self._vectors.shortlist(np.frombuffer(query, "<f4"), rows, size)
        docs, values = self._dot_products(query, rows)
        best = np.argsort(-values)[:k]
        return dict(zip(docs[best].tolist(), values[best].tolist(), strict=True))

    def _dot_products(
        self, query: bytes, rows: Rows
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        docs, found = self._read(rows)
        # Not matmul: BLAS would start a thread for each core.
        products = np.einsum("ij,j->i", found["levels"], np.frombuffer(query, "<f4"))
        return docs, products * found["scale"]

    def _read(self, rows: Rows) -> tuple[NDArray[np.int64], NDArray[np.void]]:
        """Return documents and their vectors, without any that the library no longer has."""
        if not isinstance(self._vectors, SignCodes):
            return self._docs[rows], self._vectors.take(rows)
        _, docs, stored = self._index.vectors_in_rows(self._row_ids[rows].tolist())
        return np.array(docs, np.int64), np.frombuffer(stored, self._dtype)
