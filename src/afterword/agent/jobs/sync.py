"""Background job that syncs periodically."""

import subprocess
import sys
import threading
from contextlib import closing, suppress

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.runtime.resources import Runtime
from afterword.store.sync.state import SyncState

INITIAL_DELAY_SECONDS = 5.0
INTERVAL_SECONDS = 120.0
_TIMEOUT_SECONDS = 1800.0


class SyncJob:
    """Runs each sync in a subprocess, but only where sync is set up and memory is on."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._is_stopping = threading.Event()
        threading.Thread(target=self._run, name="syncer", daemon=True).start()

    def stop(self) -> None:
        """Signal the thread. A sync in progress runs to completion."""
        self._is_stopping.set()

    def _run(self) -> None:
        delay = INITIAL_DELAY_SECONDS
        while not self._is_stopping.wait(delay):
            delay = INTERVAL_SECONDS
            with suppress(AfterwordError, OSError, subprocess.TimeoutExpired):
                if self._should_sync():
                    subprocess.run(
                        [sys.executable, "-P", "-m", "afterword.sync"],
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        timeout=_TIMEOUT_SECONDS,
                        check=False,
                    )

    def _should_sync(self) -> bool:
        with closing(Runtime(self._locations)) as runtime:
            if not runtime.is_in_use():
                return False
            with runtime.database.read() as tables:
                return SyncState(tables.connection).binding() is not None
