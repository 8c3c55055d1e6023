"""A workspace whose writes are thrown away, so that a preview is the import itself."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from afterword.recall.wiki import Wiki
from afterword.runtime import Runtime, Workspace
from afterword.store.rehearsal import Rehearsal


@contextmanager
def rehearsing(workspace: Workspace) -> Iterator[Workspace]:
    real = workspace.runtime
    real.layers()  # A fault in the settings should name their file, and not its copy.
    with TemporaryDirectory(prefix="afterword-") as folder:
        places = replace(real.locations, data_dir=Path(folder), config_dir=Path(folder))
        places.library.parent.mkdir()
        # These decide what is captured.
        for name in ("settings", "uncaptured", "deferred_switches"):
            source, copy = getattr(real.locations, name), getattr(places, name)
            if source.exists():
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, copy)
        with closing(Runtime(places)) as runtime:
            runtime.host_settings = real.host_settings
            runtime.database = Rehearsal(real.database, places)
            runtime.wiki = Wiki(runtime.database)
            yield replace(workspace, runtime=runtime)
