"""Importer for Missher's `state.db` and its single-project export."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.formats.missher import projects
from afterword.importers.formats.missher.projects import ProjectTarget
from afterword.importers.formats.missher.state import (
    KEY_FILE,
    MissherKey,
    MissherState,
    from_export,
    from_tables,
)
from afterword.importers.idempotency import stable_id
from afterword.importers.items import Format, ImportIssue, Item, ManualExport, ParsedRow
from afterword.importers.parsing import Fields, as_text
from afterword.importers.project_folders import harness_home
from afterword.memory.validation import MAX_LABELS
from afterword.runtime.workspace import Workspace
from afterword.store.external import sqlite_import

_DATABASE = "state.db"
_REQUIRED_TABLES = {"projects", "candidates", "approved_memories"}
_OPTIONAL_TABLES = {"metadata", "project_aliases", "settings", "bindings", "memory_capsules"}
_LATEST_VERSION = 2


def _default_folder() -> Path:
    return harness_home() / "missher-memory"


def _database_path(path: Path) -> Path:
    return path / _DATABASE if path.is_dir() else path


def _is_database(path: Path) -> bool:
    if not (file := _database_path(path)).is_file():
        return False
    # Also match by name and key file, so that a corrupt database is reported as corrupt.
    has_known_layout = file.name == _DATABASE and (file.parent / KEY_FILE).exists()
    return has_known_layout or (
        sqlite_import.is_database(file) and sqlite_import.tables(file) >= _REQUIRED_TABLES
    )


def _read_database(path: Path, workspace: Workspace) -> Iterator[Item]:
    file = _database_path(path)
    names = sqlite_import.tables(file) & (_REQUIRED_TABLES | _OPTIONAL_TABLES)
    if sqlite_import.version(file) > _LATEST_VERSION or not names >= _REQUIRED_TABLES:
        raise InvalidInput(
            f"{file} is not a Missher state.db of version 1 or 2. Import Missher's export."
        )
    tables = {name: sqlite_import.rows(file, name) for name in names}
    state = from_tables(tables, MissherKey.read(file.parent))
    if state.key is None and state.projects:
        reason = "it is missing or not this database's, so no project's folder is known"
        yield ImportIssue(KEY_FILE, reason, "altered")
    yield from _items(state, workspace)


def _is_export(path: Path) -> bool:
    start = parsing.read_head(path)
    keys = parsing.json_keys(start)
    return start.startswith("{") and "projectkey" in keys and "shorthash" in keys


def _read_export(path: Path, workspace: Workspace) -> Iterator[Item]:
    key = MissherKey.read(path.parent) or MissherKey.read(_default_folder())
    return _items(from_export(parsing.read_json(path), key), workspace)


def _items(state: MissherState, workspace: Workspace) -> Iterator[Item]:
    targets: dict[str, ProjectTarget] = {}
    for project_key, folders in projects.find_folders(state, workspace.cwd).items():
        project = state.projects[project_key]
        targets[project_key] = projects.target_of(project, folders)
        yield from projects.items(project, folders, state.key, workspace)
    for position, row, outcome in _records(state):
        if isinstance(outcome, ImportIssue):
            yield outcome
            continue
        if _kind(row) is None:
            yield ImportIssue(position, "its kind is unknown, so it is a fact", "altered")
        if _lower_field(row, "scope") == "personal":
            yield ParsedRow(
                position, {**_memory(row), **outcome, "scope": "personal"}, may_exceed_budget=True
            )
        elif _lower_field(row, "scope") == "project" and (
            target := targets.get(as_text(row.get("projectkey")))
        ):
            yield ParsedRow(
                position,
                {**_memory(row), **outcome},
                target.folder,
                target.name,
                may_exceed_budget=True,
            )
        else:
            yield ImportIssue(
                position, "it is neither personal nor of a project in the file", "failed"
            )


def _records(state: MissherState) -> Iterator[tuple[str, Fields, dict[str, Any] | ImportIssue]]:
    """Yield each row's position, the row, and its id and state fields or a reason to skip it."""
    forgotten = {
        as_text(x.get("candidateid"))
        for _, x in state.candidates
        if _lower_field(x, "status") == "forgotten"
    }
    forgotten_memories = {
        as_text(x.get("memoryid")) for _, x in state.memories if forgotten & {*_candidate_ids(x)}
    }
    ids = {as_text(row.get("memoryid")): _id_of(row) for _, row in state.memories}
    capsules: dict[str, str] = {}
    for position, row in state.capsules:
        originals, ref = parsing.json_list(row.get("sourceidsjson")), as_text(row.get("capsuleid"))
        if _lower_field(row, "status") != "active" or forgotten_memories.intersection(originals):
            yield position, row, ImportIssue(position, "the capsule was superseded or forgotten")
            continue
        capsules |= dict.fromkeys(originals, capsule_id := stable_id("missher capsule", ref))
        merges = [ids[x] for x in originals if x in ids][:MAX_LABELS]
        yield position, row, {"id": capsule_id, "ref": ref, "merges": merges}
    for position, row in state.memories:
        ref = as_text(row.get("memoryid"))
        if ref in forgotten_memories:
            yield position, row, ImportIssue(position, "it was forgotten")
        elif _lower_field(row, "lifecyclestate") in ("", "active"):
            yield position, row, {"id": ids[ref], "ref": ref}
        elif ref in capsules:
            superseded = {"state": "superseded", "superseded_by": capsules[ref]}
            yield position, row, {"id": ids[ref], "ref": ref, **superseded}
        else:
            yield position, row, ImportIssue(position, "it was archived")
    yield from _candidates(state)


def _candidates(state: MissherState) -> Iterator[tuple[str, Fields, dict[str, Any] | ImportIssue]]:
    approved = {each for _, row in state.memories for each in _candidate_ids(row)}
    for position, row in state.candidates:
        ref, status = as_text(row.get("candidateid")), _lower_field(row, "status")
        if status == "pending":
            yield (
                position,
                row,
                {"id": stable_id("missher candidate", ref), "ref": ref, "trust": status},
            )
        elif status == "forgotten":
            yield position, row, ImportIssue(position, "it was forgotten")
        elif status != "approved":
            yield (
                position,
                row,
                ImportIssue(position, "the candidate has an unknown status", "failed"),
            )
        elif state.is_export and ref not in approved:
            # An export has personal and archived memories only as their candidates.
            yield position, row, {"id": stable_id("missher", ref)}
        else:
            yield (
                position,
                row,
                ImportIssue(position, "its approved memory stands for the candidate"),
            )


def _memory(row: Fields) -> dict[str, Any]:
    return {
        "text": row.get("content"),
        "kind": _kind(row),
        "pinned": row.get("pinned"),
        "created": row.get("createdat"),
        "updated": row.get("updatedat"),
    }


def _kind(row: Fields) -> str | None:
    return parsing.parse_kind(_lower_field(row, "kind").rpartition("-")[2])


def _candidate_ids(memory: Fields) -> list[str]:
    return parsing.json_list(memory.get("sourcesjson") or memory.get("sourcecandidateids"))


def _id_of(memory: Fields) -> str:
    """Derive a memory's id from its candidate, since an export may contain only the candidate."""
    return stable_id("missher", next(iter(_candidate_ids(memory)), as_text(memory.get("memoryid"))))


def _lower_field(row: Fields, name: str) -> str:
    return as_text(row.get(name)).lower()


DATABASE = Format(
    "Missher database",
    _is_database,
    _read_database,
    lambda: [_default_folder()],
    name="missher",
    order=20,
)
EXPORT = Format("Missher export", _is_export, _read_export, order=21)
MANUAL_EXPORT = ManualExport(
    "Missher",
    "export each project in the Harness, under Settings → Super Memory",
    "FILE",
    redundant_with=DATABASE.title,
    order=30,
)
