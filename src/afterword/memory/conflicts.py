"""Sync conflicts (concurrent edits, parent cycles and orphans), and how a person resolves them."""

from dataclasses import dataclass, replace
from typing import Literal

from afterword.errors import NotFound, Refused
from afterword.memory.read_transaction import MIN_PREFIX, ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory
from afterword.store.review_queries import ReviewQueries
from afterword.store.revision_log import RESOLVE


@dataclass(frozen=True)
class Conflict:
    """A memory on which two devices' changes disagree. `others` are its competing heads."""

    reason: Literal["edits", "cycle", "orphan"]
    memory: Memory
    """The current revision."""
    others: tuple[Memory, ...] = ()


def list_conflicts(txn: ReadTransaction) -> list[Conflict]:
    """Return the conflicts that the caller can see."""
    memories, view = txn.tables.memories, txn.whole_project
    forked = [*filter(None, map(memories.get, sorted(txn.tables.forks.memory_ids())))]
    children = memories.by_docs(ReviewQueries(txn.tables.connection).under_other_memories(view))
    found = (conflict_of(txn, x) for x in {x.id: x for x in (*forked, *children.values())}.values())
    return [x for x in found if x and any(map(view.covers, (x.memory, *x.others)))]


def conflict_of(txn: ReadTransaction, memory: Memory) -> Conflict | None:
    """Return the memory's conflict, if it has one."""
    if others := txn.tables.forks.other_heads(memory.id):
        return Conflict("edits", memory, tuple(others))
    reason = _parent_problem(txn, memory)
    return reason and Conflict(reason, memory)


def resolve(txn: WriteTransaction, prefix: str, revision: str | None) -> Memory:
    """Resolve a conflict: keep one head, by default the current one, and drop an invalid parent."""
    current = txn.find_memory(prefix)
    if (conflict := conflict_of(txn, current)) is None:
        raise Refused(f"{txn.short_id(current)} has no conflict. `afterword review` lists them.")
    revision_prefix = (revision or current.revision).strip().lower()
    found = [x for x in (current, *conflict.others) if x.revision.startswith(revision_prefix)]
    if len(found) != 1 or len(revision_prefix) < MIN_PREFIX:
        raise NotFound("That is none of its versions. `afterword review list` shows them.")
    kept = replace(found[0], parent=None) if _parent_problem(txn, found[0]) else found[0]
    return txn.save(kept, RESOLVE)


def _parent_problem(txn: ReadTransaction, memory: Memory) -> Literal["cycle", "orphan"] | None:
    if not (memory.is_active and memory.parent):
        return None
    if memory.id in txn.ancestry(memory.parent):
        return "cycle"
    return None if txn.is_valid_parent(memory.parent, memory) else "orphan"
