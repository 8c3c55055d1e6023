"""Rewrites a library or a snapshot, so that its pages keep no purged bytes."""

from typing import get_args

import apsw

from afterword.store.atomic import atomic
from afterword.store.batched_write import yield_lock
from afterword.store.search_index import Corpus, compact, is_large


def rebuild_and_vacuum(connection: apsw.Connection) -> None:
    """Rewrite the term indexes and VACUUM, so that no deleted text remains in any page."""
    corpora = get_args(Corpus)
    is_slow = any(is_large(connection, corpus) for corpus in corpora)
    for corpus in corpora:
        if is_slow:
            yield_lock()
        with atomic(connection, "BEGIN IMMEDIATE"):
            compact(connection, corpus)
    if is_slow:
        yield_lock()
    connection.execute("VACUUM")
