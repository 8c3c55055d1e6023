"""Reads JSON Lines in bounded memory."""

import json
from collections.abc import Iterator
from typing import IO, Any

from afterword.errors import InvalidInput

MAX_LINE_BYTES = 64 * 1024 * 1024
_PIECE_BYTES = 1024 * 1024


def read_lines(stream: IO[bytes]) -> Iterator[bytes | None]:
    """Each line without its ending, or None in place of one that is past the limit."""
    while piece := stream.readline(_PIECE_BYTES):
        pieces, size = [piece], len(piece)
        while not piece.endswith(b"\n") and (piece := stream.readline(_PIECE_BYTES)):
            size += len(piece)
            pieces.append(piece)
            if size > MAX_LINE_BYTES + len(b"\r\n"):
                pieces.clear()
        line = b"".join(pieces).rstrip(b"\r\n")
        yield line if pieces and len(line) <= MAX_LINE_BYTES else None


def parse_object(line: bytes | None) -> dict[str, Any]:
    """Raises InvalidInput, whose message never repeats the line."""
    if line is None:
        raise InvalidInput("the line is longer than 64 MiB")
    try:
        value = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInput("the line is not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InvalidInput("the line is not one whole JSON object")
    return value


def is_blank(line: bytes | None) -> bool:
    return line is not None and not line.removeprefix(b"\xef\xbb\xbf").strip()
