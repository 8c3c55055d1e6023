"""Takes a batch into the library, inside the caller's transaction."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from afterword.history.corrections import Corrections
from afterword.memory import purge, rejected_text
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Message, State
from afterword.settings import Settings
from afterword.store.history import session_moves
from afterword.store.history.excerpts import FORGET_COMMITS
from afterword.store.history.metadata import cleaned
from afterword.store.projects.deletions import Deleted
from afterword.store.projects.table import PROJECT, leader_of
from afterword.store.purge import redaction
from afterword.store.purge.blocklist import SCREEN, SCREEN_FACT, facts_in, fingerprints_in
from afterword.store.revision_log import ERASING, LINK, MOVE, PURGE, SUGGEST, VAULT, Header
from afterword.store.sync.state import Parcel, Remote
from afterword.store.tables import Tables
from afterword.sync.batches import Batch
from afterword.text.value_matcher import Fingerprint, Screen


@dataclass
class Tally:
    received: int = 0
    has_purged: bool = False
    barred: list[Fingerprint] = field(default_factory=list)
    """The values that other devices have purged."""


class Applier:
    """`apply` raises one of MALFORMED, after which the transaction must be rolled back."""

    def __init__(self, tables: Tables, settings: Settings, tally: Tally) -> None:
        self._tables = tables
        self._remote = Remote(tables.connection)
        self._settings = settings
        self._tally = tally
        self._touches_history = False
        self._arrived: set[str] = set()

    def apply(self, batch: Batch) -> None:
        self._remote.adopt_keys(batch.keys)
        last_row = redaction.last_row(self._tables)
        with self._tables.memories.index.gathering():
            for parcel in batch.entries:
                self._take_entry(parcel)
        self._apply_verdicts()
        # The sender may have written them before it heard of a purge.
        barred = Screen(fingerprints=self._tables.screens.barred())
        self._tally.has_purged |= redaction.redact_entries(self._tables, barred, last_row)
        if any(each.header.action in (PURGE, "import") for each in batch.entries):
            self._deleted.lift_for_returned(self._tables)
        for message in batch.messages:
            self._take_message(message)
        if self._touches_history:
            session_moves.follow(self._tables)
            self._settle_history()

    @cached_property
    def _deleted(self) -> Deleted:
        """For use after the batch's entries have been taken."""
        return Deleted(self._tables)

    def _take_entry(self, parcel: Parcel) -> None:
        tables, header = self._tables, parcel.header
        is_known = tables.log.position(header.id) is not None
        if header.action == PURGE and not is_known:
            self._purge_what_only_we_have(header.subject)
        n = tables.log.receive(*parcel)
        if n is None:
            return
        self._tally.received += 1
        body: dict[str, Any] = json.loads(parcel.body[1]) if parcel.body else {}
        if header.action == VAULT:
            self._take_vault_entry(header, body)
        elif header.action == SCREEN:
            self._purge_values(fingerprints_in(body))
        elif header.action == SCREEN_FACT:
            facts_in(body)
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
            memory = tables.heads.as_written(parcel.body[1], body["home"], body["state"])
            if memory.id != header.subject or (
                (memory.state is State.PURGED) != (header.action in ERASING)
            ):
                raise ValueError(f"entry {header.id} does not agree with its memory")
            if is_known:
                tables.heads.rebuild(memory.id)  # It has replaced a salvage's stand-in.
            else:
                tables.heads.receive(n, memory, body["home"])
                self._arrived.add(memory.id)
        elif header.action == "reject":
            self._reject_candidate(header.subject)

    def _apply_verdicts(self) -> None:
        """An agent on one device may have stored what the person turned down on another."""
        self._tables.rejections.refresh()
        arrived, self._arrived = sorted(self._arrived), set()
        for memory in filter(None, map(self._tables.memories.get, arrived)):
            change = self._change(memory.project)
            for each in rejected_text.overtaken(change, memory):
                change.save(replace(each, state=State.FORGOTTEN), SUGGEST)

    def _reject_candidate(self, subject: str) -> None:
        """A candidate's text does not travel, but a copy of the sender's library has it."""
        memory = self._tables.memories.get(subject)
        if memory and memory.score is not None and memory.state is State.LIVE:
            self._change(memory.project).save(replace(memory, state=State.REJECTED), "reject")

    def _take_vault_entry(self, header: Header, body: dict[str, Any]) -> None:
        shape = {name: type(value) for name, value in body.items()}
        if body and shape != {"ref": str, "key_version": int, "token": str}:
            raise ValueError(f"entry {header.id} is not a vault entry")
        self._tables.log.erase_revisions(json.loads(header.parents))

    def _purge_values(self, fingerprints: list[Fingerprint]) -> None:
        if fingerprints:
            redaction.redact(self._tables, Screen(fingerprints=fingerprints))
            self._tally.barred += fingerprints
            self._tally.has_purged = True

    def _purge_what_only_we_have(self, subject: str) -> None:
        """The sender could not reach this device's history, or copies that it had not seen."""
        memory = self._tables.memories.get(subject)
        if memory is not None and memory.state is not State.PURGED:
            purge.purge(self._change(memory.project), memory)
            self._tally.has_purged = True

    def _delete_project(self, project: str, deletion: str) -> None:
        projects = self._tables.projects
        projects.receive(project, {})
        leader = leader_of(self._tables.connection, project)
        # A project that was linked to it meanwhile is not one that the person chose to delete.
        if not any(map(projects.name, projects.members(leader))):
            change = self._change(leader)
            stamp = replace(change.stamp, change=deletion)
            purge.purge_project(replace(change, stamp=stamp), leader)
        self._tables.checkouts.erase([project])
        self._tally.has_purged = True

    def _take_message(self, message: Message) -> None:
        tables = self._tables
        self._require_project(message.project)
        project = leader_of(tables.connection, message.project)
        sessions, members = tables.sessions, tables.projects.members(project)
        cleared = sessions.cleared_at(members, message.session)
        message = tables.screens.redact_message(replace(message, project=project))
        metadata = cleaned(message.metadata, str)
        message = replace(message, metadata=metadata)
        twin_id, twin = sessions.find_twin(message)
        is_barred = twin is State.PURGED or message.time.timestamp() <= cleared
        if is_barred and self._deleted.has_returned(message.id):
            cleared = sessions.cleared_alone_at(members, message.session)
            twin_id = sessions.twin_id(message)
        if known := next(iter(tables.messages.known([message.id])), twin_id):
            # The sender has read its log again.
            is_misread = message.state is State.SUPERSEDED
            updates = {known: metadata} if metadata else {}
            Corrections(updates, {known} if is_misread else set()).apply(self._change(project))
        elif message.time.timestamp() > cleared and message.state is not State.SUPERSEDED:
            self._tally.received += tables.messages.add(message)
            self._touches_history = True

    def _settle_history(self) -> None:
        messages, wanted = self._tables.messages, self._remote.message_states()
        self._remote.await_messages(wanted)
        purged: dict[str, list[str]] = {}
        for message_id, (state, _) in messages.known(wanted).items():
            if state in (State.PURGED, wanted[message_id]):
                continue
            if (state, wanted[message_id]) == (State.SUPERSEDED, State.LIVE):
                continue
            if wanted[message_id] is not State.PURGED:
                self._remote.set_message_state(message_id, wanted[message_id])
            elif message := messages.get(message_id):
                purged.setdefault(message.project, []).append(message_id)
        for project, ids in purged.items():
            purge.purge_messages(self._change(project), ids)
            self._tally.has_purged = True

    def _require_project(self, project: str) -> None:
        if self._tables.projects.name(project) is None:
            raise ValueError(f"it names the unknown project {project}")

    def _change(self, project: str | None) -> WriteTransaction:
        return purge.unattended(self._tables, project, self._settings)
