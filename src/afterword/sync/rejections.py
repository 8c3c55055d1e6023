"""Syncs the rejection of an excerpt as a keyed hash, since its text stays local like history.

A copy of the sender's library has the same excerpt, and rejects it too.
"""

from collections.abc import Iterable, Iterator

from afterword.memory import excerpt_verdicts
from afterword.memory.write_transaction import system_transaction
from afterword.records import ExcerptKind, State
from afterword.settings import Settings
from afterword.store.memory_queries import VERDICT_SCORE
from afterword.store.projects.table import leader_of
from afterword.store.sync.state import SyncEntry
from afterword.store.tables import Tables
from afterword.sync.batches import Rejection

_PURPOSE = "rejected excerpt"
_REJECTED = (VERDICT_SCORE, State.REJECTED)


def collect_outgoing(tables: Tables, entries: Iterable[SyncEntry]) -> Iterator[Rejection]:
    """Yield the rejections of excerpts that are among the outgoing entries."""
    for header in (x.header for x in entries if x.body is None and x.header.action == "reject"):
        memory = tables.memories.get(header.subject)
        if memory and memory.project and (memory.score, memory.state) == _REJECTED:
            digest = tables.identity.digest(_PURPOSE, memory.text)
            yield Rejection(header.id, memory.project, digest)


def apply_received(tables: Tables, rejections: Iterable[Rejection], settings: Settings) -> None:
    """Reject the local excerpts whose text matches a received rejection."""
    digests: dict[str, set[str]] = {}
    for each in rejections:
        digests.setdefault(leader_of(tables.connection, each.project), set()).add(each.digest)
    for project, rejected in digests.items():
        txn = system_transaction(tables, project, settings)
        docs = tables.excerpts.of_kinds(txn.view, ExcerptKind)
        for excerpt in tables.excerpts.by_docs(docs).values():
            if not rejected.isdisjoint(tables.identity.digests(_PURPOSE, excerpt.text)):
                excerpt_verdicts.reject(txn, excerpt)
