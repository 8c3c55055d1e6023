"""Takes the daily snapshot in the background."""

import threading
from contextlib import closing, suppress

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.maintenance import launcher
from afterword.runtime import Runtime

FIRST_LOOK_SECONDS = 20.0


class SnapshotJob:
    """On a thread and a connection of its own. One that fails is tried again later."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._is_stopping = threading.Event()
        threading.Thread(target=self._run, name="archivist", daemon=True).start()

    def stop(self) -> None:
        """It need not be waited for: a snapshot gets its name only once it is whole."""
        self._is_stopping.set()
        # For sessions that are always too short for the thread.
        launcher.start_if_due(Runtime(self._locations))

    def _run(self) -> None:
        seconds = FIRST_LOOK_SECONDS
        while not self._is_stopping.wait(seconds):
            from afterword.maintenance.backups import take_daily

            with suppress(AfterwordError, OSError), closing(Runtime(self._locations)) as runtime:
                take_daily(runtime)
            seconds = launcher.LOOK_SECONDS
