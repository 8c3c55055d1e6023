"""Facts that must outlast what they are about, such as that a person removed an edge."""

import json

import apsw

from afterword.store.identity import Identity


class Marks:
    """Only a keyed hash is kept. They share a table with the files that were read."""

    def __init__(self, connection: apsw.Connection, identity: Identity) -> None:
        self._connection = connection
        self._identity = identity

    def add(self, *parts: object) -> None:
        query = "INSERT OR IGNORE INTO files_read VALUES (?, '')"
        self._connection.execute(query, (self._key(parts),))

    def has(self, *parts: object) -> bool:
        query = "SELECT 1 FROM files_read WHERE file = ?"
        return bool(self._connection.execute(query, (self._key(parts),)).get)

    def _key(self, parts: tuple[object, ...]) -> str:
        return self._identity.digest("file", json.dumps(parts))
