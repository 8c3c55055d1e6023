"""Starts and stops the background jobs of an engine or MCP server."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.agent.jobs import heap, periodic
from afterword.agent.jobs.capture import CaptureJob
from afterword.agent.jobs.commits import CommitsJob
from afterword.agent.jobs.distill import DistillJob
from afterword.agent.jobs.embed import EmbedJob
from afterword.agent.jobs.harvest import HarvestJob
from afterword.agent.jobs.warm_up import WarmUpJob
from afterword.errors import AfterwordError, LibraryLocked
from afterword.history import harvest_permissions
from afterword.maintenance import launcher
from afterword.runtime.resources import Runtime

if TYPE_CHECKING:
    from afterword.agent.side_requests import SideRequests

_MAX_CATCH_UP_SECONDS = 10.0
# A request gives up the GIL at each of its many queries, and a busy job then keeps it this long.
_SWITCH_SECONDS = 0.0001


class JobManager:
    """Owns the background jobs.

    `harvest` and `embed` can raise AfterwordError. Neither creates the library.
    """

    def __init__(self, runtime: Runtime, host: str) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        heap.share_one_arena()
        self._runtime = runtime
        self._host = host
        self._embed_job = EmbedJob(runtime.locations)
        self._harvest_job = HarvestJob()
        self._warm_up_job = WarmUpJob(runtime)
        self._commits_job = CommitsJob(runtime.locations.library)
        self._periodic = (
            periodic.start_outbox(runtime.locations, host),
            periodic.start_snapshots(runtime.locations),
            periodic.start_sync(runtime.locations),
        )
        self._started_at = time.time()
        self._was_locked = False
        self.capture = CaptureJob(runtime, self._embed_job.wake)
        self.distill = DistillJob(runtime)

    def harvest(self, created_before: float | None = None) -> None:
        """Start the harvest of past sessions, if the library exists."""
        if self._runtime.database.exists():
            if self._runtime.layers().resolve().captures:
                harvest_permissions.allow(self._runtime, self._host, self._started_at)
            self._harvest_job.start(self._runtime.host_settings, created_before or self._started_at)
            harvest_permissions.record_plugin_start(self._runtime, self._started_at)

    def harvest_after_unlock(self) -> None:
        """Once a locked library is unlocked, harvest the turns that were missed."""
        try:
            self._runtime.database.exists()
        except LibraryLocked:
            self._was_locked = True
            raise
        if self._was_locked:
            self._was_locked = False
            self._harvest_job.stop()
            self._harvest_job = HarvestJob()
            self.harvest(time.time())

    def harvest_missed_by_hooks(self) -> None:
        """Harvest what no hook saw, such as an interrupted turn that was its session's last."""
        if self._runtime.database.exists():
            self._harvest_job.start(self._runtime.host_settings, self._started_at)

    def follow_commits(self, folder: Path) -> None:
        self._commits_job.watch(folder, self._runtime.host_settings)

    def embed(self) -> None:
        """Warm up the embedder and wake the embedding job."""
        embedder = self._runtime.embedder()
        if embedder and self._runtime.database.exists():
            embedder.warm_up()
        # Even without a library, which a hook may create at any moment.
        self._embed_job.use(embedder)
        self._warm_up_job.start(has_model=embedder is not None)

    def side_requests(self) -> "SideRequests":
        """Return a new source of requests for notes, for a plugin that reaches its host's model."""
        from afterword.agent.side_requests import SideRequests  # Needed only with `distill` on.

        return SideRequests(self._runtime, self._host, self.catch_up)

    def release_memory(self) -> None:
        """Call after a turn. Storing it makes this connection's cached pages stale anyway."""
        self._runtime.database.release_page_cache()
        heap.release_free_pages()

    def catch_up(self, *, without: str | None = None) -> None:
        """Wait for ended turns to become searchable, for at most half of the recall timeout."""
        # The request itself reports unreadable settings.
        with suppress(AfterwordError):
            seconds = self._runtime.layers().resolve().recall_timeout / 2
            self.capture.catch_up(min(seconds, _MAX_CATCH_UP_SECONDS), without=without)

    def close(self) -> None:
        self._warm_up_job.stop()
        for worker in self._periodic:
            worker.stop()
        # Covers sessions that always end before the snapshot job's first run.
        launcher.start_if_due(Runtime(self._runtime.locations))
        self._harvest_job.stop()
        self._commits_job.stop()
        self.distill.stop()
        self.capture.stop()
        self._embed_job.stop()
