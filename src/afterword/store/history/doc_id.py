"""A message's document number, which says all that ranking needs to know about it.

From the top: its session, its position there, its size, whether it asks a question and whether
the person said it. So search finds neighbours and weighs a match without reading any row.
"""

import math

SESSION_SHIFT = 28
PLACE_SHIFT = 6
"""Shifted by this, neighbours in a session differ by one."""
ASKS_BIT = 2
USER_BIT = 1
FIRST_POSITION = 64
"""The positions below stay free, so that no window reaches into another session."""

_SIZE_SHIFT = 2
_SIZE_CLASSES = 16
_CLASSES_PER_DOUBLING = 1.5

SIZES = tuple(2 ** (size / _CLASSES_PER_DOUBLING) - 1 for size in range(_SIZE_CLASSES))
"""The number of terms that each size class stands for."""


def message_doc(session: int, position: int, size: int, *, asks: bool, is_user: bool) -> int:
    size_class = min(round(_CLASSES_PER_DOUBLING * math.log2(size + 1)), _SIZE_CLASSES - 1)
    place = session << SESSION_SHIFT | FIRST_POSITION + position << PLACE_SHIFT
    return place | size_class << _SIZE_SHIFT | asks * ASKS_BIT | is_user * USER_BIT


def size_class(doc: int) -> int:
    return doc >> _SIZE_SHIFT & _SIZE_CLASSES - 1


def position(doc: int) -> int:
    return (doc % (1 << SESSION_SHIFT) >> PLACE_SHIFT) - FIRST_POSITION
