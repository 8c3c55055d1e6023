"""A low-rank linear adapter for query embeddings.

The embedding model finds paraphrases, but a task seldom paraphrases the memory that it needs: "the
page is blank" needs a memory about hydration. benchmarks/fit_gate.py fits the correction, and
records its origin in query_adapter.json.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.recall.query import Query

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ADAPTER_FILE = Path(__file__).with_name("query_adapter.npy")


def adapt_query(query: Query) -> Query:
    """Return the query with an adapted vector, whose cosines predict which memory it needs."""

    @cache
    def vector() -> bytes | None:
        original = query.fitted_vector
        return apply_adapter(original, load_adapter()) if original else query.vector

    return replace(query, wait_for_vector=vector)


def apply_adapter(vector: bytes, adapter: "NDArray[np.float32]") -> bytes:
    """Add the adapter's low-rank correction to a vector.

    `adapter` stacks two matrices of one shape: the down-projection, whose last column is a bias,
    and the up-projection, whose last column is padding.
    """
    import numpy as np  # Keyword search never loads numpy.

    values = np.frombuffer(vector, "<f4")
    # Not matmul: BLAS would start a thread for each core.
    projected = np.einsum("ij,j->i", adapter[0], np.append(values, np.float32(1)))
    adapted: NDArray[np.float32] = values + np.einsum("i,ij->j", projected, adapter[1, :, :-1])
    return adapted.astype("<f4").tobytes()


@cache
def load_adapter() -> "NDArray[np.float32]":
    import numpy as np

    adapter: NDArray[np.float32] = np.load(ADAPTER_FILE).astype(np.float32)
    return adapter
