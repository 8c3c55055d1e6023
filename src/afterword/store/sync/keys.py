"""The keys of the sync remote, and the keyrings there that this library's recovery code opens."""

from collections.abc import Iterable, Sequence

import apsw

_CURRENT, _FORMER = "sync", "former sync"


class RemoteKeys:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def current(self) -> list[bytes]:
        """The library writes under the first, and reads under all."""
        return self._of(_CURRENT)

    def former(self) -> list[bytes]:
        """Those of the remotes that it has left."""
        return self._of(_FORMER)

    def keep(self, keys: Sequence[bytes]) -> None:
        self._set(_CURRENT, keys)

    def move_to(self, keys: Sequence[bytes]) -> None:
        known = dict.fromkeys([*self.former(), *self.current()])
        self._set(_FORMER, [key for key in known if key not in keys])
        self.keep(keys)

    def own_keyrings(self) -> set[bytes]:
        """Their hashes, by which they are still known once the code has been rotated."""
        return {digest for (digest,) in self._connection.execute("SELECT * FROM remote_keyrings")}

    def set_own_keyrings(self, hashes: Iterable[bytes]) -> None:
        self._connection.execute("DELETE FROM remote_keyrings")
        query = "INSERT INTO remote_keyrings VALUES (?)"
        self._connection.executemany(query, [(each,) for each in hashes])

    def _of(self, purpose: str) -> list[bytes]:
        query = "SELECT secret FROM keys WHERE purpose = ? ORDER BY version"
        return [secret for (secret,) in self._connection.execute(query, (purpose,))]

    def _set(self, purpose: str, keys: Sequence[bytes]) -> None:
        self._connection.execute("DELETE FROM keys WHERE purpose = ?", (purpose,))
        rows = [(purpose, version, key) for version, key in enumerate(keys, 1)]
        self._connection.executemany("INSERT INTO keys VALUES (?, ?, ?)", rows)
