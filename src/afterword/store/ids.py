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
        return _digest(self._hashes[0], parts)

    def digests(self, *parts: str | None) -> list[str]:
        """That hash, and then the one that each library that this one syncs with would give."""
        return [_digest(each, parts) for each in self._hashes]

    @cached_property
    def _hashes(self) -> list[hmac.HMAC]:
        # Other libraries' keys have versions below zero.
        query = "SELECT secret FROM keys WHERE purpose = 'identity' ORDER BY version DESC"
        return [hmac.new(key, digestmod="sha256") for (key,) in self._connection.execute(query)]


def _digest(keyed: hmac.HMAC, parts: tuple[str | None, ...]) -> str:
    # Copying is several times quicker than setting up the key again.
    keyed = keyed.copy()
    keyed.update(json.dumps(parts).encode())
    return keyed.digest()[:ID_BYTES].hex()
