"""The records that went with a project's deletion, which the project's export may bring back.

Their ids stay purged. Each returns under an id that every device derives from the old one.
"""

import hashlib
import json
from functools import cached_property

from afterword.store.revision_log import ERASING, PURGE
from afterword.store.tables import Tables


def successor(record_id: str) -> str:
    return hashlib.sha256(f"returned {record_id}".encode()).hexdigest()[:32]


class Deleted:
    """As of when it was made. A record that was purged by itself is not among them."""

    def __init__(self, tables: Tables) -> None:
        self._ids: set[str] = set()
        rows = tables.connection.execute(
            f"""SELECT subject, body -> 'messages' FROM log CROSS JOIN bodies USING (n)
                WHERE +action = '{PURGE}' AND body != '{{}}' AND change IN (
                    SELECT change FROM projects CROSS JOIN log ON subject = projects.id
                    WHERE action = '{PURGE}')"""
        )
        for subject, messages in rows:
            self._ids.update(json.loads(messages) if messages else [subject])
        self._tombstones: dict[str, set[tuple[str, str]]] = {}
        self._lasting: set[tuple[str, str]] = set()
        if self._ids:
            self._read_tombstones(tables)

    def __contains__(self, record_id: str) -> bool:
        return record_id in self._ids

    def latest_id(self, record_id: str) -> str:
        """The id itself, unless it was deleted. A project can be deleted more than once."""
        while record_id in self._ids:
            record_id = successor(record_id)
        return record_id

    def has_returned(self, record_id: str) -> bool:
        return record_id in self._successors

    def lift_tombstones(self, tables: Tables, returned: str) -> None:
        """Allow the texts of a memory that returns, but for any that another purge bars."""
        while old := self._successors.get(returned):
            tables.connection.executemany(
                "DELETE FROM tombstones WHERE fingerprint = ? AND project = ?",
                list(self._tombstones.get(old, set()) - self._lasting),
            )
            returned = old

    def lift_for_returned(self, tables: Tables) -> None:
        for each in map(successor, self._tombstones):
            if tables.memories.get(each):
                self.lift_tombstones(tables, each)

    @cached_property
    def _successors(self) -> dict[str, str]:
        return {successor(each): each for each in self._ids}

    def _read_tombstones(self, tables: Tables) -> None:
        rows = tables.connection.execute(
            f"""SELECT subject, body -> 'barred' FROM memories
                CROSS JOIN log ON subject = memories.id CROSS JOIN bodies USING (n)
                WHERE state = 'purged' AND action IN {ERASING}"""
        )
        for subject, barred in list(rows):
            is_deleted = subject in self._ids
            found = self._tombstones.setdefault(subject, set()) if is_deleted else self._lasting
            for mark, scope in json.loads(barred or "[]"):
                found |= {(mark, scope), (mark, tables.projects.leader(scope))}
