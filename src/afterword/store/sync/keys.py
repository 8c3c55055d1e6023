"""The keys of the sync remote, and the keyrings there that this library's recovery code opens."""

from collections.abc import Iterable, Sequence

import apsw

_CURRENT, _FORMER = "sync", "former sync"


class RemoteKeys:
    """Stores the current and former sync keys, and the hashes of this library's keyrings."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def current(self) -> list[bytes]:
        """Return the current remote's keys. The first encrypts, and all of them decrypt."""
        return self._get(_CURRENT)

    def former(self) -> list[bytes]:
        """Return the keys of former remotes."""
        return self._get(_FORMER)

    def set_current(self, keys: Sequence[bytes]) -> None:
        self._set(_CURRENT, keys)

    def move_to(self, keys: Sequence[bytes]) -> None:
        """Switch to another remote's keys, keeping the previous ones as former keys."""
        known = dict.fromkeys([*self.former(), *self.current()])
        self._set(_FORMER, [key for key in known if key not in keys])
        self.set_current(keys)

    def own_keyrings(self) -> set[bytes]:
        """Return the hashes of this library's keyrings, which identify them after a rotation."""
        return {digest for (digest,) in self._connection.execute("SELECT * FROM remote_keyrings")}

    def set_own_keyrings(self, hashes: Iterable[bytes]) -> None:
        self._connection.execute("DELETE FROM remote_keyrings")
        query = "INSERT INTO remote_keyrings VALUES (?)"
        self._connection.executemany(query, [(each,) for each in hashes])

    def _get(self, purpose: str) -> list[bytes]:
        query = "SELECT secret FROM keys WHERE purpose = ? ORDER BY version"
        return [secret for (secret,) in self._connection.execute(query, (purpose,))]

    def _set(self, purpose: str, keys: Sequence[bytes]) -> None:
        self._connection.execute("DELETE FROM keys WHERE purpose = ?", (purpose,))
        rows = [(purpose, version, key) for version, key in enumerate(keys, 1)]
        self._connection.executemany(
            "INSERT INTO keys (purpose, version, secret) VALUES (?, ?, ?)", rows
        )
