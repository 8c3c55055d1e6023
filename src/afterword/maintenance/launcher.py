"""Starts the subprocess that stores queued saves, reindexes, and takes the daily snapshot.

It is detached, so hooks, commands and programs get these without waiting and without an engine.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.processes import start_detached
from afterword.runtime.resources import Runtime

POLL_SECONDS = 1800.0
_REINDEX_RETRY_SECONDS = 60.0
# Skip libraries younger than this, so that temporary ones, as in tests, start no process.
_MIN_LIBRARY_AGE_SECONDS = 600.0


def start_if_due(runtime: Runtime) -> None:
    """Start the subprocess if it has work. Costs a few file lookups, and never raises."""
    locations = runtime.locations
    with suppress(OSError, AfterwordError):
        if runtime.database.damage.is_current():
            return
        if _is_snapshot_due(runtime) or has_queued_saves(locations) or _is_reindex_due(runtime):
            start(locations)


def has_queued_saves(locations: Locations) -> bool:
    folder = locations.queued_saves
    return folder.is_dir() and any(folder.glob("*.save"))


def start(locations: Locations) -> None:
    """Start the subprocess, detached. A failure to start is ignored."""
    folders = map(str, (locations.data_dir, locations.config_dir, locations.models_dir))
    start_detached("afterword.maintenance", *folders)


def _is_snapshot_due(runtime: Runtime) -> bool:
    """Whether the daily snapshot is due.

    True at most once per `POLL_SECONDS`, so that a failing snapshot is not retried on every turn.
    """
    locations, now = runtime.locations, time.time()
    marker = locations.library.with_name("snapshot-check")
    if _was_touched_within(marker, POLL_SECONDS):
        return False
    if 0 <= now - locations.device.stat().st_mtime < _MIN_LIBRARY_AGE_SECONDS:
        return False
    if not runtime.layers().resolve().daily_snapshots:
        return False
    from afterword.store.snapshots import Snapshots

    _touch(marker)
    return Snapshots(locations).is_daily_due()


def _is_reindex_due(runtime: Runtime) -> bool:
    """Whether the indexes are outdated. True at most once per `_REINDEX_RETRY_SECONDS`."""
    if not runtime.database.has_outdated_index:
        return False
    marker = runtime.locations.library.with_name("reindex-check")
    if _was_touched_within(marker, _REINDEX_RETRY_SECONDS):
        return False
    _touch(marker)
    return True


def _was_touched_within(marker: Path, seconds: float) -> bool:
    try:
        # Use the absolute difference, since the clock may have been set back.
        return abs(time.time() - marker.stat().st_mtime) < seconds
    except FileNotFoundError:
        return False


def _touch(marker: Path) -> None:
    now = time.time()
    marker.touch(0o600)
    os.utime(marker, (now, now))
