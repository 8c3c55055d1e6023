"""Packs a message's ranking features into its integer document id.

From the high bits down: session number, position in the session, size class, whether it is a
question, and whether the person wrote it. Search can therefore find neighbours and score a match
without reading any row.
"""

import math

SESSION_SHIFT = 28
POSITION_SHIFT = 6
"""After a right shift by this, the ids of adjacent messages in a session differ by one."""
QUESTION_BIT = 2
USER_BIT = 1
FIRST_POSITION = 64
"""Lower positions are unused, so that a context window never reaches into another session."""

_SIZE_SHIFT = 2
_SIZE_CLASSES = 16
_CLASSES_PER_DOUBLING = 1.5

SIZE_CLASS_TERMS = tuple(2 ** (size / _CLASSES_PER_DOUBLING) - 1 for size in range(_SIZE_CLASSES))
"""The number of terms that each size class stands for."""


def message_doc_id(session: int, position: int, size: int, *, asks: bool, is_user: bool) -> int:
    """Return the document id of a message that has `size` terms."""
    size_class = min(round(_CLASSES_PER_DOUBLING * math.log2(size + 1)), _SIZE_CLASSES - 1)
    high_bits = session << SESSION_SHIFT | FIRST_POSITION + position << POSITION_SHIFT
    flags = (QUESTION_BIT if asks else 0) | (USER_BIT if is_user else 0)
    return high_bits | size_class << _SIZE_SHIFT | flags


def size_class(doc: int) -> int:
    return doc >> _SIZE_SHIFT & _SIZE_CLASSES - 1


def position(doc: int) -> int:
    """Return the message's zero-based position in its session."""
    return (doc % (1 << SESSION_SHIFT) >> POSITION_SHIFT) - FIRST_POSITION
