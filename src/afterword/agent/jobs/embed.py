"""Derives excerpts and embeds in the background."""

import logging
import threading
import time
from contextlib import closing

from afterword.errors import AfterwordError
from afterword.files import held_alone
from afterword.history.excerpts.job import catch_up
from afterword.locations import Locations
from afterword.recall.semantic import Embedder
from afterword.store.database import Database

LOOK_SECONDS = 2.0
"""How often it looks for what other processes wrote. A hook embeds nothing itself."""

# Short, since it competes with turns for the interpreter. A harvest takes on a long backlog.
_DERIVE_SECONDS = 0.05
_PASS_SECONDS = 10.0
_STOP_WAIT_SECONDS = 2.0


class EmbedJob:
    """Gives new records their vectors, on a thread and a connection of its own."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._meaning: Embedder | None = None
        self._has_work = threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="embedder", daemon=True)
        self._thread.start()

    def use(self, meaning: Embedder | None) -> None:
        self._meaning = meaning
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
                was_woken = self._has_work.wait(LOOK_SECONDS)
                # In this order, or a `stop` between the two would be missed.
                self._has_work.clear()
                if self._is_stopping:
                    return
                try:
                    if database.exists():
                        catch_up(database, _DERIVE_SECONDS)
                    if (meaning := self._meaning) and database.exists():
                        self._embed(meaning, database)
                except (AfterwordError, OSError) as error:
                    if was_woken:
                        logging.getLogger(__name__).warning("embedding: %s", type(error).__name__)

    def _embed(self, meaning: Embedder, database: Database) -> None:
        meaning.load_vectors(database)
        ends_at = time.monotonic() + _PASS_SECONDS
        # Engines share one model, so several on the same long backlog would only slow it down.
        with held_alone(self._locations.library.with_name("embedding.lock")) as is_alone:
            for _ in meaning.embed_backlog(database, history=is_alone):
                # Starting over puts a new memory ahead of a long backlog of history.
                if self._has_work.is_set() or time.monotonic() > ends_at:
                    self.wake()
                    return
