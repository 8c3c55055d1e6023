"""Caches which project a location is, until the library or another clone's remote changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from afterword.settings import Value
from afterword.store.projects.locate import ProjectLocation, config_stamp
from afterword.store.tables import Tables


class ResolvedProject(NamedTuple):
    """A location's project, as one read transaction sees it."""

    id: str | None
    settings: Mapping[str, Value]
    """The project's own settings."""
    is_current: bool
    """False until a change of remote or path is recorded."""
    is_recorded: bool


class _Entry(NamedTuple):
    location: ProjectLocation
    project: ResolvedProject
    config_stamps: Mapping[Path, str] | None
    """Those of the project's other clones. None if the result depends on more files than these."""


class ProjectCache:
    """The last resolved location of one connection."""

    def __init__(self) -> None:
        self._tables: Tables | None = None
        self._entry: _Entry | None = None

    def resolve(self, tables: Tables, location: ProjectLocation) -> ResolvedProject:
        """Return the location's project. `tables` must be those of a read transaction."""
        entry = self._entry
        if entry is None or tables is not self._tables or not _applies(entry, location):
            entry = _resolve(tables, location)
            self._tables, self._entry = tables, entry
        return entry.project


def _applies(entry: _Entry, location: ProjectLocation) -> bool:
    if entry.location != location or entry.config_stamps is None:
        return False
    return all(config_stamp(path) == stamp for path, stamp in entry.config_stamps.items())


def _resolve(tables: Tables, location: ProjectLocation) -> _Entry:
    resolver = tables.resolver
    match = resolver.match(location)
    # Read before the checks, so that a change in between is seen next time.
    stamps = {x.path: config_stamp(x.path) for x in resolver.other_clones(location, match)}
    is_current = resolver.is_current(location, match)
    is_recorded = match is None or resolver.is_recorded(location, match)
    project = tables.projects.leader(match.project) if match else None
    resolved = ResolvedProject(
        project, tables.project_settings.of(project), is_current, is_recorded
    )
    is_known_clone = location.clone and match and match.kind in ("clone", "worktree")
    is_stable = is_known_clone and is_current and is_recorded and not location.submodule
    return _Entry(location, resolved, stamps if is_stable else None)
