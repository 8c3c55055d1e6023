"""Matches Missher's projects to local folders, and imports their settings and bindings."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers.formats.missher.state import (
    KEY_FILE,
    MissherKey,
    MissherProject,
    MissherState,
)
from afterword.importers.idempotency import run_once
from afterword.importers.items import ImportIssue, ImportStep, Item, ParsedRow
from afterword.importers.parsing import Fields
from afterword.importers.project_folders import candidate_folders
from afterword.locations import default_tencentdb_path
from afterword.projects import manage, tencentdb_sources
from afterword.runtime.workspace import Workspace
from afterword.settings import OPTIONS, Value, parse_setting
from afterword.store.projects.locate import locate_project, named_location
from afterword.text.date_formats import parse_time

_SETTINGS = {
    "captureenabled": "capture",
    "recallenabled": "auto_recall",
    "recalllimit": "recall_limit",
    "recallbytebudget": "recall_bytes",
}


@dataclass(frozen=True)
class ProjectTarget:
    """The destination of a project's records: a folder's project, or else one with this name."""

    folder: Path | None
    name: str


def find_folders(state: MissherState, cwd: Path) -> dict[str, list[Path]]:
    """Return the folders of each project, found by matching known paths to Missher's hashes."""
    found: dict[str, list[Path]] = {each: [] for each in state.projects}
    if state.key is not None:
        # A project's folder is often a child or a sibling of a known folder.
        names = {x.name for x in state.projects.values() if "\0" not in x.name}
        for known_folder in candidate_folders(cwd):
            for folder in (known_folder, *(known_folder / name for name in names)):
                alias = state.key.alias(folder)
                for project_key, project in state.projects.items():
                    is_match = alias in project.aliases or (
                        not project.aliases and alias[:8] == project.short_hash
                    )
                    if is_match and folder not in found[project_key]:
                        found[project_key].append(folder)
    for project_key, project in state.projects.items():
        # An export has one project: assume the working directory if that has the same name.
        if state.is_export and not found[project_key] and locate_project(cwd).name == project.name:
            found[project_key].append(cwd)
    return found


def target_of(project: MissherProject, folders: list[Path]) -> ProjectTarget:
    # The hash distinguishes it from other projects with the same name.
    return ProjectTarget(next(iter(folders), None), f"{project.name}-{project.short_hash}")


def items(
    project: MissherProject, folders: list[Path], key: MissherKey | None, workspace: Workspace
) -> Iterator[Item]:
    """Yield the items that import a project's link, settings and TencentDB bindings."""
    target = target_of(project, folders)
    position = f"project {target.name}"
    step = partial(ImportStep, folder=target.folder, project=target.name)
    with workspace.read_unchecked() as txn:
        unlinked = txn.tables.resolver.find(named_location(target.name))
        known = [
            txn.tables.resolver.find(locate_project(x)) or locate_project(x).name for x in folders
        ]
    if target.folder and unlinked and unlinked != known[0]:
        yield step(
            position,
            "project links",
            run_once(partial(_link_project, unlinked), "missher", target.name),
        )
    if len(set(known)) > 1:
        others = ", ".join(map(str, folders[1:]))
        yield ImportIssue(
            position, f"it was also used in {others}; see `afterword project link`", "altered"
        )
    for column, setting in _SETTINGS.items():
        if project.settings.get(column) is not None:
            try:
                value = _convert_setting(setting, project.settings[column])
            except InvalidInput as error:
                yield ImportIssue(f"{position} {setting}", str(error), "failed")
                continue
            if value is not None:
                change = {"name": setting, "value": value, "since": _since(project.settings)}
                yield ParsedRow(
                    f"{position} {setting}", {"setting": change}, target.folder, target.name
                )
    for number, row in enumerate(project.bindings, 1):
        binding_position = f"{position} binding {number}"
        if key is None:
            yield ImportIssue(
                binding_position, f"it cannot be decrypted without {KEY_FILE}", "failed"
            )
        else:
            bind = partial(_bind, key, row.get("sessionciphertext"))
            yield step(
                binding_position, "bindings", run_once(bind, "binding", str(row.get("sessionhash")))
            )


def _convert_setting(setting: str, raw: object) -> Value | None:
    """Convert a setting's value.

    Returns None for an enabled boolean: that is the default, and must not override a global `off`.
    """
    if OPTIONS[setting].type is int:
        low, high = OPTIONS[setting].bounds
        clamped = min(max(raw, low), high) if isinstance(raw, int) else raw
        return parse_setting(setting, clamped, "Missher's settings")[1]
    if parse_setting("auto_recall", raw, "Missher's settings")[1]:
        return None
    return "off" if setting == "capture" else False


def _since(row: Fields) -> datetime | None:
    """Return when the settings changed, so that a harvest skips the time when capture was off."""
    with suppress(InvalidInput):
        return parse_time(row.get("updatedat"), "its date")
    return None


def _bind(key: MissherKey, ciphertext: object, workspace: Workspace) -> bool:
    return tencentdb_sources.bind(
        workspace, default_tencentdb_path(), [key.session_key(ciphertext)]
    )


def _link_project(unlinked: str, workspace: Workspace) -> bool:
    """Link in the project that an earlier import created when it did not know the folder."""
    manage.link_into_current(workspace, unlinked)
    return True
