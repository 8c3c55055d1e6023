"""A long-lived connection to the library, for front ends that show any of its projects."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from afterword.api.access import Facade, open_to_agents
from afterword.api.library import Library
from afterword.host_specs.shell_caller import shell_caller
from afterword.locations import Locations
from afterword.memory.permissions import require_person
from afterword.projects import manage
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import NO_LOCATION


class Connection(Facade):
    """One open database and model, shared by the libraries that it returns, which need no closing.

    One thread uses it at a time.
    """

    @open_to_agents
    def close(self) -> None:
        self._workspace.runtime.close()

    @open_to_agents
    def request(self) -> AbstractContextManager[None]:
        """In this block, all calls share one snapshot of the settings and the project locations."""
        return self._workspace.runtime.request()

    @open_to_agents
    def library(self, project: str | None = None, *, folder: Path | None = None) -> Library:
        """Return the library of the project with this full id, or else of `folder`.

        With neither, it is that of the connection's own project, if any. Raises NotFound.
        """
        workspace = replace(self._workspace, cwd=folder, at=None) if folder else self._workspace
        if project is not None:
            require_person(workspace.caller, "list the projects")
            workspace = manage.by_id(workspace, project)
        return Library(workspace)

    @open_to_agents
    def use_host_settings(self, values: Mapping[str, object]) -> None:
        """Apply the settings that a host has in its own configuration."""
        self._workspace.runtime.host_settings = values

    @open_to_agents
    def warm_up_model(self, helper: "Connection") -> Callable[[], object] | None:
        """Start loading the model. Returns a job for `helper`'s thread that loads the vectors.

        Returns None if there is no library or no model.
        """
        runtime = self._workspace.runtime
        if not (runtime.database.exists() and (embedder := runtime.embedder())):
            return None
        embedder.warm_up()
        return partial(embedder.load_vectors, helper._workspace.runtime.database)


def connect(front_end: str) -> Connection:
    """Open a connection that has no project of its own, as whoever started this process."""
    runtime = Runtime(Locations.find())
    return Connection(Workspace(runtime, Path.home(), shell_caller(front_end), NO_LOCATION))


def connect_beside(library: Library, front_end: str) -> Connection:
    """Open another connection with `library`'s project and author, for use on another thread."""
    workspace = library.workspace
    caller = replace(workspace.caller, host=front_end)
    runtime = Runtime(workspace.runtime.locations)
    return Connection(replace(workspace, runtime=runtime, caller=caller))
