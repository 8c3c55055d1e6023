"""The native file format: JSON Lines of memories and history messages."""

import json
from collections.abc import Container, Generator, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers import extras, omissions, revisions
from afterword.importers.intake import was_undone
from afterword.importers.items import Found, LeftOut
from afterword.importers.report import ExportReport
from afterword.memory.leftovers import Leftover, command_for
from afterword.memory.lookup import Access
from afterword.records import Memory, Message, Record, Scope, State, Trust
from afterword.runtime import Progress, Workspace, require_person
from afterword.store import files
from afterword.store.metadata import cleaned
from afterword.store.tables import Tables
from afterword.text.display import counted
from afterword.text.lines import is_blank, parse_object, read_lines

_LINES_PER_STEP = 500


def read(path: Path, progress: Progress | None = None) -> Iterator[Found | LeftOut]:
    with path.open("rb") as stream:
        size = path.stat().st_size
        for number, line in enumerate(read_lines(stream), 1):
            if is_blank(line):
                continue
            try:
                yield Found(f"line {number}", parse_object(line))
            except InvalidInput as error:
                yield LeftOut(f"line {number}", str(error), "failed")
            if progress and size and not number % _LINES_PER_STEP:
                progress("Importing", stream.tell(), size)
        if progress and size:
            progress("Importing", size, size)


def export_file(
    workspace: Workspace, path: Path, *, everything: bool, personal: bool, forgotten: bool
) -> ExportReport:
    target = checked_target(workspace, path).resolve()
    source = export_lines(workspace, everything=everything, personal=personal, forgotten=forgotten)
    count = 0
    try:
        with (
            closing(source) as lines,
            files.replacing(target) as file,
        ):
            for line in lines:
                file.write(line)
                count += 1
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from error
    with workspace.reading() as access:
        elsewhere = 0 if everything else access.tables.memories.count_elsewhere(access.view)
        left_out = [*omissions.of_projects(access, _projects(access, everything=everything))]
        records = _records(access, everything=everything, personal=personal)
        if hidden := 0 if forgotten else sum(_is_forgotten(access.tables, x) for x in records):
            command = command_for("export", "--forgotten", *["--all"] * everything, "FILE")
            left_out.append(Leftover(counted(hidden, "forgotten record"), command))
        if personal:
            left_out += omissions.of_library(access.tables, workspace.runtime.locations)
    return ExportReport(str(path), count, elsewhere, left_out=tuple(left_out))


def checked_target(workspace: Workspace, path: Path) -> Path:
    target, locations = path.parent.resolve() / path.name, workspace.runtime.locations
    ours = (locations.library.parent.resolve(), locations.key.parent.resolve())
    if target.resolve().parent in ours or (target.exists() and not target.is_file()):
        raise InvalidInput(f"{path} is not a place for an export. Name a new or ordinary file.")
    return target


def export_lines(
    workspace: Workspace, *, everything: bool, personal: bool, forgotten: bool = False
) -> Generator[bytes, None, None]:
    """It holds a transaction open until it is used up or closed."""
    require_person(workspace.caller, "export the library")
    with workspace.reading() as access:
        for row in _rows(access, everything=everything, personal=personal, forgotten=forgotten):
            yield f"{as_json(row)}\n".encode()


def as_json(row: dict[str, Any]) -> str:
    return json.dumps(row, ensure_ascii=False, default=datetime.isoformat)


def row_of(access: Access, record: Record) -> dict[str, Any]:
    row = {name: value for name, value in asdict(record).items() if value}
    # A record can be older than the vault entry whose value it holds.
    redact = access.tables.screens.redact
    row |= {name: redact(row[name]) for name in row.keys() & {"text", "title"}}
    row |= {name: [*map(redact, row[name])] for name in row.keys() & {"tags", "triggers"}}
    if isinstance(record, Message) and (metadata := cleaned(record.metadata, redact)):
        row["metadata"] = {name: value for name, value in asdict(metadata).items() if value}
    for name in ("revision", "track", "lifecycle", "project", "evidence", "derived_from"):
        row.pop(name, None)
    return row | _project(access, record.project)


def _projects(access: Access, *, everything: bool) -> list[str]:
    return [x for x in (access.tables.projects.ids() if everything else [access.view.project]) if x]


def _rows(
    access: Access, *, everything: bool, personal: bool, forgotten: bool
) -> Iterator[dict[str, Any]]:
    tables, projects = access.tables, _projects(access, everything=everything)
    scopes = {*projects, None} if everything or personal else {*projects}
    # First, since a setting can be what makes room for the pinned memories.
    for project in filter(tables.projects.name, projects):
        yield from (line | _project(access, project) for line in extras.lines_of(tables, project))
    for record in _records(access, everything=everything, personal=personal):
        if forgotten or not _is_forgotten(tables, record):
            row = row_of(access, record)
            if isinstance(record, Memory):
                row |= _origins(access, record, projects, scopes)
            yield row


def _records(access: Access, *, everything: bool, personal: bool) -> Iterator[Memory | Message]:
    tables = access.tables
    scope = replace(access.whole_project, only=None if personal else Scope.PROJECT)
    view = None if everything else scope
    yield from (x for x in tables.memories.exportable(view) if not was_undone(tables, x))
    messages = tables.messages.exportable(view, forgotten=True)
    yield from (x for x in messages if not was_undone(tables, x))


def _is_forgotten(tables: Tables, record: Memory | Message) -> bool:
    """Also a proposal or candidate that only repeats what is forgotten."""
    if isinstance(record, Message) or record.trust is not Trust.PENDING:
        return record.state is State.FORGOTTEN
    target = record.proposal and tables.memories.get(record.proposal.target)
    quoted = tables.messages.known(record.evidence if record.score is not None else ())
    sources = {target.state} if target else {state for state, _ in quoted.values()}
    return record.state is State.FORGOTTEN or sources == {State.FORGOTTEN}


def _origins(
    access: Access, memory: Memory, projects: list[str], scopes: Container[str | None]
) -> dict[str, Any]:
    """Its earlier revisions, and what it came from as far as that is exported too."""
    tables = access.tables
    row = revisions.exported(tables, memory, scopes, partial(row_of, access))
    messages = filter(None, map(tables.messages.get, memory.evidence))
    if ids := [x.id for x in messages if x.project in projects and x.state is not State.PURGED]:
        row["evidence"] = ids
    if memory.derived_from:
        for project in projects:
            if memory.derived_from in tables.projects.members(project):
                row["derived_from"] = _project(access, project).get("project", True)
    return row


def _project(access: Access, project: str | None) -> dict[str, Any]:
    """A line with no project goes to the one in which the file is imported."""
    if project is None or project == access.view.project:
        return {}
    return {"project": {"id": project, "name": access.tables.projects.name(project)}}
