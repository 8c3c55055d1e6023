"""Which of the remote's batches have been applied, and so which entries the remote has.

A batch is applied only after those that it builds on. What is recorded here is therefore what a new
device could read from the remote, and everything else is still to be sent.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import apsw

from afterword.store.revision_log import ChainPosition
from afterword.store.sync.devices import DeviceReports


class BatchSlot(NamedTuple):
    """A batch's address on the remote. A folder can have several with one device and number."""

    device: str
    number: int
    name: str = ""


class AppliedBatch(NamedTuple):
    """The identity of a batch that has been applied."""

    stamp: str
    """Changes when the file does. Empty if the transport cannot tell."""
    hash: bytes


class RemoteBatches:
    """Tracks the batches, entries and messages that the remote is known to have."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def applied(self) -> dict[BatchSlot, AppliedBatch]:
        rows = self._connection.execute("SELECT * FROM remote_batches")
        return {BatchSlot(*slot): AppliedBatch(stamp, digest) for *slot, stamp, digest in rows}

    def record_applied(self, slot: BatchSlot, applied: AppliedBatch) -> None:
        query = """INSERT OR REPLACE INTO remote_batches (device, number, name, stamp, hash)
                   VALUES (?, ?, ?, ?, ?)"""
        self._connection.execute(query, (*slot, *applied))

    def record_contents(self, entries: Sequence[str], messages: Iterable[str]) -> None:
        """Record that the remote has these revision log entries and messages."""
        self._connection.execute(
            """INSERT INTO remote_entries (device, seq)
               SELECT device, max(seq) FROM json_each(?) CROSS JOIN log
               WHERE log.id = value GROUP BY device
               ON CONFLICT DO UPDATE SET seq = max(seq, excluded.seq)""",
            (json.dumps(entries),),
        )
        self._connection.executemany(
            "INSERT OR IGNORE INTO remote_messages VALUES (?)", [(each,) for each in messages]
        )

    def has_entry(self, position: ChainPosition | None) -> bool:
        """Whether the remote has the entry at this position."""
        query = "SELECT ?2 <= coalesce((SELECT seq FROM remote_entries WHERE device = ?1), 0)"
        return position is not None and bool(self._connection.execute(query, position).get)

    def last_entries(self) -> list[str]:
        """Return the id of the last entry that the remote has of each revision log branch."""
        rows = self._connection.execute(
            "SELECT id FROM remote_entries JOIN log USING (device, seq)"
        )
        return [entry_id for (entry_id,) in rows]

    def replaced(self, *, announced: bool) -> dict[str, int]:
        """Return, by device, the number up to which its batches are no longer needed.

        With `announced`, a batch has declared that their contents were sent again. Without it, this
        library has yet to send them again.
        """
        query = "SELECT device, number FROM remote_replaced WHERE is_announced = ?"
        return dict(self._connection.execute(query, (announced,)))

    def record_replaced(self, numbers: Mapping[str, int], *, announced: bool) -> None:
        self._connection.executemany(
            """INSERT INTO remote_replaced (device, is_announced, number) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET number = max(number, ?3)""",
            [(device, announced, number) for device, number in numbers.items()],
        )

    def finish_replacing(self) -> None:
        self._connection.execute("DELETE FROM remote_replaced WHERE NOT is_announced")

    def forget(self) -> None:
        """Reset the tracking, so the next sync reads the whole remote and sends what it lacks."""
        reports = DeviceReports(self._connection)
        reports.remove(reports.all())
        self._connection.execute(
            """DELETE FROM remote_batches; DELETE FROM remote_entries; DELETE FROM remote_messages;
               DELETE FROM remote_replaced WHERE is_announced"""
        )
