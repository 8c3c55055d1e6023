"""Collects a library's purges, without any of their text, so that a restore can replay them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from afterword.records import Memory, Message, State
from afterword.store.memory_codec import from_body
from afterword.store.projects.deletions import DeletedRecords
from afterword.store.projects.table import ProjectOutline
from afterword.store.purge.blocklist import PurgedFact
from afterword.store.revision_log import PURGE
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables
from afterword.text.value_matcher import Fingerprint


class Tombstone(NamedTuple):
    """A purged memory, with the (fingerprint, project) pairs that block its texts."""

    memory: Memory
    """With its original project, before any merge."""
    fingerprints: list[tuple[str, str]]


@dataclass(frozen=True)
class ErasedCounts:
    """The numbers of records that were erased."""

    memories: int
    messages: int


@dataclass(frozen=True)
class Purges:
    """Everything that a library has purged, pruned, deleted or blocked."""

    library: str
    tombstones: list[Tombstone]
    """In revision log order."""
    messages: list[Message]
    deletions: dict[str, int]
    """The logical clock of each project's latest deletion."""
    deleted: DeletedRecords
    projects: dict[str, ProjectOutline]
    fingerprints: list[tuple[str, str]]
    clearings: list[tuple[str, str, float]]
    uptimes: list[tuple[float, str, float]]
    pruned: list[str]
    """The ids of the messages that `history_days` has erased."""
    evidence: list[str]
    vault_entries: set[str]
    values: list[Fingerprint]
    allowed: set[str]
    """The digests of the values that were purged, and then unblocked."""
    facts: list[PurgedFact]

    def are_from(self, tables: Tables) -> bool:
        """Whether these purges are from the library of `tables`, at any point in its history."""
        return self.library == tables.identity.digest("library")

    def add_tombstones(self, tables: Tables) -> None:
        tables.tombstones.add(self.fingerprints)

    def add_purge_times(self, tables: Tables) -> None:
        """Copy the purge times of sessions and projects, so later messages are still captured."""
        tables.connection.executemany(
            """INSERT INTO clearings (project, session, time) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET time = ?3 WHERE time < ?3""",
            self.clearings,
        )
        tables.connection.executemany(
            "INSERT OR IGNORE INTO uptimes (time, machine, uptime) VALUES (?, ?, ?)", self.uptimes
        )


def read(tables: Tables) -> Purges:
    """Collect a library's purges."""
    states, execute = SyncState(tables.connection).message_states(), tables.connection.execute
    messages = (tables.messages.get(x) for x, state in states.items() if state is State.PURGED)
    erased = (x for (x,) in execute("SELECT id FROM messages WHERE state = 'purged'"))
    return Purges(
        tables.identity.digest("library"),
        list(_tombstones(tables)),
        list(filter(None, messages)),
        deletions(tables),
        DeletedRecords(tables),
        tables.projects.outlines(),
        list(execute("SELECT * FROM tombstones")),
        list(execute("SELECT project, session, time FROM clearings")),
        list(execute("SELECT * FROM uptimes")),
        [x for x in erased if states.get(x) is not State.PURGED],
        tables.evidence.erased_ids(),
        tables.vault.removed(),
        tables.blocklist.blocked(),
        tables.blocklist.unblocked(),
        tables.blocklist.facts(),
    )


def deletions(tables: Tables) -> dict[str, int]:
    """Return the logical clock of each project's latest deletion."""
    rows = tables.connection.execute(
        """SELECT subject, max(clock) FROM projects CROSS JOIN log ON subject = projects.id
           WHERE action = ? GROUP BY subject""",
        (PURGE,),
    )
    return dict(rows)


def count_unpurged(tables: Tables) -> tuple[int, int]:
    """Count the unpurged memories (without proposals and candidates) and messages."""
    memories, messages = tables.connection.execute(
        """SELECT (SELECT count(*) FROM memories WHERE state != 'purged' AND trust != 'pending'),
                  (SELECT count(*) FROM messages WHERE state != 'purged')"""
    ).get
    return memories, messages


def _tombstones(tables: Tables) -> Iterator[Tombstone]:
    rows = tables.connection.execute(
        """SELECT body FROM memories CROSS JOIN log ON subject = memories.id
           CROSS JOIN bodies USING (n) WHERE state = 'purged' AND action = ? ORDER BY n""",
        (PURGE,),
    )
    for (text,) in rows:
        body = json.loads(text)
        yield Tombstone(from_body("", text, body["home"]), body["barred"])
