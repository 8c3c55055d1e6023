"""Searches a text for bytes that may be escaped (backslash, URL, XML) or in Base64.

The text is decoded, not the target bytes encoded, since every encoder chooses what it escapes.
"""

import binascii
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

Span = tuple[int, int]
Finder = Callable[[bytes], Iterator[Span]]

# Enough for a URL in a tool's arguments, which are JSON inside JSON.
_MAX_LAYERS = 3
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f"}
_BASE64 = rb"[A-Za-z0-9+/_-]"
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_NOT_BASE64 = bytes(x for x in range(256) if x > 127 or not (chr(x).isalnum() or x in b"+/_-"))


class _Escaping(NamedTuple):
    prefix: bytes
    pattern: bytes
    decode: Callable[[re.Match[bytes]], bytes]


def _decode_backslash(match: re.Match[bytes]) -> bytes:
    escape = match[0]
    if escape.startswith(b"'"):
        return b"'"
    if escape.startswith(b"\\u"):
        with suppress(UnicodeError):
            return bytes.fromhex(escape.replace(b"\\u", b"").decode()).decode("utf-16-be").encode()
        return escape
    return _CONTROLS.get(escape[1:], escape[1:])


def _decode_entity(match: re.Match[bytes]) -> bytes:
    import html  # Slow to import, and few texts have an entity.

    return html.unescape(match[0].decode()).encode()


_ESCAPINGS = (
    _Escaping(b"\\", rb"'\\''|(?:\\u[0-9a-fA-F]{4})+|\\[ -/:-@\[-`{-~nrtbf]", _decode_backslash),
    _Escaping(b"%", rb"%[0-9a-fA-F]{2}", lambda match: binascii.a2b_hex(match[0][1:])),
    _Escaping(b"&", rb"&(?:amp|lt|gt|quot|apos|#[0-9]{1,6}|#x[0-9a-fA-F]{1,5});", _decode_entity),
)


def find_encoded(data: bytes, find: Finder) -> Iterator[Span]:
    """Yield the spans where `find` matches `data`, or a decoding of it. They can overlap."""
    return _find_in_layers(data, find, _MAX_LAYERS, {data})


def _find_in_layers(data: bytes, find: Finder, layers: int, seen: set[bytes]) -> Iterator[Span]:
    yield from find(data)
    yield from _find_in_base64(data, find)
    if not layers:
        return
    # A whole layer first, or a text that two decoding orders produce could be first seen too deep.
    decodings = []
    for escaping in _ESCAPINGS:
        if escaping.prefix in data:
            decoded = re.sub(escaping.pattern, escaping.decode, data)
            if decoded not in seen:
                seen.add(decoded)
                decodings.append((escaping, decoded))
    for escaping, decoded in decodings:
        if spans := list(_find_in_layers(decoded, find, layers - 1, seen)):
            yield from _map_back(spans, data, escaping)


def _map_back(spans: list[Span], data: bytes, escaping: _Escaping) -> Iterator[Span]:
    """Map spans of the decoded text to `data`. One that touches an escape covers all of it."""
    escapes = list(re.finditer(escaping.pattern, data))
    shifts = [0, *accumulate(len(x[0]) - len(escaping.decode(x)) for x in escapes)]
    ends = [x.end() - shift for x, shift in zip(escapes, shifts[1:], strict=True)]

    def origin(position: int) -> Span:
        index = bisect_right(ends, position)
        moved = position + shifts[index]
        if index < len(escapes) and moved >= escapes[index].start():
            return escapes[index].span()
        return moved, moved + 1

    return ((origin(start)[0], origin(end - 1)[1]) for start, end in spans)


def _find_in_base64(data: bytes, find: Finder) -> Iterator[Span]:
    """Yield matches in Base64, each widened to its whole run, as adjacent characters share bits."""
    if not re.search(_BASE64 + b"{8}", data):
        return
    # Joining the runs also undoes the wrapping of lines.
    joined = data.translate(_URL_SAFE, _NOT_BASE64)
    for offset in range(4):
        digits = joined[offset:]
        if spans := list(find(binascii.a2b_base64(digits + b"A" * (-len(digits) % 4)))):
            runs = list(re.finditer(b"(" + _BASE64 + b"+)={0,2}", data))
            ends = list(accumulate(len(run[1]) for run in runs))
            for start, end in spans:
                first = bisect_right(ends, offset + start * 4 // 3)
                last = min(bisect_right(ends, offset + (end * 4 - 1) // 3), len(runs) - 1)
                yield runs[min(first, last)].start(), runs[last].end()
