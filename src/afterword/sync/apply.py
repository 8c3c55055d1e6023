"""Applies a received batch to the library, inside the caller's transaction."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from afterword.history.corrections import Corrections
from afterword.memory import purge, rejected_text
from afterword.memory.write_transaction import WriteTransaction, system_transaction
from afterword.records import Message, State
from afterword.settings import Settings
from afterword.store.batched_write import BatchedWrite
from afterword.store.history import session_moves
from afterword.store.history.excerpts import FORGET_COMMITS
from afterword.store.history.metadata import clean_metadata
from afterword.store.projects.deletions import DeletedRecords
from afterword.store.projects.table import PROJECT, leader_of
from afterword.store.purge import redaction
from afterword.store.purge.blocklist import (
    BLOCK_FACTS,
    BLOCK_VALUES,
    parse_facts,
    parse_fingerprints,
)
from afterword.store.revision_log import ERASING, LINK, MOVE, PURGE, SUGGEST, VAULT, EntryHeader
from afterword.store.sync.state import SyncEntry, SyncState
from afterword.store.tables import Tables
from afterword.sync.batches import SyncBatch
from afterword.text.value_matcher import Fingerprint, ValueMatcher


@dataclass
class ApplyStats:
    """What the batches that were applied during one sync have changed."""

    received: int = 0
    has_purged: bool = False
    purged_values: list[Fingerprint] = field(default_factory=list)
    """Fingerprints of the values that other devices have purged."""
    has_replayed_states: bool = False
    """Whether this sync has given the messages their states, and recorded those of absent ones."""


class Applier:
    """Applies a batch's keys, revision log entries and messages to the library."""

    def __init__(self, tables: Tables, settings: Settings, stats: ApplyStats) -> None:
        self._tables = tables
        self._remote = SyncState(tables.connection)
        self._settings = settings
        self._stats = stats
        self._touches_history = False
        self._received_ids: set[str] = set()
        self._completed_rows: list[int] = []
        """The rows of known entries whose bodies this batch has brought."""

    def apply(self, batch: SyncBatch) -> None:
        """Apply the batch. On an error in MALFORMED, the caller must roll the transaction back."""
        self._remote.adopt_keys(batch.keys)
        last_row = self._tables.revision_log.last_row()
        with self._tables.memories.index.batch():
            for parcel in batch.entries:
                self._apply_entry(parcel)
        if self._completed_rows:
            self._tables.rejections.rebuild()
            last_row = min(self._completed_rows) - 1
        self._apply_verdicts()
        # The sender may have written them before it received a purge.
        matcher = ValueMatcher(fingerprints=self._tables.blocklist.blocked())
        self._stats.has_purged |= redaction.redact_entries(self._tables, matcher, last_row)
        if any(each.header.action in (PURGE, "import") for each in batch.entries):
            self._deleted.remove_restored_tombstones(self._tables)
        for message in batch.messages:
            before = self._stats.received
            stored_id = self._apply_message(message)
            is_tied = batch.distilled.get(message.id)
            if is_tied is not None and self._tables.distilled.advance_to(
                stored_id, is_tied=is_tied
            ):
                self._stats.received = before + 1
        if self._touches_history:
            session_moves.replay_moves(self._tables)
            # It reads the whole log. A live message that is added later takes its recorded state.
            are_live = all(message.state is State.LIVE for message in batch.messages)
            if batch.entries or not (are_live and self._stats.has_replayed_states):
                self._apply_message_states()
                self._stats.has_replayed_states = True

    @cached_property
    def _deleted(self) -> DeletedRecords:
        """The record of deleted projects. Use it only after the batch's entries are applied."""
        return DeletedRecords(self._tables)

    def _apply_entry(self, parcel: SyncEntry) -> None:
        tables, header = self._tables, parcel.header
        is_known = tables.revision_log.position(header.id) is not None
        if header.action == PURGE and not is_known:
            self._purge_local_copies(header.subject)
        n = tables.revision_log.receive(*parcel)
        if n is None:
            return
        self._stats.received += 1
        body: dict[str, Any] = json.loads(parcel.body[1]) if parcel.body else {}
        if header.action == VAULT:
            self._apply_vault_entry(header, body)
        elif header.action == BLOCK_VALUES:
            self._purge_values(parse_fingerprints(body))
        elif header.action == BLOCK_FACTS:
            parse_facts(body)
        elif header.action == FORGET_COMMITS:
            if not isinstance(body.get("until", 0.0), float):
                raise ValueError(f"entry {header.id} has no time")
        elif header.action == PROJECT:
            tables.projects.receive(header.subject, body.get("aliases", {}))
        elif header.action == LINK:
            self._require_project(body["into"] or header.subject)
            tables.projects.follow_links()
        elif header.action == MOVE and "sessions" in body:
            self._require_project(body["from"])
            self._touches_history = True
        elif "messages" in body:
            State(body["state"])
            self._touches_history = True
        elif header.action == PURGE and not body:
            self._delete_project(header.subject, header.change)
        elif parcel.body:
            memory = tables.memory_writer.as_written(parcel.body[1], body["home"], body["state"])
            if memory.id != header.subject or (
                (memory.state is State.PURGED) != (header.action in ERASING)
            ):
                raise ValueError(f"entry {header.id} does not agree with its memory")
            if is_known:
                # It has replaced a salvage's placeholder, or a verdict that came without its text.
                tables.memory_writer.rebuild(memory.id)
                self._completed_rows.append(n)
                tables.invalidate_caches()
            else:
                tables.memory_writer.receive(n, memory, body["home"])
                self._received_ids.add(memory.id)
        elif header.action == "reject":
            self._reject_candidate(header.subject)

    def _apply_verdicts(self) -> None:
        """Forget what an agent stored on one device if the person rejected it on another."""
        self._tables.rejections.refresh()
        arrived, self._received_ids = sorted(self._received_ids), set()
        for memory in filter(None, map(self._tables.memories.get, arrived)):
            txn = self._transaction(memory.project)
            for each in rejected_text.blocked_after_sync(txn, memory):
                txn.save(replace(each, state=State.FORGOTTEN), SUGGEST)

    def _reject_candidate(self, subject: str) -> None:
        """Reject the candidate, if this library has it.

        A candidate's text is not synced, but a copy of the sender's library contains it.
        """
        memory = self._tables.memories.get(subject)
        if memory and memory.score is not None and memory.state is State.LIVE:
            self._transaction(memory.project).save(replace(memory, state=State.REJECTED), "reject")

    def _apply_vault_entry(self, header: EntryHeader, body: dict[str, Any]) -> None:
        shape = {name: type(value) for name, value in body.items()}
        if body and shape != {"ref": str, "key_version": int, "token": str}:
            raise ValueError(f"entry {header.id} is not a vault entry")
        self._tables.revision_log.erase_revisions(json.loads(header.parents))

    def _purge_values(self, fingerprints: list[Fingerprint]) -> None:
        if fingerprints:
            redaction.redact(self._tables, ValueMatcher(fingerprints=fingerprints))
            self._stats.purged_values += fingerprints
            self._stats.has_purged = True

    def _purge_local_copies(self, subject: str) -> None:
        """Repeat a purge here: the sender could not reach our history, or copies new to it."""
        memory = self._tables.memories.get(subject)
        if memory is not None and memory.state is not State.PURGED:
            purge.purge(self._transaction(memory.project), memory)
            self._stats.has_purged = True

    def _delete_project(self, project: str, deletion: str) -> None:
        projects = self._tables.projects
        projects.receive(project, {})
        leader = leader_of(self._tables.connection, project)
        # A project that was linked to it meanwhile is not one that the person chose to delete.
        if not any(map(projects.name, projects.members(leader))):
            txn = self._transaction(leader)
            stamp = replace(txn.stamp, change=deletion)
            purge.purge_project(BatchedWrite.within(replace(txn, stamp=stamp)), leader)
        self._tables.checkouts.erase([project])
        self._stats.has_purged = True

    def _apply_message(self, message: Message) -> str:
        """Add or correct the message, and return its id in this library."""
        tables = self._tables
        self._require_project(message.project)
        project = leader_of(tables.connection, message.project)
        sessions, members = tables.sessions, tables.projects.members(project)
        cleared = tables.purge_cutoffs.latest(members, message.session)
        message = tables.blocklist.redact_message(replace(message, project=project))
        metadata = clean_metadata(message.metadata, str)
        message = replace(message, metadata=metadata)
        twin_id, twin = sessions.find_duplicate(message)
        is_purged = twin is State.PURGED or message.time.timestamp() <= cleared
        if is_purged and self._deleted.is_successor(message.id):
            cleared = tables.purge_cutoffs.of_session_alone(members, message.session)
            twin_id = sessions.duplicate_id(message)
        if known := next(iter(tables.messages.known([message.id])), twin_id):
            # The sender has read its session log again.
            is_misread = message.state is State.SUPERSEDED
            updates = {known: metadata} if metadata else {}
            Corrections(updates, {known} if is_misread else set()).apply(self._transaction(project))
        elif message.time.timestamp() > cleared and message.state is not State.SUPERSEDED:
            self._stats.received += tables.messages.add(message)
            self._touches_history = True
        return known or message.id

    def _apply_message_states(self) -> None:
        """Give each message the state that the revision log records for it."""
        messages, target_states = self._tables.messages, self._remote.message_states()
        self._remote.await_messages(target_states)
        purged: dict[str, list[str]] = {}
        for message_id, (state, _) in messages.known(target_states).items():
            if state in (State.PURGED, target_states[message_id]):
                continue
            if (state, target_states[message_id]) == (State.SUPERSEDED, State.LIVE):
                continue
            if target_states[message_id] is not State.PURGED:
                self._remote.set_message_state(message_id, target_states[message_id])
            elif message := messages.get(message_id):
                purged.setdefault(message.project, []).append(message_id)
        for project, ids in purged.items():
            purge.purge_messages(self._transaction(project), ids)
            self._stats.has_purged = True

    def _require_project(self, project: str) -> None:
        if self._tables.projects.name(project) is None:
            raise ValueError(f"it names the unknown project {project}")

    def _transaction(self, project: str | None) -> WriteTransaction:
        return system_transaction(self._tables, project, self._settings)
