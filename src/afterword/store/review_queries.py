"""Finds the memories that are unreviewed, stale or in conflict, without reading every memory."""

import json
from dataclasses import dataclass

import apsw

from afterword.store.comparisons import STATE_PREFIX
from afterword.store.revision_log import IS_ERASED, SALVAGED
from afterword.store.session_state import SessionStateTable
from afterword.store.visibility import IN_SCOPE, IS_ACTIVE, Visibility

# Under this prefix it is cleared with the comparisons, whenever the log is rewritten.
_STATE = f"{STATE_PREFIX}anchors"


@dataclass(frozen=True)
class AnchorScan:
    """The revisions that may have anchors, among the revision log's rows up to `end`."""

    end: int
    revisions: list[int]


class ReviewQueries:
    """Anchors have no index, so the progress of a scan for them is stored."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._states = SessionStateTable(connection)

    def count_notes(self, visibility: Visibility) -> int:
        query = f"""SELECT count(*) FROM memories INDEXED BY memories_unconfirmed
                    WHERE trust != 'confirmed' AND trust = 'agent' AND +({IS_ACTIVE})"""
        return int(self._connection.execute(query, visibility.bindings).get)

    def stored_scan(self) -> AnchorScan:
        stored = self._states.get(_STATE)
        return AnchorScan(stored.get("end", 0), stored.get("revisions", []))

    def store_scan(self, scan: AnchorScan) -> None:
        self._states.put(_STATE, {"end": scan.end, "revisions": scan.revisions})

    def unscanned(self, scan: AnchorScan) -> int:
        return max((self._connection.execute("SELECT max(n) FROM log").get or 0) - scan.end, 0)

    def continue_scan(self, scan: AnchorScan, rows: int) -> AnchorScan:
        # A revision whose body was lost may get it back by sync, and is not scanned again.
        found = self._connection.execute(
            f"""SELECT n FROM log LEFT JOIN bodies USING (n) WHERE n > ?1 AND n <= ?1 + ?2
                AND (json_array_length(body, '$.anchors') OR action = '{SALVAGED}'
                     OR body IS NULL AND NOT ({IS_ERASED}))""",
            (scan.end, rows),
        )
        return AnchorScan(scan.end + rows, [*scan.revisions, *(n for (n,) in found)])

    def anchored(self, visibility: Visibility, scan: AnchorScan) -> list[int]:
        """Return the documents of the live memories whose head the scan has found."""
        rows = self._connection.execute(
            f"""SELECT doc FROM memories WHERE (id, head) IN (
                    SELECT subject, n FROM json_each(:found) CROSS JOIN log ON n = value)
                AND +({IS_ACTIVE})""",
            {**visibility.bindings, "found": json.dumps(scan.revisions)},
        )
        return [doc for (doc,) in rows]

    def under_other_memories(self, visibility: Visibility) -> list[int]:
        """Return the documents of the memories whose parent, unlike a topic, can be invalid."""
        rows = self._connection.execute(
            f"""SELECT doc FROM memories INDEXED BY memories_by_parent
                WHERE parent NOT NULL AND parent NOT GLOB 'topic:*' AND +({IN_SCOPE})""",
            visibility.bindings,
        )
        return [doc for (doc,) in rows]
