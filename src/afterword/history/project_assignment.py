"""Decides which project a host's log is filed under."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

from afterword.history import logs
from afterword.records import Author, Caller
from afterword.runtime import Runtime, Workspace
from afterword.store.projects.detection import ProjectLocation, locate_project, named_location
from afterword.text.display import well_formed


def place_of(runtime: Runtime, header: logs.Header) -> ProjectLocation:
    """What is now in the folder in which the session began."""
    # Only the file's `project` applies: a variable set for one shell must not gather in
    # the sessions of every other project.
    if name := runtime.layers().file.get("project"):
        return named_location(str(name))
    if header.cwd and "\0" not in header.cwd and os.path.isabs(header.cwd):  # noqa: PTH117
        return locate_project(Path(header.cwd))
    # Another system's path would otherwise be taken as lying below the current directory.
    return named_location(well_formed(header.cwd or "unknown"))


def place_of_log(runtime: Runtime, header: logs.Header, log: Path) -> ProjectLocation:
    """What was in that folder when the log was last written."""
    place = place_of(runtime, header)
    if place.root is None or not header.cwd:
        return place
    with Workspace(
        runtime, place.root, Caller(Author.AGENT, header.host), place
    ).read_unchecked() as x:
        return x.tables.resolver.at_time(place, Path(header.cwd), last_written(log))


def may_be_switched_off(runtime: Runtime, place: ProjectLocation, log: Path) -> bool:
    """Whether its folder is gone, and may have been a worktree of a project with capture off."""
    if place.root is None or os.path.lexists(place.root):
        return False
    written = datetime.fromtimestamp(last_written(log), UTC)
    with runtime.database.read() as tables:
        if tables.resolver.match(place):
            return False
        repositories = filter(tables.aliases.is_repository, tables.switches.projects())
        timelines = map(tables.switches.timeline, repositories)
        return any("off" in (each.at(written), each.modes[-1]) for each in timelines)


def last_written(log: Path) -> float:
    try:
        return log.stat().st_mtime
    except OSError:
        return time.time()
