"""Background job that takes the daily snapshot."""

import threading
from contextlib import closing, suppress

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.maintenance import launcher
from afterword.runtime.resources import Runtime

INITIAL_DELAY_SECONDS = 20.0


class SnapshotJob:
    """Takes the snapshot on a worker thread with its own connection. A failure is retried later."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._is_stopping = threading.Event()
        threading.Thread(target=self._run, name="archivist", daemon=True).start()

    def stop(self) -> None:
        """Signal the thread without joining it: a snapshot gets its name only once complete."""
        self._is_stopping.set()
        # Covers sessions that always end before the thread's first check.
        launcher.start_if_due(Runtime(self._locations))

    def _run(self) -> None:
        seconds = INITIAL_DELAY_SECONDS
        while not self._is_stopping.wait(seconds):
            from afterword.maintenance.backups import take_daily

            with suppress(AfterwordError, OSError), closing(Runtime(self._locations)) as runtime:
                take_daily(runtime)
            seconds = launcher.POLL_SECONDS
