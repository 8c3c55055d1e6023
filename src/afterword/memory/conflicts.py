"""What two devices did that does not fit together, and a person's verdict on it."""

from dataclasses import dataclass, replace
from typing import Literal

from afterword.errors import NotFound, Refused
from afterword.memory.read_transaction import MIN_PREFIX, ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory
from afterword.store.revision_log import RESOLVE


@dataclass(frozen=True)
class Conflict:
    reason: Literal["edits", "cycle", "orphan"]
    memory: Memory
    """The revision in force."""
    others: tuple[Memory, ...] = ()


def listed(txn: ReadTransaction) -> list[Conflict]:
    memories, view = txn.tables.memories, txn.whole_project
    forked = [*filter(None, map(memories.get, sorted(memories.forked())))]
    found = (
        of(txn, x) for x in {x.id: x for x in (*forked, *memories.with_parents(view))}.values()
    )
    return [x for x in found if x and any(map(view.covers, (x.memory, *x.others)))]


def of(txn: ReadTransaction, memory: Memory) -> Conflict | None:
    if others := txn.tables.memories.other_heads(memory.id):
        return Conflict("edits", memory, tuple(others))
    reason = _misplaced(txn, memory)
    return reason and Conflict(reason, memory)


def settle(txn: WriteTransaction, prefix: str, revision: str | None) -> Memory:
    """Keep one version, by default the one in force, and drop a parent that cannot hold it."""
    current = txn.find_memory(prefix)
    if (conflict := of(txn, current)) is None:
        raise Refused(f"{txn.short_id(current)} has no conflict. `afterword review` lists them.")
    wanted = (revision or current.revision).strip().lower()
    found = [x for x in (current, *conflict.others) if x.revision.startswith(wanted)]
    if len(found) != 1 or len(wanted) < MIN_PREFIX:
        raise NotFound("That is none of its versions. `afterword review list` shows them.")
    kept = replace(found[0], parent=None) if _misplaced(txn, found[0]) else found[0]
    return txn.save(kept, RESOLVE)


def _misplaced(txn: ReadTransaction, memory: Memory) -> Literal["cycle", "orphan"] | None:
    if not (memory.is_active and memory.parent):
        return None
    if memory.id in txn.line_of(memory.parent):
        return "cycle"
    return None if txn.can_hold(memory.parent, memory) else "orphan"
