"""A timer thread, and the jobs that run on one: the daily snapshot, outbox retries and sync."""

import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.maintenance import launcher
from afterword.records import Author, Caller
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import NO_LOCATION
from afterword.store.sync.state import SyncState

SNAPSHOT_DELAY_SECONDS = 20.0
OUTBOX_INTERVAL_SECONDS = 15.0
SYNC_DELAY_SECONDS = 5.0
SYNC_INTERVAL_SECONDS = 120.0
_SYNC_TIMEOUT_SECONDS = 1800.0

JOB_ERRORS = (AfterwordError, OSError, subprocess.TimeoutExpired)
"""The errors that a job ignores: its next run retries, and a turn reports a broken library."""


class PeriodicWorker:
    """A daemon thread that runs `job` after `delay` seconds, and `interval` after each run."""

    def __init__(
        self, name: str, job: Callable[[], None], *, delay: float, interval: float
    ) -> None:
        self.is_stopping = False
        self._woken = threading.Event()
        threading.Thread(
            target=self._run, args=(job, delay, interval), name=name, daemon=True
        ).start()

    def wake(self) -> None:
        """Run the job now, or right after the run in progress."""
        self._woken.set()

    def stop(self) -> None:
        """Start no further run. Does not join, so a job must survive an exit at any point."""
        self.is_stopping = True
        self._woken.set()

    def _run(self, job: Callable[[], None], delay: float, interval: float) -> None:
        while True:
            self._woken.wait(delay)
            # In this order, or a `stop` between the two would be missed.
            self._woken.clear()
            if self.is_stopping:
                return
            with suppress(*JOB_ERRORS):
                job()
            delay = interval


def start_snapshots(locations: Locations) -> PeriodicWorker:
    job = partial(_take_snapshot, locations)
    return PeriodicWorker(
        "snapshot", job, delay=SNAPSHOT_DELAY_SECONDS, interval=launcher.POLL_SECONDS
    )


def start_outbox(locations: Locations, host: str) -> PeriodicWorker:
    job = partial(_retry_outbox, locations, Caller(Author.AGENT, host))
    return PeriodicWorker(
        "outbox", job, delay=OUTBOX_INTERVAL_SECONDS, interval=OUTBOX_INTERVAL_SECONDS
    )


def start_sync(locations: Locations) -> PeriodicWorker:
    job = partial(_sync, locations)
    return PeriodicWorker("sync", job, delay=SYNC_DELAY_SECONDS, interval=SYNC_INTERVAL_SECONDS)


def _take_snapshot(locations: Locations) -> None:
    from afterword.maintenance.daily_snapshot import take_daily

    with closing(Runtime(locations)) as runtime:
        take_daily(runtime)


def _retry_outbox(locations: Locations, caller: Caller) -> None:
    with closing(Runtime(locations)) as runtime:
        if "notify_chat" in runtime.layers().file and runtime.is_in_use():
            from afterword.api.notifier import Notifier

            Notifier(Workspace(runtime, Path(), caller, NO_LOCATION)).retry_due()


def _sync(locations: Locations) -> None:
    """Sync in a subprocess, which outlives a stop, if sync is set up and memory is on."""
    with closing(Runtime(locations)) as runtime:
        if not runtime.is_in_use():
            return
        with runtime.database.read() as tables:
            if SyncState(tables.connection).binding() is None:
                return
    subprocess.run(
        [sys.executable, "-P", "-m", "afterword.sync"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=_SYNC_TIMEOUT_SECONDS,
        check=False,
    )
