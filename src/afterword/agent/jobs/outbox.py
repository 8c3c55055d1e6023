"""Background job that retries the notification outbox."""

import threading
from contextlib import closing, suppress
from pathlib import Path

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.records import Author, Caller
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.projects.detection import NO_LOCATION

POLL_SECONDS = 15.0


class OutboxJob:
    """Retries due notifications, on a worker thread with its own connection.

    Library errors are ignored here, since the next turn reports them.
    """

    def __init__(self, locations: Locations, host: str) -> None:
        self._locations = locations
        self._caller = Caller(Author.AGENT, host)
        self._is_stopping = threading.Event()
        threading.Thread(target=self._run, name="courier", daemon=True).start()

    def stop(self) -> None:
        """Signal the thread without joining it: the outbox survives a process exit at any point."""
        self._is_stopping.set()

    def _run(self) -> None:
        while not self._is_stopping.wait(POLL_SECONDS):
            with suppress(AfterwordError), closing(Runtime(self._locations)) as runtime:
                if "notify_chat" in runtime.layers().file and runtime.is_in_use():
                    from afterword.notify.notifier import Notifier

                    Notifier(Workspace(runtime, Path(), self._caller, NO_LOCATION)).retry_due()
