"""Finds and redacts given values, including those of which only a fingerprint is known."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from afterword.text.encodings import Span, find_encoded
from afterword.text.secrets import REDACTED

MIN_VALUE_CHARS = 6
"""In characters. A shorter value would match by chance."""

_WINDOW = MIN_VALUE_CHARS - 1
_MIN_TRUNCATED_BYTES = 8
_ELLIPSIS = "…".encode()


class Fingerprint(NamedTuple):
    """A salted hash that identifies a value without containing it."""

    length: int
    anchor: str
    """A 16-bit hash of the first bytes, which says where the digest is worth computing."""
    salt: str
    digest: str

    @classmethod
    def of(cls, value: str) -> "Fingerprint":
        data, salt = _normalize(_to_bytes(value)), os.urandom(16).hex()
        return cls(len(data), _window_hashes(data)[:2].hex(), salt, _digest(salt, data))

    def is_of(self, value: str) -> bool:
        return _digest(self.salt, _normalize(_to_bytes(value))) == self.digest


class ValueMatcher:
    """Matches a value as it is, with URL, backslash or XML escapes, and in Base64.

    With `cut`, also the start of one of `values` where a text was shortened in the middle of it.
    """

    def __init__(
        self,
        values: Iterable[str] = (),
        fingerprints: Iterable[Fingerprint] = (),
        *,
        cut: bool = False,
    ) -> None:
        self._values = [_normalize(_to_bytes(value)) for value in values]
        self._cut = cut
        self._by_anchor: dict[bytes, list[Fingerprint]] = {}
        lengths = [len(value) for value in self._values]
        for fingerprint in fingerprints:
            self._by_anchor.setdefault(bytes.fromhex(fingerprint.anchor), []).append(fingerprint)
            lengths.append(fingerprint.length)
        self.longest = max(lengths, default=0)
        """The longest value's length in bytes."""

    def __bool__(self) -> bool:
        return bool(self.longest)

    def matches(self, text: str | bytes) -> bool:
        """Whether `text` contains any of the values."""
        return bool(self) and any(find_encoded(_to_bytes(text), self._find))

    def redact(self, text: str) -> str:
        if not self:
            return text
        data, kept, position = _to_bytes(text), [], 0
        for start, end in sorted(find_encoded(data, self._find)):
            if start >= position:
                kept.append(data[position:start])
            position = max(position, end)
        if not kept:
            return text
        return REDACTED.encode().join([*kept, data[position:]]).decode(errors="replace")

    def _find(self, data: bytes) -> Iterator[Span]:
        data = _normalize(data)
        for value in self._values:
            yield from ((position, position + len(value)) for position in _positions(data, value))
            for end in _positions(data, _ELLIPSIS) if self._cut else ():
                start = data.rfind(value[:_MIN_TRUNCATED_BYTES], max(0, end - len(value)), end)
                if start >= 0 and value.startswith(data[start:end]):
                    yield start, end
        hashes = _window_hashes(data) if self._by_anchor else b""
        for anchor, fingerprints in self._by_anchor.items():
            for position in _positions(hashes, anchor):
                for length, _, salt, digest in fingerprints:
                    if _digest(salt, data[position : position + length]) == digest:
                        yield position, position + length


def _to_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogatepass")


def _normalize(data: bytes) -> bytes:
    """Treat a plus as a space, as a URL's query string does."""
    return data.replace(b"+", b" ")


def _digest(salt: str, data: bytes) -> str:
    return hashlib.sha256(salt.encode() + data).hexdigest()


def _positions(data: bytes, part: bytes) -> Iterator[int]:
    position = -1
    while (position := data.find(part, position + 1)) >= 0:
        yield position


def _window_hashes(data: bytes) -> bytes:
    """One byte for the window at each position: tabulation hashing, with no loop over the text."""
    size, mixed = max(0, len(data) - _WINDOW + 1), 0
    for offset, table in enumerate(_tables()):
        mixed ^= int.from_bytes(data[offset : offset + size].translate(table))
    return mixed.to_bytes(size)


@cache
def _tables() -> list[bytes]:
    """Return the tabulation hash's tables. Stored fingerprints depend on these."""
    return [hashlib.shake_128(bytes([offset])).digest(256) for offset in range(_WINDOW)]
