"""Work that a host's engine does beside its turns."""

import time
from contextlib import suppress
from pathlib import Path

from afterword.agent.jobs.capture import CaptureJob
from afterword.agent.jobs.commits import CommitsJob
from afterword.agent.jobs.embed import EmbedJob
from afterword.agent.jobs.harvest import HarvestJob
from afterword.agent.jobs.outbox import OutboxJob
from afterword.agent.jobs.snapshot import SnapshotJob
from afterword.agent.jobs.sync import SyncJob
from afterword.errors import AfterwordError, LibraryLocked
from afterword.history import harvest
from afterword.runtime import Runtime

_MOST_CATCH_UP_SECONDS = 10.0


class JobManager:
    """`harvest` and `embed` can raise AfterwordError. Neither creates the library."""

    def __init__(self, runtime: Runtime, host: str) -> None:
        self._runtime = runtime
        self._host = host
        self._embedder = EmbedJob(runtime.locations)
        self._harvester = HarvestJob()
        self._commits = CommitsJob(runtime.locations.library)
        self._courier = OutboxJob(runtime.locations, host)
        self._archivist = SnapshotJob(runtime.locations)
        self._syncer = SyncJob(runtime.locations)
        self._started = time.time()
        self._was_locked = False
        self.scribe = CaptureJob(runtime, self._embedder.wake)

    def harvest(self, created_before: float | None = None) -> None:
        if self._runtime.database.exists():
            if self._runtime.layers().resolve().captures:
                harvest.allow(self._runtime, self._host, self._started)
            self._harvester.start(self._runtime.host_settings, created_before or self._started)
            harvest.note_plugin(self._runtime, self._started)

    def harvest_after_lock(self) -> None:
        """Once a locked library is open again, catch up on the turns that it missed."""
        try:
            self._runtime.database.exists()
        except LibraryLocked:
            self._was_locked = True
            raise
        if self._was_locked:
            self._was_locked = False
            self._harvester.stop()
            self._harvester = HarvestJob()
            self.harvest(time.time())

    def finish_hooks_work(self) -> None:
        """Harvest what no hook saw, such as an interrupted turn that was its session's last."""
        if self._runtime.database.exists():
            self._harvester.start(self._runtime.host_settings, self._started)

    def follow_commits(self, folder: Path) -> None:
        self._commits.watch(folder, self._runtime.host_settings)

    def embed(self) -> None:
        meaning = self._runtime.embedder()
        if meaning and self._runtime.database.exists():
            meaning.warm_up()
        # Even without a library, which a hook may create at any moment.
        self._embedder.use(meaning)

    def catch_up(self, *, without: str | None = None) -> None:
        """Let what was just said become searchable, leaving a recall half of its time."""
        # Unreadable settings are for the request itself to report.
        with suppress(AfterwordError):
            seconds = self._runtime.layers().resolve().recall_timeout / 2
            self.scribe.catch_up(min(seconds, _MOST_CATCH_UP_SECONDS), without=without)

    def close(self) -> None:
        self._courier.stop()
        self._syncer.stop()
        self._archivist.stop()
        self._harvester.stop()
        self._commits.stop()
        self.scribe.stop()
        self._embedder.stop()
