"""Syncs in the background."""

import subprocess
import sys
import threading
from contextlib import closing, suppress

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.runtime import Runtime
from afterword.store.sync.state import Remote

FIRST_SECONDS = 5.0
EVERY_SECONDS = 120.0
_LONGEST_SECONDS = 1800.0


class SyncJob:
    """Starts a process for each sync, but only where sync is set up and memory is on."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._is_stopping = threading.Event()
        threading.Thread(target=self._run, name="syncer", daemon=True).start()

    def stop(self) -> None:
        """A sync that is under way finishes by itself."""
        self._is_stopping.set()

    def _run(self) -> None:
        pause = FIRST_SECONDS
        while not self._is_stopping.wait(pause):
            pause = EVERY_SECONDS
            with suppress(AfterwordError, OSError, subprocess.TimeoutExpired):
                if self._is_wanted():
                    subprocess.run(
                        [sys.executable, "-P", "-m", "afterword.sync"],
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        timeout=_LONGEST_SECONDS,
                        check=False,
                    )

    def _is_wanted(self) -> bool:
        with closing(Runtime(self._locations)) as runtime:
            if not runtime.is_in_use():
                return False
            with runtime.database.read() as tables:
                return Remote(tables.connection).binding() is not None
