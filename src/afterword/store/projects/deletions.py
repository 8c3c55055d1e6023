"""The records deleted with a project, which importing the project's export may restore.

Their ids stay purged. Each is restored under an id that every device derives from the old one.
"""

import hashlib
import json
from functools import cached_property

from afterword.store.revision_log import ERASING, PURGE
from afterword.store.tables import Tables


def successor_id(record_id: str) -> str:
    """Return the id under which a deleted record is restored."""
    return hashlib.sha256(f"returned {record_id}".encode()).hexdigest()[:32]


class DeletedRecords:
    """The ids deleted with a project, as of construction. Excludes records purged singly."""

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
        self._permanent_tombstones: set[tuple[str, str]] = set()
        if self._ids:
            self._read_tombstones(tables)

    def __contains__(self, record_id: str) -> bool:
        return record_id in self._ids

    def latest_id(self, record_id: str) -> str:
        """Follow successors to the first undeleted id. A project can be deleted more than once."""
        while record_id in self._ids:
            record_id = successor_id(record_id)
        return record_id

    def is_successor(self, record_id: str) -> bool:
        """Whether the id is the successor of a deleted record."""
        return record_id in self._old_ids

    def remove_tombstones(self, tables: Tables, restored_id: str) -> None:
        """Remove the tombstones of a restored memory, except those that another purge added."""
        while old := self._old_ids.get(restored_id):
            tables.connection.executemany(
                "DELETE FROM tombstones WHERE fingerprint = ? AND project = ?",
                list(self._tombstones.get(old, set()) - self._permanent_tombstones),
            )
            restored_id = old

    def remove_restored_tombstones(self, tables: Tables) -> None:
        """Remove the tombstones of every deleted memory that has been restored."""
        for each in map(successor_id, self._tombstones):
            if tables.memories.get(each):
                self.remove_tombstones(tables, each)

    @cached_property
    def _old_ids(self) -> dict[str, str]:
        return {successor_id(each): each for each in self._ids}

    def _read_tombstones(self, tables: Tables) -> None:
        rows = tables.connection.execute(
            f"""SELECT subject, body -> 'barred' FROM memories
                CROSS JOIN log ON subject = memories.id CROSS JOIN bodies USING (n)
                WHERE state = 'purged' AND action IN {ERASING}"""
        )
        for subject, tombstones_json in list(rows):
            is_deleted = subject in self._ids
            tombstones = (
                self._tombstones.setdefault(subject, set())
                if is_deleted
                else self._permanent_tombstones
            )
            for fingerprint, scope in json.loads(tombstones_json or "[]"):
                tombstones |= {(fingerprint, scope), (fingerprint, tables.projects.leader(scope))}
