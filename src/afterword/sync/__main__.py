"""Background sync, which an engine starts as a subprocess so that it cannot slow a turn."""

import os
from contextlib import closing, suppress
from pathlib import Path

from afterword.errors import AfterwordError
from afterword.history.excerpts.job import refresh_excerpts
from afterword.locations import Locations
from afterword.records import SYSTEM_HOST, Author, Caller
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import NO_LOCATION
from afterword.sync.service import exchange


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    # A failure is recorded for `status` and `doctor`.
    with closing(Runtime(Locations.find())) as runtime, suppress(AfterwordError):
        workspace = Workspace(runtime, Path(), Caller(Author.PERSON, SYSTEM_HOST), NO_LOCATION)
        if exchange(workspace).stats.received:
            # An engine derives only a little between turns. It embeds them, as it has the model.
            refresh_excerpts(runtime.database)


if __name__ == "__main__":
    main()
