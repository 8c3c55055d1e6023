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
from afterword.history.commits import index_commits
from afterword.history.excerpts.job import refresh_excerpts
from afterword.locations import Locations
from afterword.memory.dedupe_job import deduplicate_library
from afterword.runtime.resources import Runtime
from afterword.store.reindex_job import reindex_outdated


def main() -> None:
    with closing(Runtime(Locations.find())) as runtime, suppress(AfterwordError):
        runtime.host_settings = json.loads(sys.stdin.buffer.readline())
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        match sys.argv[1:]:
            case [folder]:
                index_commits(runtime, Path(folder))
                return
            case ["--created-before", moment]:
                harvest.harvest_in_background(runtime, float(moment))
            case _:
                harvest.harvest_in_background(runtime)
        refresh_excerpts(runtime.database)
        retention.prune(runtime)
        deduplicate_library(runtime.database, runtime.layers)
        reindex_outdated(runtime.database)


def _exit_with_parent() -> None:
    # Each batch is a transaction, so the next harvest simply goes on from here.
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
