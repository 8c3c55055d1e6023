"""The maintenance subprocess: stores queued saves, reindexes, then takes the daily snapshot.

Its arguments are the folders of the library's `Locations`.
"""

import os
import sys
from contextlib import closing, suppress
from pathlib import Path

from afterword.errors import AfterwordError
from afterword.locations import Locations
from afterword.maintenance import daily_snapshot, queue_when_busy
from afterword.runtime.resources import Runtime
from afterword.store.reindex_job import reindex_outdated

_LOCK_WAIT_SECONDS = 600.0


def main() -> None:
    locations = Locations(*map(Path, sys.argv[1:]))
    # A later process retries whatever fails, and damage is recorded for `status`.
    with suppress(AfterwordError, OSError):
        queue_when_busy.store_all(locations, _LOCK_WAIT_SECONDS)
    if hasattr(os, "nice"):
        os.nice(10)
    with closing(Runtime(locations)) as runtime:
        with suppress(AfterwordError, OSError):
            reindex_outdated(runtime.database)
        with suppress(AfterwordError, OSError):
            daily_snapshot.take_daily(runtime)


if __name__ == "__main__":
    main()
