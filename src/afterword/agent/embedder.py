"""Embeds in the background."""

import logging
import threading
from contextlib import closing

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.recall.meaning import Meaning
from afterword.store.database import Database

_STOP_WAIT_SECONDS = 2.0


class Embedder:
    """Gives new records their vectors, on a thread and a connection of its own."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._meaning: Meaning | None = None
        self._has_work = threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="embedder", daemon=True)
        self._thread.start()

    def wake(self, meaning: Meaning | None = None) -> None:
        self._meaning = meaning or self._meaning
        self._has_work.set()

    def stop(self) -> None:
        self._is_stopping = True
        self._has_work.set()
        self._thread.join(_STOP_WAIT_SECONDS)

    def _run(self) -> None:
        with closing(Database(self._locations)) as database:
            while self._has_work.wait():
                # In this order, or a `stop` between the two would be missed.
                self._has_work.clear()
                if self._is_stopping:
                    return
                try:
                    if self._meaning is None:
                        continue
                    self._meaning.load_vectors(database)
                    for _ in self._meaning.embed_backlog(database):
                        # Starting over puts a new memory ahead of a long backlog of history.
                        if self._has_work.is_set():
                            break
                except AfterwordError as error:
                    logging.getLogger(__name__).warning("embedding: %s", type(error).__name__)
