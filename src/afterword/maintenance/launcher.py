"""Starts the process that takes the daily snapshot and stores queued saves.

No hook, command or program waits for it, so none of them needs an engine for either.
"""

import os
import sys
import time
from contextlib import suppress

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.runtime import Runtime

LOOK_SECONDS = 1800.0
# A throwaway library, as in a program's tests, is gone by then, and starts no process.
_NEW_SECONDS = 600.0


def start_if_due(runtime: Runtime) -> None:
    """Costs a few file look-ups, and never raises."""
    places = runtime.locations
    with suppress(OSError, AfterwordError):
        if runtime.database.damage.is_current():
            return
        if _is_snapshot_due(runtime) or has_queued_saves(places):
            start(places)


def has_queued_saves(locations: Locations) -> bool:
    folder = locations.queued_saves
    return folder.is_dir() and any(folder.glob("*.save"))


def start(locations: Locations) -> None:
    import subprocess  # Slow to import, and seldom needed.
    import threading

    folders = map(str, (locations.data_dir, locations.config_dir, locations.models_dir))
    with suppress(OSError):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "afterword.maintenance", *folders],
            # A host waits until a hook's pipes are closed, and may end its process group.
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            cwd=locations.data_dir.anchor,
        )
        threading.Thread(target=process.wait, daemon=True).start()


def _is_snapshot_due(runtime: Runtime) -> bool:
    """True at most once in LOOK_SECONDS, so that one that fails is not tried at each turn."""
    places, moment = runtime.locations, time.time()
    looked = places.library.with_name("snapshot-check")
    with suppress(FileNotFoundError):
        # Either way round, since the clock may have been set back.
        if abs(moment - looked.stat().st_mtime) < LOOK_SECONDS:
            return False
    if 0 <= moment - places.device.stat().st_mtime < _NEW_SECONDS:
        return False
    if not runtime.layers().resolve().daily_snapshots:
        return False
    from afterword.store.snapshots import Snapshots

    looked.touch(0o600)
    os.utime(looked, (moment, moment))
    return Snapshots(places).is_daily_due()
