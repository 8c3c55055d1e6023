"""Reads JSON Lines in bounded memory."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from afterword.errors import InvalidInput

MAX_LINE_BYTES = 64 * 1024 * 1024
_PIECE_BYTES = 1024 * 1024
# Bounds memory: once parsed, a value of two bytes can take a hundred.
_MAX_TOKENS = 1_000_000
_TOKEN = rb'(?s)"(?:[^"\\]++|\\.)*+"?|[,\[{]'


def read_lines(stream: IO[bytes]) -> Iterator[bytes | None]:
    """Yield each line without its ending, or None in place of one over `MAX_LINE_BYTES`."""
    while piece := stream.readline(_PIECE_BYTES):
        if piece.endswith(b"\n") and len(piece) <= MAX_LINE_BYTES:
            yield piece.rstrip(b"\r\n")
            continue
        pieces, size = [piece], len(piece)
        while not piece.endswith(b"\n") and (piece := stream.readline(_PIECE_BYTES)):
            size += len(piece)
            pieces.append(piece)
            if size > MAX_LINE_BYTES + len(b"\r\n"):
                pieces.clear()
        line = b"".join(pieces).rstrip(b"\r\n")
        yield line if pieces and len(line) <= MAX_LINE_BYTES else None


def parse_object(line: bytes | None) -> dict[str, Any]:
    """Parse a line as a JSON object. Raises InvalidInput, whose message never repeats the line."""
    if line is None:
        raise InvalidInput("the line is longer than 64 MiB")
    if has_too_many_tokens(line):
        raise InvalidInput("the line has more than a million JSON tokens; split it")
    try:
        value = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidInput("the line is not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError):
        value = None
    if value is None and b"}\r{" in line:
        raise InvalidInput("the lines end in a bare CR; save the file with LF or CRLF")
    if not isinstance(value, dict):
        raise InvalidInput("the line is not one whole JSON object")
    return value


def parse_row(line: bytes | None) -> dict[str, Any]:
    """Parse a line like `parse_object`, but twice as fast, with orjson.

    Meant for session logs, since importing orjson takes milliseconds.
    """
    import orjson

    # orjson takes several times a line's size in memory, and rejects unpaired surrogates.
    if line is not None and len(line) <= _MAX_TOKENS:
        try:
            if isinstance(value := orjson.loads(line), dict):
                return value
        except orjson.JSONDecodeError:
            pass
    return parse_object(line)


def has_too_many_tokens(text: bytes) -> bool:
    return len(text) > _MAX_TOKENS and any(islice(re.finditer(_TOKEN, text), _MAX_TOKENS, None))


def is_blank(line: bytes | None) -> bool:
    if line is None or line.startswith(b"{"):
        return False
    return not line.removeprefix(b"\xef\xbb\xbf").strip()
