"""The frames that the encoder and its child exchange.

The child first writes `GREETING`; whatever came before is noise from Python's start-up. Then it
sends READY once, VECTORS for each REQUEST, and IDLE or FAILED just before it exits.
"""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import IO, NamedTuple

GREETING = b"afterword encoder\n"
# Attention's memory grows with the square of this.
MAX_TOKENS = 512
MIN_TOKENS = 3  # One of text between the two special ones.
# Prose has about four. Only text that is mostly padding loses tokens by this cut.
CHARACTERS_PER_TOKEN = 12
# A longer call takes several turns, so that another thread's query can go in between.
TEXTS_PER_TURN = 8

_HEADER = struct.Struct("<BQI")
_MAX_BODY_BYTES = 1 << 22


class Kind(IntEnum):
    REQUEST = 1
    READY = 2
    VECTORS = 3
    IDLE = 4
    FAILED = 5


class Frame(NamedTuple):
    kind: Kind
    serial: int = 0  # Ties an answer to its request.
    body: bytes = b""


def write_frame(pipe: IO[bytes], frame: Frame) -> None:
    pipe.write(_HEADER.pack(frame.kind, frame.serial, len(frame.body)) + frame.body)
    pipe.flush()


def read_frame(pipe: IO[bytes]) -> Frame | None:
    """The next frame, or None once the pipe has closed. Raises `ValueError` on garbage."""
    header = pipe.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return None
    number, serial, length = _HEADER.unpack(header)
    kind = Kind(number)
    if length > _MAX_BODY_BYTES:
        raise ValueError(f"a frame of {length} bytes")
    body = pipe.read(length)
    return Frame(kind, serial, body) if len(body) == length else None


def within_limits(texts: Sequence[str], max_tokens: int) -> tuple[list[str], int]:
    max_tokens = max(MIN_TOKENS, min(max_tokens, MAX_TOKENS))
    return [text[: max_tokens * CHARACTERS_PER_TOKEN] for text in texts], max_tokens


def unit_vectors(body: bytes, count: int, dimensions: int) -> list[bytes] | None:
    """The vectors in a frame, or None if it holds anything else."""
    layout = struct.Struct(f"<{dimensions}f")
    if len(body) != count * layout.size or not all(
        abs(math.hypot(*vector) - 1) < 0.01 for vector in layout.iter_unpack(body)
    ):
        return None
    return [body[at : at + layout.size] for at in range(0, len(body), layout.size)]
