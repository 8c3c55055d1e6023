"""The ids under which memories are published, and their paths in a portable repository."""

import json
from collections.abc import Sequence

import apsw

MEMORIES, MEMORY_PREFIX = "memories", "memory-"
"""A portable repository has a memory's revisions in `memories/memory-ID`."""
PUBLISHED_PREFIX = f"{MEMORIES}/{MEMORY_PREFIX}"


class PublishingIds:
    """Maps between a memory's id and its publishing id."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def of(self, memory_id: str) -> str:
        """Return the id that a memory is published under: that of its first revision.

        All of a person's devices share it, and no import copies it.
        """
        query = "SELECT min(id) FROM log WHERE subject = ? AND parents = '[]'"
        return str(self._connection.execute(query, (memory_id,)).get)

    def count_known(self, publishing_ids: Sequence[str]) -> int:
        """Count those that belong to a memory of this library."""
        query = "SELECT count(*) FROM json_each(?) CROSS JOIN log ON log.id = value"
        return int(self._connection.execute(query, (json.dumps(publishing_ids),)).get)

    def memory_of(self, publishing_id: str) -> str | None:
        """Return the id of the memory with this publishing id, if it is in this library."""
        query = "SELECT subject FROM log WHERE id = ?"
        memory_id: str | None = self._connection.execute(query, (publishing_id,)).get
        return memory_id
