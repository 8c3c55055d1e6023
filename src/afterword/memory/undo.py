"""Undoes changes from the revision log."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from afterword.errors import NotFound, Outdated, Refused
from afterword.memory import import_side_effects
from afterword.memory.permissions import NeedsApproval
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Memory, Message, Record, State
from afterword.store.batched_write import BatchedWrite
from afterword.store.history.excerpts import FORGET_COMMITS
from afterword.store.memory_queries import VERDICT_SCORE
from afterword.store.purge.blocklist import BLOCK_VALUES
from afterword.store.revision_log import (
    ADD_TRIGGERS,
    CAPSULE,
    DISTILL,
    FOLD,
    MERGE_TRIGGERS,
    PURGE,
    UNFOLD,
    VAULT,
    ChangeStamp,
    RevisionLogEntry,
)

_AUTOMATIC_ACTIONS = (FOLD, CAPSULE, ADD_TRIGGERS, MERGE_TRIGGERS)
_BEFORE_IMPORT = "before an import"
_UNFINISHED = "unfinished undo"


@dataclass(frozen=True)
class UndoResult:
    """The records that an undo changed, with the side effects of an import that it left."""

    records: list[Record]
    side_effects: tuple[import_side_effects.ManualStep, ...]
    excerpts_again: frozenset[str] = frozenset()
    """The ids of those that stood for a verdict on an excerpt, which is now recalled as before."""


def undo(
    write: BatchedWrite[WriteTransaction], prefix: str | None, expected: str | None = None
) -> UndoResult:
    """Undo the latest change in this scope, or the latest one to the named record.

    A change whose undo was interrupted still counts as one to undo.
    """
    txn = write.txn
    latest = latest_entry(txn, prefix)
    if expected not in (None, latest.change):
        raise Outdated("Nothing was undone, because that change is no longer the latest.")
    entries = txn.tables.revision_log.entries_of_change(latest.change)
    if any(entry.action in (PURGE, BLOCK_VALUES) for entry in entries):
        raise Refused(
            "The latest change was a purge, which cannot be undone. To undo an earlier change, "
            "name its memory: `afterword undo ID`."
        )
    if not (prefix or expected) and txn.tables.flags.has(_BEFORE_IMPORT, latest.change):
        raise Refused(
            "Nothing was undone. The latest change was an import that brought nothing here that "
            "`undo` takes back. To undo the change before it: "
            f"`afterword undo {txn.tables.short_id(latest.subject)}`."
        )
    if txn.caller.is_agent and any(entry.author is Author.PERSON for entry in entries):
        raise Refused("The person made the latest change, so only they can undo it.")
    if txn.caller.is_agent and not all(_originated_here(txn, x.subject) for x in entries):
        raise Refused(
            "The latest change may be another project's. To undo an earlier change, name its "
            "memory: `afterword undo ID`."
        )
    try:
        records = _Reversal(write, latest, "undo").run(entries)
    except NeedsApproval as reason:
        raise Refused(f"Only the person can undo that, because {reason}.") from None
    side_effects = import_side_effects.of_change(write.txn.tables, latest.change, txn.view.project)
    approved = {entry.subject for entry in entries if entry.action == "approve"}
    gone = (x for x in records if isinstance(x, Memory) and x.state is State.FORGOTTEN)
    verdicts = (x.id for x in gone if x.score == VERDICT_SCORE or (x.id in approved and x.evidence))
    return UndoResult(records, tuple(side_effects), frozenset(verdicts))


def end_of_log(txn: ReadTransaction) -> int:
    """Return the row of the latest entry that `undo` can reach, for `add_undo_barrier`."""
    return next((entry.n for entry in txn.tables.revision_log.undoable_entries()), 0)


def add_undo_barrier(txn: WriteTransaction, end: int) -> None:
    """After an import that began at row `end`, stop `undo` from reverting an earlier change.

    An import of session logs, settings or other projects' records leaves nothing here to undo.
    """
    with suppress(NotFound):
        if (latest := latest_entry(txn, None)).n <= end:
            txn.tables.flags.add(_BEFORE_IMPORT, latest.change)


def _originated_here(txn: ReadTransaction, subject: str) -> bool:
    """Whether the record originated in the caller's project or session.

    Visibility is not enough: a proposal for personal memory is in every project's scope.
    """
    record = txn.get(subject)
    if not isinstance(record, Memory) or record.project is not None:
        return record is None or record.project == txn.view.project
    session = txn.caller.session
    is_own = session is not None and record.provenance.session == session
    return is_own or record.derived_from == txn.view.project


def undo_dedupe(txn: WriteTransaction, subject: str, above: str | None = None) -> None:
    """Undo a memory's most recent automatic changes, stopping at the change `above`.

    Unlike the person's own `undo` of one, this lets the duplicates be deduplicated again.
    """
    log, unfinished = txn.tables.revision_log, [above] if above else []
    while (latest := next(log.undoable_entries(subject, unfinished), None)) is not None:
        if latest.change == above or latest.action not in _AUTOMATIC_ACTIONS:
            return
        write = BatchedWrite.within(replace(txn, stamp=ChangeStamp(txn.stamp.author)))
        _Reversal(write, latest, UNFOLD).run(log.entries_of_change(latest.change))


class _Reversal:
    """Reverts one change. All of it is checked before any of it is written."""

    def __init__(
        self, write: BatchedWrite[WriteTransaction], undone: RevisionLogEntry, action: str
    ) -> None:
        self._write = write
        self._change = undone.change
        self._action = action
        self._stamp = replace(write.txn.stamp, undoes=undone.change)
        self._is_resumed = write.txn.tables.flags.has(_UNFINISHED, undone.change)
        self._checked_at: dict[str, int] = {}
        """The revision log's last row at the time when each memory was checked."""

    def run(self, entries: list[RevisionLogEntry]) -> list[Record]:
        write = self._write
        first_rows = {entry.subject: entry.n for entry in reversed(entries)}
        for txn, subject in write.each([*first_rows]):
            undo_dedupe(txn, subject, self._change)
        earlier = [
            state
            for txn, (subject, n) in write.each([*first_rows.items()])
            if (state := self._state_before(txn, subject, n))
        ]
        write.txn.tables.flags.add(_UNFINISHED, self._change)
        others = [each for each in entries if each.subject not in self._checked_at]
        records: list[Record] = [*self._save_all(earlier), *self._undo_history(others)]
        commits = self._undo_commits(others)
        write.txn.tables.flags.remove(_UNFINISHED, self._change)
        return records or commits

    def _state_before(self, txn: WriteTransaction, subject: str, n: int) -> Memory | None:
        """Return the memory as it was before log row `n`. None if it is purged or is a message."""
        current, log = txn.tables.memories.get(subject), txn.tables.revision_log
        if current is None or current.state is State.PURGED:
            return None
        latest = next(log.undoable_entries(subject, [self._change]), None)
        if latest and latest.change != self._change:
            short_id = txn.short_id(current)
            raise Refused(
                f"{short_id} has changed since. Undo that first: `afterword undo {short_id}`."
            )
        self._checked_at[subject] = log.last_row()
        # With `corrects`, an undone correction would stand for a revocation.
        unmade = replace(current, state=State.FORGOTTEN, corrects=None)
        before = txn.tables.memories.before(current, n) or unmade
        is_done = self._is_resumed and replace(before, revision=current.revision) == current
        return None if is_done else before

    def _save_all(self, earlier: list[Memory]) -> list[Memory]:
        # Restore the memories first and their parents second, so that no save order loses a parent.
        saves = [replace(x, parent=None) if x.parent else x for x in earlier if x.is_active]
        saves += [x for x in earlier if not x.is_active]
        saves += [x for x in earlier if x.is_active and x.parent]
        for txn, memory in self._write.each(saves):
            if not self._is_changed_meanwhile(txn, memory):
                replace(txn, stamp=self._stamp).save(memory, self._action)
        found = (txn.tables.memories.get(x.id) for txn, x in self._write.each(earlier))
        return [*filter(None, found)]

    def _is_changed_meanwhile(self, txn: WriteTransaction, memory: Memory) -> bool:
        """Whether another writer has changed or purged it between two batches. That write stays."""
        return bool(self._write.commits) and txn.tables.revision_log.is_changed_by_others(
            memory.id, self._checked_at[memory.id], self._stamp.change
        )

    def _undo_history(self, entries: list[RevisionLogEntry]) -> Iterator[Message]:
        write = self._write
        for is_forget, group in groupby(entries, lambda entry: entry.action == "forget"):
            state = State.LIVE if is_forget else State.FORGOTTEN
            ids = [x for each in group for x in write.txn.tables.revision_log.messages_of(each.n)]
            for batch in write.batches(ids):
                found = filter(None, map(write.txn.tables.messages.get, batch))
                done = (State.PURGED, state) if self._is_resumed else (State.PURGED,)
                yield from replace(write.txn, stamp=self._stamp).set_message_state(
                    [x for x in found if x.state not in done], state, "undo"
                )

    def _undo_commits(self, entries: list[RevisionLogEntry]) -> list[Record]:
        tables, commits = self._write.txn.tables, list[Record]()
        for entry in entries:
            if entry.action == FORGET_COMMITS:
                tables.revision_log.append(entry.subject, FORGET_COMMITS, {}, self._stamp)
                docs = tables.excerpts.commits(entry.subject).values()
                commits += tables.excerpts.by_docs(docs).values()
        return commits


def latest_entry(txn: ReadTransaction, prefix: str | None) -> RevisionLogEntry:
    """Return the log entry whose change `undo` would revert. Raises NotFound."""
    subject = _subject(txn, prefix) if prefix else None
    log = txn.tables.revision_log
    unfinished = [x for x in log.undone_changes() if txn.tables.flags.has(_UNFINISHED, x)]
    for entry in log.undoable_entries(subject, unfinished):
        # What happens in the background is undone only by id. So is another device's change.
        is_automatic = entry.action in _AUTOMATIC_ACTIONS or txn.tables.flags.has(
            DISTILL, entry.change
        )
        if subject is None and (is_automatic or not entry.is_own):
            continue
        if _is_recordless_change(txn, entry):
            return entry
        record = txn.get(entry.subject)
        if record is not None and txn.whole_project.covers(record):
            return entry
    raise NotFound("There is no change to undo here.")


def _is_recordless_change(txn: ReadTransaction, entry: RevisionLogEntry) -> bool:
    """Whether the entry has no record as its subject, but still counts as a change here."""
    tables, project = txn.tables, txn.view.project
    if entry.action == FORGET_COMMITS:
        return project is not None and entry.subject in tables.projects.members(project)
    # After `purge --text`, an undo must not revert an earlier change instead.
    return entry.action == BLOCK_VALUES and all(
        each.action != VAULT for each in tables.revision_log.entries_of_change(entry.change)
    )


def _subject(txn: ReadTransaction, prefix: str) -> str:
    """Return the id to look for in the revision log. For an excerpt, that of the verdict on it."""
    if (excerpt := txn.find_excerpt(prefix)) is None:
        return txn.find(prefix).id
    same = txn.tables.memories.with_text(excerpt.text)
    verdicts = [x for x in same if x.score == VERDICT_SCORE and txn.view.covers(x)]
    return max(verdicts, key=lambda each: each.updated).id if verdicts else excerpt.id
