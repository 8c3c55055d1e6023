"""Replays the purges of a library in the backup that is being restored over it."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from afterword.memory import purge
from afterword.memory.write_transaction import WriteTransaction, system_transaction
from afterword.records import Author, Gap, RawEvidence, State, Trust
from afterword.settings import Settings
from afterword.store.projects.table import leader_of
from afterword.store.purge import redaction
from afterword.store.purge.collect_for_restore import (
    ErasedCounts,
    Purges,
    count_unpurged,
    deletions,
)
from afterword.store.revision_log import PRUNE, PURGE, ChangeStamp
from afterword.store.tables import Tables
from afterword.text.value_matcher import ValueMatcher


def replay(tables: Tables, purges: Purges) -> ErasedCounts:
    """Replay `purges`, and return how much that erased.

    They are logged as entries of this device, so that sync passes on a purge that was never sent. A
    record from after the backup gets its tombstone too, or a harvest or a sync would bring it back.
    Of another library's purges, only those of records that are here apply.
    """
    before, changes = count_unpurged(tables), tables.connection.total_changes()
    _Replay(tables, purges, purges.are_from(tables)).run()
    if tables.connection.total_changes() != changes:
        tables.outbox.erase_texts()
        tables.passages.erase_purged()
    return ErasedCounts(
        *(old - new for old, new in zip(before, count_unpurged(tables), strict=True))
    )


@dataclass
class _Replay:
    tables: Tables
    purges: Purges
    is_same_library: bool
    emptied: set[str] = field(default_factory=set)
    """The projects that were purged as a whole."""
    deletion: ChangeStamp = field(default_factory=lambda: ChangeStamp(Author.PERSON))
    """A deleted project and its records share a change id, by which its export can restore them."""

    def run(self) -> None:
        self._delete_projects()
        self._purge_messages()
        if self.is_same_library:
            self._purge_sessions_and_projects()
        self._purge_memories()
        if self.is_same_library:
            self.purges.add_tombstones(self.tables)
            self._prune()
        self._purge_values()

    def _prune(self) -> None:
        by_project: dict[str, list[str]] = {}
        for message in filter(None, map(self.tables.messages.get, self.purges.pruned)):
            if message.state is not State.PURGED:
                by_project.setdefault(message.project, []).append(message.id)
        for project, ids in by_project.items():
            purge.purge_messages(self._transaction(project), ids, PRUNE)
        self.tables.evidence.erase_ids(self.purges.evidence)

    def _purge_values(self) -> None:
        tables, blocklist, stamp = self.tables, self.tables.blocklist, ChangeStamp(Author.PERSON)
        tables.vault.remove_subjects(self.purges.vault_entries, stamp)
        blocklist.unblock(self.purges.allowed, stamp)
        if new := blocklist.block(self.purges.values, stamp):
            redaction.redact(tables, ValueMatcher(fingerprints=new))
        known = set(blocklist.facts())
        blocklist.block_facts([x for x in self.purges.facts if x not in known], stamp)

    def _delete_projects(self) -> None:
        projects, done = self.tables.projects, deletions(self.tables)
        for project, clock in self.purges.deletions.items():
            is_here = projects.name(project) is not None
            if clock > done.get(project, 0) and (is_here or self.is_same_library):
                # With its original clock, so that what the project gained since is spared.
                self.tables.revision_log.append(
                    project, PURGE, {}, replace(self.deletion, clock=clock)
                )
                projects.receive(project, {})
                self.tables.project_settings.erase(project, "task")
                if not is_here:
                    projects.recreate(project, self.purges.projects[project]._replace(name=""))

    def _purge_sessions_and_projects(self) -> None:
        """Erase what a session's or a project's purge covers besides the records that it names."""
        tables, cutoffs = self.tables, self.tables.purge_cutoffs
        for project, _, _ in self.purges.clearings:
            if project in self.purges.projects:
                self._leader(project)
        raw = [x for x in tables.evidence.raw() if not cutoffs.are_raw_copies_blocked([x.session])]
        before = self._purged_until()
        self.purges.add_purge_times(tables)
        for (project, session), time in self._purged_until().items():
            if time <= before[project, session]:
                continue
            ids = tables.messages.ids(
                project, session=session, before=datetime.fromtimestamp(time, UTC)
            )
            purge.purge_messages(self._transaction(project), ids)
            if session is None:
                purge.erase_project_data(tables, project)
                self.emptied.add(project)
            else:
                purge.erase_session_data(tables, project, session)
        for piece in raw:
            if cutoffs.are_raw_copies_blocked([piece.session]):
                tables.evidence.erase(piece.project, [piece.session], kinds=["raw"])

    def _purged_until(self) -> dict[tuple[str, str | None], float]:
        """Map each session, and each project under None, to the time up to which it is purged.

        That is the earliest such time among the project's members.
        """
        tables = self.tables
        evidence: list[RawEvidence | Gap] = [*tables.evidence.raw(), *tables.evidence.gaps()]
        found = {}
        for project in tables.projects.ids():
            members = tables.projects.members(project)
            names = {None, *tables.sessions.numbers(project).values()}
            names |= tables.usage.sessions(members)
            names |= {x.session for x in evidence if x.project == project}
            for name in names:
                found[project, name] = min(tables.purge_cutoffs.latest([x], name) for x in members)
        return found

    def _purge_messages(self) -> None:
        messages = self.tables.messages
        groups: dict[tuple[bool, str], list[str]] = {}
        for tombstone in self.purges.messages:
            message = messages.get(tombstone.id)
            if message is None and self.is_same_library:
                project = self._leader(tombstone.project)
                messages.add(message := replace(tombstone, project=project, state=State.LIVE))
            if message and message.state is not State.PURGED:
                key = message.id in self.purges.deleted, message.project
                groups.setdefault(key, []).append(message.id)
        for (is_deleted, project), ids in sorted(groups.items()):
            purge.purge_messages(self._transaction(project, is_deleted=is_deleted), ids)

    def _purge_memories(self) -> None:
        tables, default_stamp = self.tables, ChangeStamp(Author.PERSON)
        for tombstone, fingerprints in self.purges.tombstones:
            is_deleted = tombstone.id in self.purges.deleted
            stamp = self.deletion if is_deleted else default_stamp
            memory = tables.memories.get(tombstone.id)
            if memory is None:
                if self.is_same_library:
                    relocated = replace(
                        tombstone, project=tombstone.project and self._leader(tombstone.project)
                    )
                    tables.memory_writer.put(relocated, PURGE, stamp, barred=fingerprints)
            elif memory.state is State.PURGED:
                continue
            elif memory.project in self.emptied or tombstone.trust is Trust.PENDING:
                # All that was purged with it has its own tombstone, and nothing else depends on it.
                tables.memory_writer.purge(memory, stamp)
                tables.usage.erase_records([memory.id])
            elif is_deleted:
                purge.purge_memory(self._transaction(memory.project, is_deleted=True), memory)
            else:
                purge.purge(self._transaction(memory.project), memory)

    def _leader(self, project: str) -> str:
        """Return the project's leader.

        A project from after the backup is recreated, so that its session logs are attributed to it.
        """
        if self.tables.projects.name(project) is None:
            self.tables.projects.recreate(project, self.purges.projects[project])
        return leader_of(self.tables.connection, project)

    def _transaction(self, project: str | None, *, is_deleted: bool = False) -> WriteTransaction:
        txn = system_transaction(self.tables, project, Settings())
        return replace(txn, stamp=self.deletion) if is_deleted else txn
