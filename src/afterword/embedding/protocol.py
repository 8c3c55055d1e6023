"""The framed protocol between an encoder and its worker subprocess.

The worker first writes `GREETING`; whatever came before is noise from Python's start-up. Then it
sends READY once, VECTORS for each QUERY and BATCH, and IDLE or FAILED just before it exits. A query
is answered ahead of the batches that came before it.
"""

import json
import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import IO, NamedTuple

GREETING = b"afterword encoder\n"
# Attention's memory grows with the square of this.
MAX_TOKENS = 512
MIN_TOKENS = 3  # One token of text between the two special tokens.
# For truncating before tokenizing. Prose has about four, so only text that is mostly padding loses
# tokens.
CHARACTERS_PER_TOKEN = 12
# The most texts in one frame. A longer call is split.
BATCH_SIZE = 32

_HEADER = struct.Struct("<BQI")
_MAX_BODY_BYTES = 1 << 22


class FrameKind(IntEnum):
    """The type of a frame."""

    BATCH = 1
    READY = 2
    VECTORS = 3
    IDLE = 4
    FAILED = 5
    QUERY = 6


class Frame(NamedTuple):
    """One message of the protocol."""

    kind: FrameKind
    serial: int = 0  # Matches a response to its request.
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
    kind = FrameKind(number)
    if length > _MAX_BODY_BYTES:
        raise ValueError(f"a frame of {length} bytes")
    body = pipe.read(length)
    return Frame(kind, serial, body) if len(body) == length else None


def request_frame(kind: FrameKind, texts: Sequence[str], max_tokens: int) -> Frame:
    """Clamp `max_tokens` to the supported range, and truncate the texts to match."""
    max_tokens = max(MIN_TOKENS, min(max_tokens, MAX_TOKENS))
    truncated = [text[: max_tokens * CHARACTERS_PER_TOKEN] for text in texts]
    return Frame(kind, body=json.dumps([truncated, max_tokens]).encode())


def failure_frame(error: Exception) -> Frame:
    reason = f"{type(error).__name__}: {error}".encode(errors="replace")
    return Frame(FrameKind.FAILED, body=reason[:500])


def batches(texts: Sequence[str]) -> list[Sequence[str]]:
    return [texts[start : start + BATCH_SIZE] for start in range(0, len(texts), BATCH_SIZE)]


def parse_unit_vectors(body: bytes, count: int, dimensions: int) -> list[bytes] | None:
    """Split a frame's body into `count` unit vectors, or return None if it is anything else."""
    layout = struct.Struct(f"<{dimensions}f")
    if len(body) != count * layout.size or not all(
        abs(math.hypot(*vector) - 1) < 0.01 for vector in layout.iter_unpack(body)
    ):
        return None
    return [body[offset : offset + layout.size] for offset in range(0, len(body), layout.size)]
