"""Decides which project a session log belongs to."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

from afterword.history import logs
from afterword.history.logs.parser import source_of
from afterword.records import Author, Caller
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import ProjectLocation, locate_project, named_location
from afterword.text.escaping import replace_invalid_characters


def location_of_session(runtime: Runtime, header: logs.SessionHeader) -> ProjectLocation:
    """Return the project location that the session's starting folder has now."""
    # Only the settings file's `project` applies: a variable set for one shell must not claim
    # the sessions of every other project.
    if name := runtime.layers().file.get("project"):
        return named_location(str(name))
    if header.cwd and "\0" not in header.cwd and os.path.isabs(header.cwd):  # noqa: PTH117
        return locate_project(Path(header.cwd))
    # Another system's path would otherwise be resolved against the current directory.
    return named_location(replace_invalid_characters(header.cwd or "unknown"))


def location_of_log(runtime: Runtime, header: logs.SessionHeader, log: Path) -> ProjectLocation:
    """Return the project location that the starting folder had when the log was last written."""
    location = location_of_session(runtime, header)
    if location.root is None or not header.cwd:
        return location
    with Workspace(
        runtime, location.root, Caller(Author.AGENT, header.host), location
    ).read_unchecked() as txn:
        return txn.tables.resolver.at_time(location, Path(header.cwd), last_written(log))


def may_have_capture_off(runtime: Runtime, location: ProjectLocation, log: Path) -> bool:
    """Whether the folder is deleted, and may have been a worktree of a project with capture off."""
    if location.root is None or os.path.lexists(location.root):
        return False
    written = datetime.fromtimestamp(last_written(log), UTC)
    with runtime.database.read() as tables:
        if tables.resolver.match(location):
            return False
        repositories = filter(tables.aliases.is_repository, tables.project_settings.projects())
        timelines = map(tables.capture_timelines.of, repositories)
        return any("off" in (each.at(written), each.modes[-1]) for each in timelines)


def last_written(log: Path) -> float:
    """Return the log's modification time, or the current time if that cannot be read."""
    try:
        return source_of(log).status().modified
    except OSError:
        return time.time()
