"""Reindexes, in the background, what an older analyzer indexed. See `index_state.py`.

Documents are updated in place, and each batch commits together with the job's position. So the
index stays complete and searchable throughout, and an interrupted job resumes where it stopped.
"""

from afterword.files import try_lock
from afterword.store.batched_write import yield_lock
from afterword.store.database import Database
from afterword.store.reindex import Reindexer

_WRITE_SECONDS = 0.05


def reindex_outdated(database: Database) -> None:
    """Reindex all outdated documents, unless another process is doing so. Raises LibraryError."""
    with database.read():
        if not database.has_outdated_index:
            return
    with try_lock(database.locations.library.with_name("reindex.lock")) as has_lock:
        while has_lock:
            # Analyzed under the write lock, so that no text purged meanwhile is indexed again.
            with database.write() as tables:
                if not Reindexer(tables).update_outdated(_WRITE_SECONDS):
                    return
            yield_lock()
