"""Turns a prompt's vector towards the memories that such a prompt needs.

The model finds texts that say the same. A task seldom says the same as what it needs: "the page
is blank" needs a note on hydration. benchmarks/fit_gate.py fits the difference.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.recall.query import Query

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

LENS_FILE = Path(__file__).with_name("query_adapter.npy")


def towards_memories(query: Query) -> Query:
    """The same query, whose cosines say how likely a memory is to be needed."""

    @cache
    def vector() -> bytes | None:
        plain = query.fitted_vector
        return turned(plain, _lens()) if plain else query.vector

    return replace(query, wait=vector)


def turned(vector: bytes, lens: "NDArray[np.float32]") -> bytes:
    """`lens` is two matrices of one shape: the first picks out traits, the second adds for each.

    Their last column stands for a constant.
    """
    import numpy as np  # Keyword search never loads numpy.

    values = np.frombuffer(vector, "<f4")
    # Not matrix products, whose library would start a thread for each core.
    traits = np.einsum("ij,j->i", lens[0], np.append(values, np.float32(1)))
    moved: NDArray[np.float32] = values + np.einsum("i,ij->j", traits, lens[1, :, :-1])
    return moved.astype("<f4").tobytes()


@cache
def _lens() -> "NDArray[np.float32]":
    import numpy as np

    lens: NDArray[np.float32] = np.load(LENS_FILE).astype(np.float32)
    return lens
