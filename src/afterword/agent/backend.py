"""The entry point of a host's front end: a hook, the MCP server or the Harness engine."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.agent.host_profile import HostProfile
from afterword.agent.turns import Turns
from afterword.locations import Locations
from afterword.maintenance import launcher
from afterword.records import Author, Caller
from afterword.runtime.resources import Runtime, RuntimeMode
from afterword.runtime.workspace import Workspace
from afterword.settings import Settings

# A hook needs neither, and pays for each import.
if TYPE_CHECKING:
    from afterword.agent.jobs.manager import JobManager
    from afterword.api.library import Library


class Backend:
    """A process's open library, from which a front end gets its turn policy and its jobs."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.locations = runtime.locations

    @classmethod
    def open(cls, mode: RuntimeMode) -> "Backend":
        return cls(Runtime(Locations.find(), mode=mode))

    @property
    def is_engine(self) -> bool:
        """Whether this process outlives an event."""
        return self.runtime.mode == "engine"

    def close(self) -> None:
        self.runtime.close()

    def request(self) -> AbstractContextManager[None]:
        """In this block, all calls share one snapshot of the settings and the project location."""
        return self.runtime.request()

    def turns(self, host: HostProfile) -> Turns:
        """Return a new turn policy for the host."""
        return Turns(self.runtime, host)

    def start_jobs(self, host: str) -> "JobManager":
        """Start the background jobs of a long-running process."""
        from afterword.agent.jobs.manager import JobManager

        return JobManager(self.runtime, host)

    def finish_event(self, turns: Turns) -> None:
        """Write the usage events and start the work that is due, in a process that has no jobs."""
        turns.usage.flush(self.runtime)
        launcher.start_if_due(self.runtime)
        turns.distill.start_due()

    def settings(self) -> Settings:
        """Return the settings that apply outside any project."""
        return self.runtime.layers().resolve()

    def set_host_settings(self, settings: Mapping[str, object]) -> None:
        """Apply the settings from the host's own configuration."""
        self.runtime.host_settings = settings

    def record_capture_settings(self) -> None:
        """Record the settings file's `mode` and `capture`, which a later harvest must respect."""
        self.runtime.record_capture_settings()

    def is_in_use(self) -> bool:
        """Whether memory is enabled, if only read-only, in at least one project."""
        return self.runtime.is_in_use()

    def library(self, host: str) -> "Library":
        """Return an agent's library, for a request that names no session."""
        from afterword.api.library import Library

        return Library(self._workspace(host))

    def count_memories(self, host: str) -> int:
        """Count the live memories of all projects."""
        with self._workspace(host).read_unchecked() as txn:
            return txn.tables.memories.count_in_all_projects(txn.view)

    def _workspace(self, host: str) -> Workspace:
        return Workspace(self.runtime, Path.home(), Caller(Author.AGENT, host))
