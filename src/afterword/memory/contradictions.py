"""Finds memories that contradict each other, and applies a person's verdict on a pair.

They are found on demand. So no write waits for it, and it makes no difference how a memory arrived.
What has been compared is stored, and a later search compares only the texts that are new.
"""

import hashlib
from dataclasses import dataclass, replace

from afterword.errors import Refused
from afterword.memory.candidate_pairs import candidate_pairs
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.supersede import apply_overrides, inherit
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, State, Trust
from afterword.store.comparisons import Compared
from afterword.text.statements.contradictions import Conflict, contradiction


@dataclass(frozen=True)
class Contradiction:
    """Two live memories that seem to contradict each other."""

    older: Memory
    newer: Memory
    reason: Conflict


def compare(txn: ReadTransaction, before: Compared, limit: int | None) -> tuple[Compared, int]:
    """Compare the memories that are new since `before`, and drop those that are no longer live.

    Only the newest `limit` are compared. Also returns how many that leaves.
    """
    comparisons = txn.tables.comparisons
    docs = txn.cached("comparable", comparisons.comparable)
    pairs = {pair: reason for pair, reason in before.pairs.items() if docs.issuperset(pair)}
    new = sorted(docs - before.docs, reverse=True)
    left = [] if limit is None else new[limit:]
    for first, second in sorted(candidate_pairs(txn.tables, set(new[:limit]), docs)):
        if reason := contradiction(comparisons.text(first), comparisons.text(second)):
            pairs[first, second] = reason
    return Compared(docs.difference(left) if left else docs, pairs), len(left)


def unresolved(txn: ReadTransaction, compared: Compared) -> list[Contradiction]:
    """Return the contradictions that the person has not settled, newest first."""
    pairs = compared.pairs
    by_doc = txn.tables.memories.by_docs({doc for pair in pairs for doc in pair})
    found = []
    for pair, reason in pairs.items():
        older, newer = sorted((by_doc[doc] for doc in pair), key=lambda each: each.updated)
        tasks_overlap = older.task == newer.task or None in (older.task, newer.task)
        if tasks_overlap and not is_resolved(older, newer):
            found.append(Contradiction(older, newer, reason))
    return sorted(found, key=lambda x: (x.newer.updated, x.older.updated), reverse=True)


def keep(txn: WriteTransaction, prefix: str, over: str) -> Memory:
    """Confirm one memory, and let it supersede the other, or override it if that is personal."""
    kept, other = _find_pair(txn, prefix, over)
    kept = apply_overrides(inherit(replace(kept, trust=Trust.CONFIRMED), [other]), [other])
    if other.id in kept.overrides:
        return txn.save(kept, "settle")
    txn.save(replace(kept, supersedes=kept.supersedes or other.id), "settle")
    txn.save(replace(other, state=State.SUPERSEDED, superseded_by=kept.id), "supersede")
    return txn.find_memory(kept.id)


def keep_both(txn: WriteTransaction, first: str, second: str) -> tuple[Memory, Memory]:
    """Record that two memories do not contradict each other."""
    # The key is stored on the project's memory, so a personal one does not collect every project's.
    one, other = sorted(_find_pair(txn, first, second), key=lambda each: each.project is None)
    if not is_resolved(one, other):
        one = txn.save(replace(one, settled=(*one.settled, _pair_key(one, other))), "settle")
    return one, other


def is_resolved(one: Memory, other: Memory) -> bool:
    """Whether the person kept both, or one overrides the other."""
    is_overridden = one.id in other.overrides or other.id in one.overrides
    return is_overridden or _pair_key(one, other) in (*one.settled, *other.settled)


def _pair_key(*pair: Memory) -> str:
    """Hash the pair's ids and edit times. Not their texts, so that a purged one leaves no trace."""
    versions = sorted(f"{each.id}@{each.updated.timestamp()}" for each in pair)
    return hashlib.sha256(" ".join(versions).encode()).hexdigest()[:16]


def _find_pair(txn: WriteTransaction, first: str, second: str) -> tuple[Memory, Memory]:
    one, other = txn.find_active(first), txn.find_active(second)
    if one.id == other.id:
        raise Refused("Both ids name the same memory. `afterword review list` shows the pairs.")
    return one, other
