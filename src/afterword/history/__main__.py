"""An engine's background subprocess: harvests session logs or, given a folder, reads its commits.

It is a separate process so that it cannot slow a turn.
"""

import json
import os
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

from afterword.errors import AfterwordError
from afterword.history import harvest, retention
from afterword.history.commits import read_commits
from afterword.history.dedupe_job import fold_duplicates
from afterword.history.excerpts.job import catch_up
from afterword.locations import Locations
from afterword.runtime import Runtime


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    with closing(Runtime(Locations.find())) as runtime, suppress(AfterwordError):
        runtime.host_settings = json.loads(sys.stdin.buffer.readline())
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        match sys.argv[1:]:
            case [folder]:
                read_commits(runtime, Path(folder))
                return
            case ["--created-before", moment]:
                harvest.harvest_unasked(runtime, float(moment))
            case _:
                harvest.harvest_unasked(runtime)
        catch_up(runtime.database)
        retention.prune(runtime)
        fold_duplicates(runtime)


def _exit_with_parent() -> None:
    # Each batch is a transaction, so the next harvest simply goes on from here.
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
