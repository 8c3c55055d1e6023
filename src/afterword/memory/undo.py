"""Undoes changes from the revision log."""

from contextlib import suppress
from dataclasses import dataclass, replace

from afterword.errors import NotFound, Outdated, Refused
from afterword.memory import import_side_effects
from afterword.memory.permissions import NeedsApproval
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Memory, Message, Record, State
from afterword.store.history.excerpts import FORGET_COMMITS
from afterword.store.memory_queries import VERDICT_SCORE
from afterword.store.purge.blocklist import BLOCK_VALUES
from afterword.store.revision_log import (
    CAPSULE,
    FOLD,
    PURGE,
    UNFOLD,
    VAULT,
    ChangeStamp,
    RevisionLogEntry,
)

_DEDUPE_ACTIONS = (FOLD, CAPSULE)
_BEFORE_IMPORT = "before an import"


@dataclass(frozen=True)
class UndoResult:
    """The records that an undo changed, with the side effects of an import that it left."""

    records: list[Record]
    side_effects: tuple[import_side_effects.ManualStep, ...]


def undo(txn: WriteTransaction, prefix: str | None, expected: str | None = None) -> UndoResult:
    """Undo the latest change in this scope, or the latest one to the named record."""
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
        records = list(_revert_change(txn, latest, "undo"))
    except NeedsApproval as reason:
        raise Refused(f"Only the person can undo that, because {reason}.") from None
    side_effects = import_side_effects.of_change(txn.tables, latest.change, txn.view.project)
    return UndoResult(records, tuple(side_effects))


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
    """Undo a memory's most recent deduplications, stopping at the change `above`.

    Unlike the person's own `undo` of one, this lets the duplicates be deduplicated again.
    """
    while (latest := next(txn.tables.revision_log.undoable_entries(subject), None)) is not None:
        if latest.change == above or latest.action not in _DEDUPE_ACTIONS:
            return
        _revert_change(replace(txn, stamp=ChangeStamp(txn.stamp.author)), latest, UNFOLD)


def _revert_change(txn: WriteTransaction, latest: RevisionLogEntry, action: str) -> list[Record]:
    entries = txn.tables.revision_log.entries_of_change(latest.change)
    first_rows = {entry.subject: entry.n for entry in reversed(entries)}
    for subject in first_rows:
        undo_dedupe(txn, subject, latest.change)
    txn = replace(txn, stamp=replace(txn.stamp, undoes=latest.change))
    earlier = [
        state
        for subject, n in first_rows.items()
        if (state := _state_before(txn, subject, n, latest))
    ]
    records: list[Record] = [*_save_all(txn, earlier, action), *_undo_history(txn, entries)]
    commits = _undo_commits(txn, entries)
    return records or commits


def _undo_commits(txn: WriteTransaction, entries: list[RevisionLogEntry]) -> list[Record]:
    excerpts, commits = txn.tables.excerpts, list[Record]()
    for entry in entries:
        if entry.action == FORGET_COMMITS:
            txn.tables.revision_log.append(entry.subject, FORGET_COMMITS, {}, txn.stamp)
            commits += excerpts.by_docs(excerpts.commits(entry.subject).values()).values()
    return commits


def _undo_history(txn: WriteTransaction, entries: list[RevisionLogEntry]) -> list[Message]:
    undone: list[Message] = []
    for entry in entries:
        state = State.LIVE if entry.action == "forget" else State.FORGOTTEN
        undone += txn.set_message_state(txn.tables.messages.of_entry(entry.n), state, "undo")
    return undone


def latest_entry(txn: ReadTransaction, prefix: str | None) -> RevisionLogEntry:
    """Return the log entry whose change `undo` would revert. Raises NotFound."""
    subject = _subject(txn, prefix) if prefix else None
    for entry in txn.tables.revision_log.undoable_entries(subject):
        # Deduplication is automatic, so it is undone only by id. So is another device's change.
        if subject is None and (entry.action in _DEDUPE_ACTIONS or not entry.is_own):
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


def _state_before(
    txn: WriteTransaction, subject: str, n: int, undone: RevisionLogEntry
) -> Memory | None:
    """Return the memory as it was before log row `n`. None if it is purged or is a message."""
    current = txn.tables.memories.get(subject)
    if current is None or current.state is State.PURGED:
        return None
    if next(txn.tables.revision_log.undoable_entries(subject), undone).change != undone.change:
        short_id = txn.short_id(current)
        raise Refused(
            f"{short_id} has changed since. Undo that first: `afterword undo {short_id}`."
        )
    return txn.tables.memories.before(current, n) or replace(current, state=State.FORGOTTEN)


def _save_all(txn: WriteTransaction, earlier: list[Memory], action: str) -> list[Memory]:
    # Restore the memories first and their parents second, so that no save order loses a parent.
    for memory in sorted(earlier, key=lambda each: not each.is_active):
        txn.save(replace(memory, parent=None) if memory.is_active else memory, action)
    for memory in earlier:
        if memory.is_active and memory.parent:
            txn.save(memory, action)
    return [saved for memory in earlier if (saved := txn.tables.memories.get(memory.id))]
