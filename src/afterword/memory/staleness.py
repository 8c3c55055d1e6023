"""Live memories that may no longer be true, and a person's verdict on them.

Both kinds are worked out when they are asked for. So no write waits for them, and it makes no
difference how a memory arrived.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from afterword.errors import Refused
from afterword.git.file_drift import DriftCheck
from afterword.memory.candidate_pairs import neighbours
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.supersede import inheriting, overriding
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Drift, Memory, State, Trust
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.statements.contradictions import Conflict, contradiction

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Stale:
    memory: Memory
    files: tuple[Drift, ...]


@dataclass(frozen=True)
class Contradiction:
    older: Memory
    newer: Memory
    reason: Conflict


def stale(txn: ReadTransaction) -> list[Stale]:
    """The memories whose files have gone or changed a lot, newest first."""
    check = DriftCheck(txn.view.worktree)
    anchored = _kept(txn, "anchored", txn.tables.memories.anchored)
    return [Stale(x, files) for x in reversed(anchored) if (files := tuple(check.of(x.anchors)))]


def accept(txn: WriteTransaction, prefix: str) -> Memory:
    """Record its files as they are now, and let go of those that are gone."""
    memory, worktree = txn.find_active(prefix), txn.view.worktree
    if worktree is None or not memory.anchors:
        raise Refused(f"{txn.short_id(memory)} has no files here, so there is nothing to accept.")
    anchors = tuple(filter(None, map(worktree.recorded, memory.anchors)))
    if anchors == memory.anchors:
        return memory
    return txn.save(replace(memory, anchors=anchors), "accept")


def contradictions(txn: ReadTransaction) -> list[Contradiction]:
    """The pairs that nobody has settled, newest first."""
    suspects = _kept(txn, "suspects", partial(_suspects, txn.tables))
    by_doc = txn.tables.memories.by_docs({doc for pair in suspects for doc in pair})
    found = []
    for pair, reason in suspects.items():
        older, newer = sorted((by_doc[doc] for doc in pair), key=lambda each: each.updated)
        meet = older.task == newer.task or None in (older.task, newer.task)
        if meet and not both_hold(older, newer):
            found.append(Contradiction(older, newer, reason))
    return sorted(found, key=lambda x: (x.newer.updated, x.older.updated), reverse=True)


def keep(txn: WriteTransaction, prefix: str, over: str) -> Memory:
    """Confirm one memory, and let it supersede the other, or override it if that is personal."""
    kept, other = _pair(txn, prefix, over)
    kept = overriding(inheriting(replace(kept, trust=Trust.CONFIRMED), [other]), [other])
    if other.id in kept.overrides:
        return txn.save(kept, "settle")
    txn.save(replace(kept, supersedes=kept.supersedes or other.id), "settle")
    txn.save(replace(other, state=State.SUPERSEDED, superseded_by=kept.id), "supersede")
    return txn.find_memory(kept.id)


def keep_both(txn: WriteTransaction, first: str, second: str) -> tuple[Memory, Memory]:
    # A project's memory carries the mark, so that a personal one does not gather every project's.
    one, other = sorted(_pair(txn, first, second), key=lambda each: each.project is None)
    if not both_hold(one, other):
        one = txn.save(replace(one, settled=(*one.settled, _mark(one, other))), "settle")
    return one, other


def both_hold(one: Memory, other: Memory) -> bool:
    is_overridden = one.id in other.overrides or other.id in one.overrides
    return is_overridden or _mark(one, other) in (*one.settled, *other.settled)


def _mark(*pair: Memory) -> str:
    """Names both texts by when they were written, so that it keeps nothing of a purged one."""
    versions = sorted(f"{each.id}@{each.updated.timestamp()}" for each in pair)
    return hashlib.sha256(" ".join(versions).encode()).hexdigest()[:16]


def _pair(txn: WriteTransaction, first: str, second: str) -> tuple[Memory, Memory]:
    one, other = txn.find_active(first), txn.find_active(second)
    if one.id == other.id:
        raise Refused("Both ids name the same memory. `afterword review list` shows the pairs.")
    return one, other


def _kept(txn: ReadTransaction, name: str, read: Callable[[Visibility], _Value]) -> _Value:
    """What `read` finds in the project, which is reused until a memory changes."""
    tables, view = txn.tables, txn.whole_project
    return tables.memo.get(name, (view, tables.memories.version()), lambda: read(view))


def _suspects(tables: Tables, view: Visibility) -> dict[tuple[int, int], Conflict]:
    claims = tables.memories.claims(view)
    # A change leaves nearly all pairs as they were, and comparing their texts is the slow part.
    verdicts: dict[int, Conflict | None] = tables.memo.get("verdicts", None, dict)
    earlier, suspects = verdicts.copy(), {}
    verdicts.clear()
    for first, second in neighbours({doc: terms for doc, (_, terms) in claims.items()}):
        key = hash(texts := (claims[first][0], claims[second][0]))
        reason = verdicts[key] = earlier[key] if key in earlier else contradiction(*texts)
        if reason:
            suspects[first, second] = reason
    return suspects
