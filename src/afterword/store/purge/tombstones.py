"""Tombstones: keyed hashes of purged memories' texts, which stop those from being stored again."""

from collections.abc import Iterable

import apsw

from afterword.store.ids import IdentityHasher
from afterword.store.projects.table import leader_of
from afterword.text.similarity import canonical


class Tombstones:
    """The `tombstones` table."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def blocks(self, text: str, project: str | None) -> bool:
        """Whether a tombstone blocks `text` in the project or in all projects."""
        query = "SELECT 1 FROM tombstones WHERE fingerprint = ? AND project IN (?, '')"
        return any(
            self._connection.execute(query, (fingerprint, project or "")).get
            for fingerprint in self._identity.digests("text", canonical(text))
        )

    def fingerprints_of(self, text: str) -> list[str]:
        """Return the fingerprints that recognize a purged text: exact, and of normalized text."""
        from afterword.text.normalized_text import text_keys

        exact = self._identity.digest("text", canonical(text))
        return [exact, *(self._identity.digest(*key) for key in text_keys(text))]

    def add(self, tombstones: Iterable[tuple[str, str]]) -> None:
        """Store tombstones, as (fingerprint, project), which stop imports from restoring a text."""
        for fingerprint, project in tombstones:
            self._connection.execute(
                "INSERT OR IGNORE INTO tombstones (fingerprint, project) VALUES (?1, ?2), (?1, ?3)",
                (fingerprint, project, leader_of(self._connection, project)),
            )
