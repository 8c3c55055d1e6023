"""Ids, and the keyed hashes that stand in for paths, addresses and texts."""

import hmac
import json
import os
from functools import cached_property

import apsw

ID_BYTES = 16


def new_id() -> str:
    return os.urandom(ID_BYTES).hex()


class Identity:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def digest(self, *parts: str | None) -> str:
        """A hash of `parts` in the form of an id. Without the key it cannot be guessed at."""
        return _digest(self._keys[0], parts)

    def digests(self, *parts: str | None) -> list[str]:
        """That hash, and then the one that each library that this one syncs with would give."""
        return [_digest(key, parts) for key in self._keys]

    @cached_property
    def _keys(self) -> list[bytes]:
        # Other libraries' keys have versions below zero.
        query = "SELECT secret FROM keys WHERE purpose = 'identity' ORDER BY version DESC"
        return [key for (key,) in self._connection.execute(query)]


def _digest(key: bytes, parts: tuple[str | None, ...]) -> str:
    return hmac.digest(key, json.dumps(parts).encode(), "sha256")[:ID_BYTES].hex()
