"""The frames that the encoder and its child exchange.

The child first writes `GREETING`; whatever came before is noise from Python's start-up. Then it
sends READY once, VECTORS for each REQUEST, and IDLE or FAILED just before it exits.
"""

import struct
from enum import IntEnum
from typing import IO, NamedTuple

GREETING = b"afterword encoder\n"
# Attention's memory grows with the square of this.
MAX_TOKENS = 512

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
