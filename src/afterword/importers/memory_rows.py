"""Stores an imported memory: assigns its id, and skips or updates one that is known."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from afterword.importers import reimport
from afterword.importers.idempotency import can_reimport
from afterword.importers.links import Linker, PendingLinks
from afterword.importers.native import fields, revisions
from afterword.importers.native.fields import Row
from afterword.importers.report import ImportReport
from afterword.memory import rejected_text
from afterword.memory.permissions import NeedsApproval, affects_every_session
from afterword.memory.topics import TOPICS
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, Proposal, Record, State, Trust
from afterword.store.projects.deletions import DeletedRecords
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters

_NEEDS_REVIEW = "it waits for review, since a model wrote it and it would steer every session"


@dataclass(frozen=True)
class MemoryRowWriter:
    """Writes the memory rows of one batch."""

    report: ImportReport
    linker: Linker
    matcher: reimport.ReimportMatcher
    deleted: DeletedRecords | None
    """The records of deleted projects, if this import may restore them."""

    def write(
        self, txn: WriteTransaction, position: str, row: Row, memory: Memory, links: dict[str, Any]
    ) -> str | None:
        """Store or update a memory. Returns the reason if it is skipped."""
        external_id = fields.optional_label(row, "id")
        proposal = fields.parse_proposal(row, memory)
        memory = replace(memory, id=self._memory_id(txn, external_id, memory, proposal))
        if self.deleted:
            self.deleted.remove_tombstones(txn.tables, memory.id)
        # A capsule has the same text as its originals, so it must not be matched by text.
        by_text = external_id is None or (memory.is_active and "merges" not in links)
        earlier = self.matcher.match_for(position, memory)
        existing = earlier.memory if earlier else _find_existing(txn, memory, by_text=by_text)
        self.matcher.record_file(txn, position, (existing or memory).id)
        if external_id:
            self.linker.local_ids[external_id] = (existing or memory).id
        if revisions.was_restored(memory, row):
            self.linker.restored.add((existing or memory).id)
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
            self.linker.evidence_ids.update(links["evidence"])
        if existing is not None:
            if existing.state is State.PURGED:
                return "purged earlier"
            if not can_reimport(txn, existing):
                # An earlier run may have stopped, or failed on the record that a link names.
                if (links or proposal) and _is_unchanged_since_import(txn, existing):
                    supersedes = existing.is_active
                    self.linker.pending.append(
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
            self.linker.pending.append(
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
        if existing := self.linker.local_ids.get(linked_id):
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
        if self.deleted is None or external_id is None:
            return _local_id(txn, external_id, memory, proposal)
        latest_id = self.deleted.latest_id
        return latest_id(_local_id(txn, latest_id(external_id), memory, proposal))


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


def _is_unchanged_since_import(txn: WriteTransaction, memory: Memory) -> bool:
    """Whether all the memory's undoable revisions are imports by this author."""
    entries = txn.tables.revision_log.undoable_entries(memory.id)
    return {(each.action, each.author) for each in entries} == {("import", txn.caller.author)}
