"""Finds Missher's projects here, and carries over their switches and bindings."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers.items import Found, Item, LeftOut, Step
from afterword.importers.parsing import Fields
from afterword.importers.predecessors.common import once
from afterword.importers.predecessors.folders import known_folders
from afterword.importers.predecessors.missher_state import KEY_FILE, Key, Project, State
from afterword.locations import usual_legacy_file
from afterword.projects import manage, tencentdb_sources
from afterword.runtime import Workspace
from afterword.settings import OPTIONS, Value, parse_setting
from afterword.store.projects.detection import locate_project, named_location
from afterword.text.timestamps import parse_time

_SETTINGS = {
    "captureenabled": "capture",
    "recallenabled": "auto_recall",
    "recalllimit": "recall_limit",
    "recallbytebudget": "recall_bytes",
}


@dataclass(frozen=True)
class Home:
    """Where a project's records go: to a folder's project, or else to one of this name."""

    folder: Path | None
    name: str


def find_folders(state: State, cwd: Path) -> dict[str, list[Path]]:
    """The folders of each project, as far as its hashes can be matched."""
    found: dict[str, list[Path]] = {each: [] for each in state.projects}
    if state.key is not None:
        # A project's folder often lies in or beside another one that is known.
        names = {x.name for x in state.projects.values() if "\0" not in x.name}
        for known in known_folders(cwd):
            for folder in (known, *(known / name for name in names)):
                alias = state.key.alias(folder)
                for project_key, project in state.projects.items():
                    is_match = alias in project.aliases or (
                        not project.aliases and alias[:8] == project.short_hash
                    )
                    if is_match and folder not in found[project_key]:
                        found[project_key].append(folder)
    for project_key, project in state.projects.items():
        # An export is of one project, which the person has brought to a folder of its name.
        if state.is_export and not found[project_key] and locate_project(cwd).name == project.name:
            found[project_key].append(cwd)
    return found


def home_of(project: Project, folders: list[Path]) -> Home:
    # With the hash, so that it is not taken for a namesake.
    return Home(next(iter(folders), None), f"{project.name}-{project.short_hash}")


def items(
    project: Project, folders: list[Path], key: Key | None, ours: Workspace
) -> Iterator[Item]:
    home = home_of(project, folders)
    place = f"project {home.name}"
    step = partial(Step, folder=home.folder, project=home.name)
    with ours.read_unchecked() as txn:
        waiting = txn.tables.resolver.find(named_location(home.name))
        known = [
            txn.tables.resolver.find(locate_project(x)) or locate_project(x).name for x in folders
        ]
    if home.folder and waiting and waiting != known[0]:
        yield step(place, "project links", once(partial(_adopt, waiting), "missher", home.name))
    if len(set(known)) > 1:
        others = ", ".join(map(str, folders[1:]))
        yield LeftOut(
            place, f"it was also used in {others}; see `afterword project link`", "altered"
        )
    for column, setting in _SETTINGS.items():
        if project.settings.get(column) is not None:
            try:
                value = _value(setting, project.settings[column])
            except InvalidInput as error:
                yield LeftOut(f"{place} {setting}", str(error), "failed")
                continue
            if value is not None:
                given = {"name": setting, "value": value, "since": _since(project.settings)}
                yield Found(f"{place} {setting}", {"setting": given}, home.folder, home.name)
    for number, row in enumerate(project.bindings, 1):
        where = f"{place} binding {number}"
        if key is None:
            yield LeftOut(where, f"it cannot be decrypted without {KEY_FILE}", "failed")
        else:
            bind = partial(_bind, key, row.get("sessionciphertext"))
            yield step(where, "bindings", once(bind, "binding", str(row.get("sessionhash"))))


def _value(setting: str, given: object) -> Value | None:
    """None for a switch that was on. That is the default, and must not undo an overall `off`."""
    if OPTIONS[setting].type is int:
        low, high = OPTIONS[setting].bounds
        fitted = min(max(given, low), high) if isinstance(given, int) else given
        return parse_setting(setting, fitted, "Missher's settings")[1]
    if parse_setting("auto_recall", given, "Missher's settings")[1]:
        return None
    return "off" if setting == "capture" else False


def _since(row: Fields) -> datetime | None:
    """So that a harvest leaves out what was said while Missher did not capture."""
    with suppress(InvalidInput):
        return parse_time(row.get("updatedat"), "its date")
    return None


def _bind(key: Key, sealed: object, workspace: Workspace) -> bool:
    return tencentdb_sources.bind(workspace, usual_legacy_file(), [key.session_key(sealed)])


def _adopt(waiting: str, workspace: Workspace) -> bool:
    """An earlier import did not know the folder, and kept the records apart."""
    manage.adopt(workspace, waiting)
    return True
