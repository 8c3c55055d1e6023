"""Writes rows of the native format to the library, under the write rules."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from afterword.errors import InvalidInput, Refused
from afterword.history.raw_evidence import require_outside_worktree
from afterword.history.recorder import truncation_gap
from afterword.importers import reimport
from afterword.importers.links import Linker, PendingLinks
from afterword.importers.native import edges_and_settings, exclusions, fields, revisions
from afterword.importers.native.fields import Row
from afterword.importers.report import ImportReport
from afterword.locations import Locations
from afterword.memory import rejected_text
from afterword.memory.permissions import NeedsApproval, affects_every_session
from afterword.memory.topics import TOPICS
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, Message, MessageMetadata, Proposal, Record, State, Trust
from afterword.store.history.messages import truncate_message
from afterword.store.history.metadata import clean_metadata, metadata_from_dict
from afterword.store.projects.deletions import DeletedRecords
from afterword.store.tables import Tables
from afterword.text.display import replace_invalid_characters
from afterword.text.secrets import REDACTED, redact
from afterword.text.timestamps import parse_time

_ROLES = {"user": "user", "human": "user", "assistant": "assistant"}
_EXTRAS = {"edge": "edges", "setting": "settings", exclusions.KEY: "exclusions from harvests"}
_MACHINE_ROLES = ("system", "developer", "tool", "function")
_OVER_BUDGET = "it was stored, but exceeds pinned_bytes; `afterword pin` shows what to trim"
_NEEDS_REVIEW = "it waits for review, since a model wrote it and it would steer every session"


@dataclass
class ImportWriter:
    """The writer for one import. Its transactions form one change, which `undo` reverts."""

    report: ImportReport
    locations: Locations
    is_native: bool = False
    """Whether the rows may be an Afterword export, which can restore a deleted project."""
    budget_exempt_positions: set[str] = field(default_factory=set)
    """The source positions of the pins and rules that may exceed `pinned_bytes`."""
    matcher: reimport.ReimportMatcher = field(default_factory=reimport.ReimportMatcher)
    _linker: Linker = field(default_factory=Linker)
    _deferred_settings: list[tuple[str, str, edges_and_settings.Timeline]] = field(
        default_factory=list
    )
    _written_messages: dict[str, Message] = field(default_factory=dict)
    _edges: edges_and_settings.KnownEdges = field(default_factory=dict)
    _deleted: DeletedRecords | None = None

    @property
    def has_deferred_work(self) -> bool:
        """Whether links or deferred settings remain for `finish`."""
        return bool(self._linker.pending or self._deferred_settings)

    def write_rows(
        self, txn: WriteTransaction, rows: Iterable[tuple[str, Row]], *, is_here: bool
    ) -> None:
        """Store each row, or report why it was not stored.

        `is_here` says whether `txn` is for the working directory's project.
        """
        self._written_messages, self._edges = {}, {}
        if self._deleted is None and self.is_native and not txn.caller.is_agent:
            self._deleted = DeletedRecords(txn.tables)
        counts: Counter[str | None] = Counter()
        for position, record in rows:
            try:
                with txn.tables.savepoint():
                    project, is_record = self._write_row(
                        txn, position, fields.normalize_keys(record)
                    )
            except (InvalidInput, Refused) as error:
                self.report.record("failed", str(error).removeprefix("Not stored: "), position)
            else:
                counts[project] += is_record
        for state in (State.LIVE, State.FORGOTTEN):
            txn.set_message_state(
                [x for x in self._written_messages.values() if x.state is state], state, "import"
            )
        projects = txn.tables.projects
        for project, count in counts.items():
            if project and not (is_here and project == txn.view.project):
                name = projects.name(project) or ""
                self.report.count_other_project(project, name, count, projects.has_folder(project))

    def _write_row(self, txn: WriteTransaction, position: str, row: Row) -> tuple[str | None, bool]:
        """Store one row. Returns its project, and whether a record was imported."""
        extra = next((x for x in _EXTRAS if x in row and "text" not in row), None)
        project: str | None
        if extra == exclusions.KEY:
            project, skip_reason = None, self._write_exclusions(txn, row)
        elif extra:
            skip_reason = self._write_edge_or_setting(
                txn, project := fields.resolve_project(txn, row), row
            )
        elif "role" in row:
            skip_reason = self._write_message(
                txn, position, project := fields.resolve_project(txn, row), row
            )
        else:
            memory, links = fields.parse_memory(txn, row)
            project, skip_reason = (
                memory.project,
                self._write_memory(txn, position, row, memory, links),
            )
            self._check_budget(txn, position)
        if skip_reason:
            self.report.record("skipped", skip_reason, position)
        elif extra:
            self.report.count_extra(_EXTRAS[extra])
        else:
            self.report.imported += 1
        return project, not (skip_reason or extra)

    def finish(self, txn: WriteTransaction) -> None:
        """Resolve the links and apply the deferred settings, once all rows are stored."""
        self._linker.resolve(txn, self.report)
        for project, name, timeline in self._deferred_settings:
            edges_and_settings.import_setting(txn.tables, project, name, timeline)

    def _check_budget(self, txn: WriteTransaction, position: str) -> None:
        try:
            txn.check_budget()
        except Refused:
            if position not in self.budget_exempt_positions:
                raise
            self.report.record("altered", _OVER_BUDGET, position)

    def _write_exclusions(self, txn: WriteTransaction, row: Row) -> str | None:
        if txn.caller.is_agent:
            return "only a person can import what harvests leave out"
        return (
            None if exclusions.import_line(txn, self.locations, row) else "already in the library"
        )

    def _write_edge_or_setting(self, txn: WriteTransaction, project: str, row: Row) -> str | None:
        if txn.caller.is_agent:
            return "only a person can import edges and settings"
        if "edge" in row:
            return edges_and_settings.import_edge(txn, project, row["edge"], self._edges)
        name, timeline = edges_and_settings.parse_setting_line(row["setting"])
        if edges_and_settings.was_ever_set(txn.tables, project, name):
            return "the project has this setting already"
        if (name, timeline[-1][0]) == ("capture", "raw"):
            require_outside_worktree(self.locations)
        if name in edges_and_settings.DEFERRED_SETTINGS:
            self._deferred_settings.append((project, name, timeline))
        else:
            edges_and_settings.import_setting(txn.tables, project, name, timeline)
        return None

    def _write_memory(
        self, txn: WriteTransaction, position: str, row: Row, memory: Memory, links: dict[str, Any]
    ) -> str | None:
        """Store or update a memory. Returns the reason if it is skipped."""
        external_id = fields.optional_label(row, "id")
        proposal = fields.parse_proposal(row, memory)
        memory = replace(memory, id=self._memory_id(txn, external_id, memory, proposal))
        if self._deleted:
            self._deleted.remove_tombstones(txn.tables, memory.id)
        # A capsule has the same text as its originals, so it must not be matched by text.
        by_text = external_id is None or (memory.is_active and "merges" not in links)
        earlier = self.matcher.match_for(position, memory)
        existing = earlier.memory if earlier else _find_existing(txn, memory, by_text=by_text)
        self.matcher.record_file(txn, position, (existing or memory).id)
        if external_id:
            self._linker.local_ids[external_id] = (existing or memory).id
        if revisions.was_restored(memory, row):
            self._linker.restored.add((existing or memory).id)
        if txn.tables.tombstones.blocks(memory.text, memory.project):
            return "purged earlier"
        is_edited = earlier is not None and reimport.is_edited(earlier, memory)
        if (existing is None or is_edited) and _was_rejected(txn, memory, proposal):
            return "rejected or forgotten earlier"
        if earlier and is_edited:
            if not reimport.update(txn, earlier, memory):
                return "its edit waits for review"
            self.report.record("altered", "its memory was updated", position)
            return None
        if isinstance(evidence := row.get("evidence"), list) and not txn.caller.is_agent:
            links["evidence"] = tuple(replace_invalid_characters(str(each)) for each in evidence)
            self._linker.evidence_ids.update(links["evidence"])
        if existing is not None:
            if existing.state is State.PURGED:
                return "purged earlier"
            if not _can_reimport(txn, existing):
                # An earlier run may have stopped, or failed on the record that a link names.
                if (links or proposal) and _is_unchanged_since_import(txn, existing):
                    supersedes = existing.is_active
                    self._linker.pending.append(
                        PendingLinks(position, existing.id, links, proposal, supersedes)
                    )
                return "already in the library"
            memory = replace(memory, id=existing.id)
        if memory.is_active and memory.trust is Trust.AGENT and affects_every_session(memory):
            memory = replace(memory, trust=Trust.PENDING)
            self.report.record("altered", _NEEDS_REVIEW, position)
        try:
            if existing:
                saved = txn.save(memory, "import")
            else:
                resolve_link = partial(self._resolve_revision_link, txn, memory)
                saved = revisions.save_with_revisions(txn, memory, row, resolve_link)
        except NeedsApproval:
            saved = txn.save(replace(memory, trust=Trust.PENDING, state=State.LIVE), "import")
        if sum(x.given for x in saved.anchors) < sum(x.given for x in memory.anchors):
            self.report.record(
                "altered", "an anchor was dropped: it is no file of the project", position
            )
        if fields.has_long_title(row):
            self.report.record("altered", "the title was too long, and was shortened", position)
        if memory.text.count("[redacted]") > row["text"].count("[redacted]"):
            self.report.record("altered", "a secret was redacted", position)
        if links or proposal:
            supersedes = saved.is_active
            self._linker.pending.append(
                PendingLinks(position, memory.id, links, proposal, supersedes)
            )
        return None

    def _resolve_revision_link(
        self, txn: WriteTransaction, memory: Memory, linked_id: str
    ) -> str | None:
        """Resolve an id that an earlier revision links to.

        Revisions are written at once, so the ids of rows that are yet to be read are predicted.
        """
        if linked_id in TOPICS:
            return linked_id
        if existing := self._linker.local_ids.get(linked_id):
            return existing
        return (
            self._memory_id(txn, linked_id, memory, None)
            if re.fullmatch(fields.ID_PATTERN, linked_id)
            else None
        )

    def _memory_id(
        self,
        txn: WriteTransaction,
        external_id: str | None,
        memory: Memory,
        proposal: Proposal | None,
    ) -> str:
        if self._deleted is None or external_id is None:
            return _local_id(txn, external_id, memory, proposal)
        latest_id = self._deleted.latest_id
        return latest_id(_local_id(txn, latest_id(external_id), memory, proposal))

    def _restored_message_id(
        self, txn: WriteTransaction, project: str, ids: list[str]
    ) -> str | None:
        """Return the new id for a message that was deleted with its project under one of `ids`."""
        if (deleted := self._deleted) is None:
            return None
        purged = filter(None, (txn.tables.messages.get(x) for x in ids if x in deleted))
        return next((deleted.latest_id(x.id) for x in purged if x.project == project), None)

    def _write_message(
        self, txn: WriteTransaction, position: str, project: str, row: Row
    ) -> str | None:
        """Store a message. Returns the reason if it is skipped."""
        raw_role = str(row["role"]).strip().lower()
        if raw_role in _MACHINE_ROLES:
            return "the role is neither user nor assistant"
        if (role := _ROLES.get(raw_role)) is None:
            raise InvalidInput("role must be user or assistant")
        for name in ("session", "time"):
            if row.get(name) is None:
                raise InvalidInput(f"a message needs a {name}")
        if not isinstance(row.get("text", ""), str):
            raise InvalidInput("text must be text")
        full_text = redact(
            txn.tables.blocklist.redact(replace_invalid_characters(row.get("text", "")))
        ).strip()
        if not full_text:
            return "the message is empty"
        text = truncate_message(full_text)
        session = fields.optional_label(row, "session") or ""
        time = parse_time(row["time"], "time")
        is_forgotten = str(row.get("state")).lower() == State.FORGOTTEN
        speaker, ref = fields.optional_label(row, "speaker"), fields.optional_label(row, "ref")
        # An import from before a project link derived its ids from one of the member projects.
        members = txn.tables.projects.members(project)
        parts = (session, role, ref, time.isoformat(), text)
        ids = [txn.tables.identity.digest(member, *parts) for member in members]
        external_id, sessions = replace_invalid_characters(str(row.get("id"))), txn.tables.sessions
        restored_id = (
            self._restored_message_id(txn, project, [external_id, *ids]) if "id" in row else None
        )
        earlier = txn.tables.messages.get(restored_id or external_id)
        ids = [restored_id] if restored_id else ids
        message = Message(
            id=next(iter(txn.tables.messages.known(ids)), ids[0]) if ids[1:] else ids[0],
            project=project,
            session=session,
            role="user" if role == "user" else "assistant",
            text=text,
            time=time,
            host=fields.optional_label(row, "host") or "import",
            speaker=speaker,
            ref=ref,
            state=State.FORGOTTEN if is_forgotten else State.LIVE,
            metadata=_metadata(txn, row),
        )
        message = txn.tables.blocklist.redact_message(message)
        existing = earlier if earlier and earlier.project == project else None
        # A message that was redacted since an earlier import has a different id now.
        may_have_duplicate = "id" in row or REDACTED in text
        if not existing and may_have_duplicate and (duplicate := sessions.duplicate_id(message)):
            # A local harvest may already have stored a message that another library exported.
            existing = txn.tables.messages.get(duplicate)
        if external_id in self._linker.evidence_ids:
            self._linker.local_ids[external_id] = (existing or message).id
        cutoffs = txn.tables.purge_cutoffs
        purge_cutoff = cutoffs.of_session_alone if restored_id else cutoffs.latest
        is_stored = existing is not None and existing.state is not State.PURGED
        if not is_stored and purge_cutoff(members, session) >= time.timestamp():
            return "purged earlier"
        if existing or not txn.tables.messages.add(message):
            existing = existing or txn.tables.messages.get(message.id)
            if existing and message.metadata and not txn.caller.is_agent:
                txn.tables.messages.update_metadata(existing.id, message.metadata)
            if (
                existing is None
                or existing.id in self._written_messages
                or not _can_reimport(txn, existing)
            ):
                return "already in the library"
        self._written_messages[(existing or message).id] = replace(
            existing or message, state=message.state
        )
        if text != full_text:
            self.report.record("altered", "the message was cut at 1 MiB", position)
            txn.tables.evidence.add_gap(truncation_gap(message))
        return None


def _metadata(txn: WriteTransaction, row: Row) -> MessageMetadata | None:
    """Parse and redact `metadata`. None if invalid: other tools use that key for other data."""
    try:
        metadata = metadata_from_dict(row.get("metadata"))
    except ValueError:
        return None
    return clean_metadata(
        metadata, lambda text: redact(txn.tables.blocklist.redact(replace_invalid_characters(text)))
    )


def _local_id(
    txn: WriteTransaction, external_id: str | None, memory: Memory, proposal: Proposal | None
) -> str:
    """Return the library's id for an imported memory.

    That is the file's id if it has our format and no other scope uses it, or else a hash. It is
    deterministic, so that a re-import finds the memory however the person has changed it since.
    """
    tables = txn.tables
    if external_id is None:
        parts = [memory.text, memory.trust, memory.task, memory.ref, str(proposal)]
    elif re.fullmatch(fields.ID_PATTERN, external_id):
        if (existing := txn.get(external_id)) is None or _is_same_memory(
            tables, existing, memory.project
        ):
            return external_id
        parts = [external_id]
    else:
        # Ids such as 1 or "a" recur in unrelated files, so the text has to match as well.
        parts = [external_id, memory.text]
    # An import from before a project link derived its ids from one of the member projects.
    members = tables.projects.members(memory.project) if memory.project else []
    ids = (tables.identity.digest(x, *parts) for x in members if x != memory.project)
    return next(filter(tables.memories.get, ids), tables.identity.digest(memory.project, *parts))


def _is_same_memory(tables: Tables, existing: Record, project: str | None) -> bool:
    """Whether the record that has a row's id is the same memory, perhaps with a changed scope."""
    if not isinstance(existing, Memory):
        return False
    if existing.project == project or existing.state is State.PURGED:
        return True
    is_moved = None in (existing.project, project)
    return is_moved and any(x.memory.project == project for x in tables.revisions.of(existing.id))


def _find_existing(txn: WriteTransaction, memory: Memory, *, by_text: bool) -> Memory | None:
    """Return the stored copy of this memory, even a forgotten one, by id or else by text."""
    memories = txn.tables.memories
    existing = memories.get(memory.id)
    if existing is None and by_text:
        for duplicate in memories.with_text(memory.text):
            is_same = duplicate.project == memory.project and memory.ref in (None, duplicate.ref)
            applies = duplicate.task in (None, memory.task) and duplicate.state is not State.APPLIED
            is_only_proposed = duplicate.trust is Trust.PENDING and memory.trust is Trust.CONFIRMED
            if is_same and applies and duplicate.proposal is None and not is_only_proposed:
                return duplicate
    return existing


def _was_rejected(txn: WriteTransaction, memory: Memory, proposal: Proposal | None) -> bool:
    """Whether the memory repeats a text that was rejected or forgotten outside this import.

    The file's own verdicts are ignored, since it also has what the person stored after them.
    """
    is_assertion = rejected_text.is_current(memory) and proposal is None
    return is_assertion and rejected_text.has_rejected_text(txn, memory, change=txn.stamp.change)


def was_undone(tables: Tables, record: Record) -> bool:
    """Whether `undo` reverted the record's creation, so that the person may import it again."""
    if record.state is not State.FORGOTTEN:
        return False
    if isinstance(record, Message):
        version = tables.revision_log.version()
        return record.id not in tables.cache.get("changed", version, tables.messages.changed_ids)
    return not any(tables.revision_log.undoable_entries(record.id))


def _can_reimport(txn: WriteTransaction, record: Record) -> bool:
    return not txn.caller.is_agent and was_undone(txn.tables, record)


def _is_unchanged_since_import(txn: WriteTransaction, memory: Memory) -> bool:
    """Whether all the memory's undoable revisions are imports by this author."""
    entries = txn.tables.revision_log.undoable_entries(memory.id)
    return {(each.action, each.author) for each in entries} == {("import", txn.caller.author)}
