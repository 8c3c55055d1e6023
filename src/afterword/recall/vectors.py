"""An in-memory cache of one corpus's quantized vectors, with nearest-neighbour search."""

import json
import threading
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.search_index import SearchIndex

Rows = NDArray[np.intp]

# Up to this size, an exact scan is as fast as shortlisting by sign bits.
_MAX_EXACT_SCAN = 4096
_SHORTLIST = 800
_CENTRE_SAMPLE_SIZE = 2048
# Small, since the allocator retains a block's temporary memory for the life of the engine.
_BLOCK_ROWS = 256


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
    """The vectors of one corpus and model. Acquire `lock` before using it."""

    def __init__(self, model: str, dimensions: int, source: Hashable) -> None:
        self.source = source
        self.lock = threading.Lock()
        self._model = model
        self._dtype = np.dtype([("scale", "<f4"), ("levels", np.int8, dimensions)])
        self._last_row = self._count = self._rows_with_signs = 0
        self._docs: NDArray[np.int64] = np.empty(0, np.int64)
        self._vectors: NDArray[np.void] = np.empty(0, self._dtype)
        self._signs: NDArray[np.uint64] = np.empty((-(-dimensions // 64), 0), np.uint64)
        self._by_doc: Rows = np.empty(0, np.intp)
        self._centre: NDArray[np.float32] = np.zeros(dimensions, np.float32)

    def refresh(self, index: SearchIndex, only: Sequence[int] | None = None) -> None:
        """Load the rows added since the last call, or `only` those of some documents.

        A document's vector never changes, so older rows need no reload.
        """
        last = index.last_vector_row()
        if last <= self._last_row:
            return
        self._reserve(self._count + last - self._last_row)
        count = self._count
        blocks = index.vectors_between(self._model, self._last_row, last)
        if only is not None:
            blocks = index.vectors_of(self._model, self._last_row, only)
        for docs, vectors in blocks:
            block = np.frombuffer(vectors, self._dtype)
            self._docs[count : count + len(block)] = json.loads(docs)
            self._vectors[count : count + len(block)] = block
            count += len(block)
        self._count, self._last_row = count, last
        self._by_doc = np.argsort(self._docs[:count], kind="stable")
        if count > _MAX_EXACT_SCAN:
            self._update_sign_bits()

    def rows_of(self, docs: Collection[int]) -> Rows:
        """Return the cache rows of those documents that have a vector."""
        if not self._count:
            return self._by_doc
        targets, cached = np.fromiter(docs, np.int64, len(docs)), self._docs[: self._count]
        positions = np.searchsorted(cached, targets, sorter=self._by_doc)
        rows = self._by_doc[np.minimum(positions, self._count - 1)]
        return rows.compress(cached[rows] == targets)

    def rows_of_groups(self, groups: Iterable[int], *, without: Collection[int]) -> Rows:
        """Return the cache rows of these groups, except the documents in `without`.

        A group is the high bits of a document number: a session, or a project's excerpts.
        """
        mask = np.isin(self._docs[: self._count] >> SESSION_SHIFT, list(groups), kind="table")
        mask[self.rows_of(without)] = False
        return np.flatnonzero(mask)

    def vector_of(self, doc: int) -> bytes | None:
        rows = self.rows_of([doc])
        return dequantize(self._vectors[rows[0]].tobytes()).tobytes() if len(rows) else None

    def cosines(self, query: bytes, rows: Rows) -> dict[int, float]:
        values = self._dot_products(np.frombuffer(query, "<f4"), rows)
        return dict(zip(self._docs[rows].tolist(), values.tolist(), strict=True))

    def nearest(self, query: bytes, rows: Rows, k: int) -> dict[int, float]:
        """Return the top-k cosines among `rows`, by document, best first."""
        vector = np.frombuffer(query, "<f4")
        if len(rows) > max(_MAX_EXACT_SCAN, _SHORTLIST + k):
            # Shortlist by Hamming distance of sign bits: approximate, but 100,000 take a
            # millisecond.
            distances = np.zeros(self._count, np.uint16)
            for theirs, ours in zip(self._signs, self._sign_bits(vector[None])[:, 0], strict=True):
                distances += np.bitwise_count(theirs[: self._count] ^ ours)
            rows = rows[np.argpartition(distances[rows], _SHORTLIST + k)[: _SHORTLIST + k]]
        values = self._dot_products(vector, rows)
        best = np.argsort(-values)[:k]
        return dict(zip(self._docs[rows[best]].tolist(), values[best].tolist(), strict=True))

    def _dot_products(self, vector: NDArray[np.float32], rows: Rows) -> NDArray[np.float32]:
        chosen = self._vectors.take(rows)
        # Not matmul: BLAS would start a thread for each core.
        products: NDArray[np.float32] = np.einsum("ij,j->i", chosen["levels"], vector)
        products *= chosen["scale"]
        return products

    def _reserve(self, rows: int) -> None:
        if rows > len(self._docs):
            # Spare rows take no memory until they are written.
            capacity, count = rows + rows // 4 + 1024, self._count
            docs, vectors = np.empty(capacity, np.int64), np.empty(capacity, self._dtype)
            signs = np.empty((len(self._signs), capacity), np.uint64)
            docs[:count], vectors[:count] = self._docs[:count], self._vectors[:count]
            signs[:, :count] = self._signs[:, :count]
            self._docs, self._vectors, self._signs = docs, vectors, signs

    def _update_sign_bits(self) -> None:
        if not self._rows_with_signs:
            # A model's vectors share a large mean, so signs are taken after centring.
            sample = self._vectors[: self._count : self._count // _CENTRE_SAMPLE_SIZE]
            self._centre = np.einsum("ij,i->j", sample["levels"], sample["scale"]) / len(sample)
        for start in range(self._rows_with_signs, self._count, _BLOCK_ROWS):
            block = slice(start, min(start + _BLOCK_ROWS, self._count))
            self._signs[:, block] = self._sign_bits(self._dequantize_rows(block))
        self._rows_with_signs = self._count

    def _dequantize_rows(self, rows: slice) -> NDArray[np.float32]:
        chosen = self._vectors[rows]
        floats: NDArray[np.float32] = chosen["levels"] * chosen["scale"][:, None]
        return floats

    def _sign_bits(self, vectors: NDArray[np.float32]) -> NDArray[np.uint64]:
        packed = np.packbits(vectors > self._centre, axis=1)
        return np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64).T
