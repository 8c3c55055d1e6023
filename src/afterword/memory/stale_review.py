"""Finds stale memories, whose anchored files have drifted, and lets a person accept the drift.

They are found on demand. So no write waits for it, and it makes no difference how a memory arrived.
"""

from dataclasses import dataclass, replace

from afterword.errors import Refused
from afterword.git.staleness import DriftCheck, refresh_anchor
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Drift, Memory
from afterword.store.review_queries import AnchorScan, ReviewQueries


@dataclass(frozen=True)
class StaleMemory:
    """A memory whose anchored files have been deleted or have changed substantially."""

    memory: Memory
    files: tuple[Drift, ...]


def find_stale(txn: ReadTransaction, scan: AnchorScan) -> list[StaleMemory]:
    """Return the memories whose files are deleted or substantially changed, newest first."""
    check = DriftCheck(txn.view.worktree)
    docs = ReviewQueries(txn.tables.connection).anchored(txn.whole_project, scan)
    anchored = txn.tables.memories.by_docs(docs).values()
    return [
        StaleMemory(x, files) for x in reversed(anchored) if (files := tuple(check.of(x.anchors)))
    ]


def accept(txn: WriteTransaction, prefix: str) -> Memory:
    """Record the current signatures of its files, and drop the anchors of deleted ones."""
    memory, worktree = txn.find_active(prefix), txn.view.worktree
    if worktree is None or not memory.anchors:
        raise Refused(f"{txn.short_id(memory)} has no files here, so there is nothing to accept.")
    anchors = tuple(filter(None, (refresh_anchor(worktree, x) for x in memory.anchors)))
    if anchors == memory.anchors:
        return memory
    return txn.save(replace(memory, anchors=anchors), "accept")
