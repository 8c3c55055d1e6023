"""Background job that derives excerpts, embeds new records and detects reversals."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from afterword.agent.jobs import heap
from afterword.errors import AfterwordError
from afterword.files import try_lock
from afterword.history.excerpts.job import refresh_excerpts
from afterword.locations import Locations
from afterword.recall.embedding_backlog import EmbeddingBacklog
from afterword.recall.excerpts.reversal_job import refresh_reversals
from afterword.recall.semantic import Embedder
from afterword.store.database import Database
from afterword.store.tables import Tables

POLL_SECONDS = 2.0
"""How often to poll for other processes' writes. A hook embeds nothing itself."""

# Short, since it competes with turns for the GIL. A harvest handles a long backlog.
_DERIVE_SECONDS = 0.05
_PASS_SECONDS = 10.0
_STOP_WAIT_SECONDS = 2.0
_LAST_REVERSALS_SECONDS = 0.5


class EmbedJob:
    """Derives excerpts and embeds new records, on a worker thread with its own connection."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._embedder: Embedder | None = None
        self._is_in_use = False
        self._linked: Tables | None = None
        """The state of the library in which all reversals were last found to be stored."""
        self._has_work = threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="embed", daemon=True)
        self._thread.start()

    def use(self, embedder: Embedder | None) -> None:
        self._embedder, self._is_in_use = embedder, True
        self.wake()

    def wake(self) -> None:
        self._has_work.set()

    def stop(self) -> None:
        self._is_stopping = True
        self._has_work.set()
        self._thread.join(_STOP_WAIT_SECONDS)

    def _run(self) -> None:
        with closing(Database(self._locations, scans=True)) as database:
            while True:
                was_woken = self._has_work.wait(POLL_SECONDS)
                # In this order, or a `stop` between the two would be missed.
                self._has_work.clear()
                if self._is_stopping:
                    break
                try:
                    if database.exists():
                        refresh_excerpts(database, _DERIVE_SECONDS)
                    if (embedder := self._embedder) and database.exists():
                        self._embed(embedder, database)
                    if not was_woken:
                        self._link(database, self._has_work.is_set)
                except (AfterwordError, OSError) as error:
                    if was_woken:
                        logging.getLogger(__name__).warning("embedding: %s", type(error).__name__)
                heap.release_free_pages()
            # A headless session ends before the job is ever idle.
            deadline = time.monotonic() + _LAST_REVERSALS_SECONDS
            with suppress(AfterwordError, OSError), database.busy_timeout(_LAST_REVERSALS_SECONDS):
                self._link(database, lambda: time.monotonic() > deadline)

    def _link(self, database: Database, should_stop: Callable[[], bool]) -> None:
        if self._is_in_use and database.exists():
            with database.read() as tables:
                is_unchanged = tables is self._linked
            if is_unchanged:
                return
            # Every engine sees the same change, and the others can use this one's result.
            with try_lock(self._locations.library.with_name("reversals.lock")) as has_lock:
                if has_lock and refresh_reversals(database, self._embedder, should_stop):
                    self._linked = tables

    def _embed(self, embedder: Embedder, database: Database) -> None:
        # Only an explicit search uses the vectors of messages, and many sessions make none.
        embedder.load_vectors(database, ("memory", "passage", "excerpt"))
        deadline = time.monotonic() + _PASS_SECONDS
        # Engines share one model, so several on the same long backlog would only slow it down.
        with try_lock(self._locations.library.with_name("embedding.lock")) as has_lock:
            for _ in EmbeddingBacklog(embedder).embed(database, history=has_lock):
                # Starting over puts a new memory ahead of a long backlog of history.
                if self._has_work.is_set() or time.monotonic() > deadline:
                    self.wake()
                    return
