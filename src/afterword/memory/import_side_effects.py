"""Tracks what an import added besides records. `undo` leaves those, and says how to remove them.

Undoing them could erase the only copy of a secret, or rewrite the periods when capture was off.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from afterword.settings import OPTIONS
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

_IMPORTED_FLAG = "brought"

Key = tuple[object, ...]


@dataclass(frozen=True)
class ManualStep:
    """Something that an undo or an export did not cover, with the command that deals with it."""

    what: str
    command: str | None = None
    project: str | None = None
    """The name of the project in whose folder to run the command, if it is not this one."""

    def __str__(self) -> str:
        where = f", in the project {self.project}" if self.project else ""
        return self.what + where + (f": {self.command}" if self.command else "")


_HISTORY = ManualStep(
    "the history from logs, which `afterword sessions` lists", "afterword forget --session ID"
)


def current_items(tables: Tables) -> set[tuple[str, Key]]:
    """Return the keys of all items that exist now, so that an import can tell what it added."""
    return {(project, key) for project, key, _, _ in _all_items(tables)}


def record_added(
    tables: Tables, change: str, added: set[tuple[str, Key]], *, has_history: bool
) -> None:
    """Record the items that the import `change` added."""
    tables.flags.add(_IMPORTED_FLAG, change)
    for project, key in added:
        tables.flags.add(_IMPORTED_FLAG, change, project, *key)
    if has_history:
        tables.flags.add(_IMPORTED_FLAG, change, "history")


def of_change(tables: Tables, change: str, current_project: str | None) -> list[ManualStep]:
    """Return the side effects of `change` that still exist unmodified."""
    if not tables.flags.has(_IMPORTED_FLAG, change):
        return []
    found = []
    for project, key, what, command in _all_items(tables):
        # The project may have been linked into another since.
        members = tables.projects.members(project) if project else [project]
        if any(tables.flags.has(_IMPORTED_FLAG, change, each, *key) for each in members):
            name = None if project in ("", current_project) else tables.projects.name(project)
            found.append(ManualStep(what, command, name))
    return found + ([_HISTORY] if tables.flags.has(_IMPORTED_FLAG, change, "history") else [])


def command_for(*words: str) -> str:
    return shlex.join(["afterword", *words])


def _all_items(tables: Tables) -> Iterator[tuple[str, Key, str, str]]:
    """Yield each item's project, key and description, and the command that removes it."""
    for ref in sorted(tables.vault.all()):
        yield "", ("vault", ref), f"the vault entry {ref}", command_for("vault", "remove", ref)
    for project in tables.projects.ids():
        for name, value in tables.project_settings.of(project).items():
            if name in OPTIONS:
                unset = command_for("config", "unset", name, "--project")
                yield project, ("setting", name, value), f"the setting {name}", unset
        for edge in tables.graph.edges(project):
            parts = (edge.source, edge.relation, edge.target)
            unlink = command_for("graph", edge.source, "--unlink", edge.target)
            yield project, ("edge", *parts), f"the edge {' '.join(parts)}", unlink
        for path, keys in tables.tencentdb_bindings.in_view(Visibility(project)).items():
            for key in keys:
                remove = command_for("source", "remove", key)
                yield project, ("binding", path, key), f"the binding of {key} in {path}", remove
        for member in tables.projects.members(project)[1:]:
            name = tables.projects.name(member) or member
            unlink = f"AFTERWORD_PROJECT={shlex.quote(name)} {command_for('project', 'unlink')}"
            yield "", ("link", member), f"the link to the project {name}", unlink
