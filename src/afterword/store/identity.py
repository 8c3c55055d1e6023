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
        return hmac.digest(self._key, json.dumps(parts).encode(), "sha256")[:ID_BYTES].hex()

    @cached_property
    def _key(self) -> bytes:
        key: bytes = self._connection.execute(
            "SELECT secret FROM keys WHERE purpose = 'identity' AND version = 1"
        ).get
        return key
