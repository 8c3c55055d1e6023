"""Random ids, and the keyed hashes that are stored instead of paths, URLs and texts."""

import hmac
import json
import os
from functools import cached_property

import apsw

ID_BYTES = 16


def new_id() -> str:
    return os.urandom(ID_BYTES).hex()


class IdentityHasher:
    """Computes HMACs under the library's identity keys."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def digest(self, *parts: str | None) -> str:
        """Return the keyed hash of `parts`, in the form of an id. Unguessable without the key."""
        return _digest(self._hmacs[0], parts)

    def digests(self, *parts: str | None) -> list[str]:
        """Return this library's hash of `parts`, then that of each library that it syncs with."""
        return [_digest(each, parts) for each in self._hmacs]

    @cached_property
    def _hmacs(self) -> list[hmac.HMAC]:
        # Other libraries' keys have versions below zero.
        query = "SELECT secret FROM keys WHERE purpose = 'identity' ORDER BY version DESC"
        return [hmac.new(key, digestmod="sha256") for (key,) in self._connection.execute(query)]


def _digest(keyed: hmac.HMAC, parts: tuple[str | None, ...]) -> str:
    # Copying is several times quicker than setting up the key again.
    keyed = keyed.copy()
    keyed.update(json.dumps(parts).encode())
    return keyed.digest()[:ID_BYTES].hex()
