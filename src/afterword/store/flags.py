"""Flags that must outlast their subject, such as that a person removed an edge."""

import json

import apsw

from afterword.store.ids import IdentityHasher


class Flags:
    """A set of flags. Only keyed hashes are stored, so a purge has nothing to erase here."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def add(self, *parts: object) -> None:
        self._connection.execute("INSERT OR IGNORE INTO marks VALUES (?)", (self._key(parts),))

    def remove(self, *parts: object) -> None:
        self._connection.execute("DELETE FROM marks WHERE mark = ?", (self._key(parts),))

    def has(self, *parts: object) -> bool:
        query = "SELECT 1 FROM marks WHERE mark = ?"
        return bool(self._connection.execute(query, (self._key(parts),)).get)

    def _key(self, parts: tuple[object, ...]) -> str:
        return self._identity.digest("mark", json.dumps(parts))
