"""Concurrent edits of a memory on different devices: which one wins, and which ones conflict."""

import apsw

from afterword.records import Memory, State
from afterword.store.memory_codec import comparable_fields, from_body
from afterword.store.projects.table import leader_of
from afterword.store.revision_log import ERASING, RevisionLog

PRECEDENCE = f"action IN {ERASING} DESC, clock DESC, log.id DESC"
"""An ORDER BY clause that puts the current revision first, identically on every device."""


class Forks:
    """Read access to the `forks` table. `memory_writer` keeps it current."""

    def __init__(self, connection: apsw.Connection, log: RevisionLog) -> None:
        self._connection = connection
        self._log = log

    def memory_ids(self) -> set[str]:
        """Return the ids of the memories with conflicting changes from different devices."""
        return {memory_id for (memory_id,) in self._connection.execute("SELECT id FROM forks")}

    def other_heads(self, memory_id: str) -> list[Memory]:
        """Return the memory's conflicting heads: those that differ from the current revision."""
        heads = self._log.heads(memory_id)
        (_, current_body, _), *others = self._connection.execute(
            f"""SELECT id, body, body ->> 'home' FROM log JOIN bodies USING (n)
                WHERE subject = ? ORDER BY {PRECEDENCE}""",
            (memory_id,),
        )
        if (current := comparable_fields(current_body))["state"] == State.PURGED:
            return []
        return [
            from_body(revision, body, home and leader_of(self._connection, home))
            for revision, body, home in others
            if revision in heads and comparable_fields(body) != current
        ]
