"""Exports memories and history in the native format, JSON Lines."""

import json
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from afterword import files
from afterword.errors import InvalidInput
from afterword.importers.export import gaps
from afterword.importers.idempotency import was_undone
from afterword.importers.native import edges, exclusions, project_refs, revisions, settings
from afterword.importers.report import ExportReport
from afterword.locations import Locations
from afterword.memory.import_side_effects import ManualStep, command_for
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Memory, Message, Record, Scope, State, Trust
from afterword.runtime.workspace import Workspace
from afterword.store.history.metadata import clean_metadata
from afterword.store.tables import Tables
from afterword.text.plurals import counted

Refs = Mapping[str, project_refs.Ref]
"""Project references by project id.

Empty for a single-project export, whose records go to the project that imports it.
"""


@dataclass(frozen=True)
class ExportSelection:
    """What an export includes."""

    everything: bool = False
    personal: bool = True
    forgotten: bool = False
    derived: bool = False
    """Even without `personal`, include the project's personal memories and personal revisions."""


PROJECT_COPY = ExportSelection(personal=False, forgotten=True, derived=True)
"""Everything that deleting the project erases, as far as the format can represent it."""


def export_file(workspace: Workspace, path: Path, selection: ExportSelection) -> ExportReport:
    target = validate_target(workspace, path).resolve()
    count, everything = 0, selection.everything
    try:
        with closing(_rows(workspace, selection)) as rows, files.atomic_write(target) as file:
            for row in rows:
                file.write(_encode_line(row))
                count += exclusions.KEY not in row
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from error
    with workspace.read() as txn:
        elsewhere = 0 if everything else txn.tables.memories.count_elsewhere(txn.view)
        omitted = [*gaps.project_gaps(txn, _projects(txn, selection))]
        records = () if selection.forgotten else _records(txn, selection)
        omitted += _forgotten_gap((x for x in records if _is_forgotten(txn.tables, x)), everything)
        if selection.personal:
            omitted += gaps.library_gaps(txn.tables, workspace.runtime.locations)
    return ExportReport(str(path), count, elsewhere, left_out=tuple(omitted))


def _forgotten_gap(records: Iterable[Memory | Message], everything: bool) -> Iterator[ManualStep]:
    revokes = Counter(isinstance(x, Memory) and x.corrects is not None for x in records)
    if revokes:
        what = counted(revokes.total(), "forgotten record")
        if revokes[True]:
            memories = counted(revokes[True], "memory", "memories")
            what += f", with your removal of {memories} of the team"
        options = ["--forgotten", *["--all"] * everything]
        yield ManualStep(what, command_for("export", *options, "FILE"))


def validate_target(workspace: Workspace, path: Path) -> Path:
    """Return the output path with its folder resolved.

    Raises InvalidInput if it is in the library's or the key's folder, or is not a regular file.
    """
    target, locations = path.parent.resolve() / path.name, workspace.runtime.locations
    reserved = (locations.library.parent.resolve(), locations.key.parent.resolve())
    if target.resolve().parent in reserved or (target.exists() and not target.is_file()):
        raise InvalidInput(f"{path} is not a place for an export. Name a new or ordinary file.")
    return target


def export_lines(workspace: Workspace, selection: ExportSelection) -> Generator[bytes, None, None]:
    """Stream an export. A transaction stays open until the generator is exhausted or closed."""
    with closing(_rows(workspace, selection)) as rows:
        yield from map(_encode_line, rows)


def as_json(row: dict[str, Any]) -> str:
    return json.dumps(row, ensure_ascii=False, default=datetime.isoformat)


def to_row(txn: ReadTransaction, refs: Refs, record: Record) -> dict[str, Any]:
    """Serialize a record as a row, with vault values redacted."""
    row = {name: value for name, value in asdict(record).items() if value}
    # A record can predate the vault entry whose value it contains.
    redact = txn.tables.blocklist.redact
    row |= {name: redact(row[name]) for name in row.keys() & {"text", "title"}}
    row |= {name: [*map(redact, row[name])] for name in row.keys() & {"tags", "triggers"}}
    if "quote" in row:
        row["quote"]["text"] = redact(row["quote"]["text"])
    if isinstance(record, Message) and (metadata := clean_metadata(record.metadata, redact)):
        row["metadata"] = {name: value for name, value in asdict(metadata).items() if value}
    for name in ("revision", "track", "lifecycle", "project", "evidence", "derived_from"):
        row.pop(name, None)
    return row | _project_field(refs, record.project)


def _encode_line(row: dict[str, Any]) -> bytes:
    return f"{as_json(row)}\n".encode()


def _projects(txn: ReadTransaction, selection: ExportSelection) -> list[str]:
    ids = txn.tables.projects.ids() if selection.everything else [txn.view.project]
    return [each for each in ids if each]


def _rows(
    workspace: Workspace, selection: ExportSelection
) -> Generator[dict[str, Any], None, None]:
    with workspace.read() as txn:
        tables, projects = txn.tables, _projects(txn, selection)
        refs = project_refs.export_refs(tables) if selection.everything else {}
        # Settings come first, since one may raise the budget that the pinned memories need.
        for project in filter(tables.projects.name, projects):
            periods = exclusions.period_lines(tables, project, with_overall=not refs)
            for line in (
                *settings.export_lines(tables, project),
                *edges.export_lines(tables, project),
                *periods,
            ):
                yield line | _project_field(refs, project)
        yield from _exclusions(txn, workspace.runtime.locations, selection)
        has_personal = selection.everything or selection.personal or selection.derived
        scopes = {*projects, None} if has_personal else {*projects}
        for record in _records(txn, selection):
            if selection.forgotten or not _is_forgotten(tables, record):
                row = to_row(txn, refs, record)
                if isinstance(record, Memory):
                    row |= revisions.export_fields(
                        tables, record, scopes, partial(to_row, txn, refs)
                    )
                    row |= _origins(tables, record, projects, refs)
                yield row


def _exclusions(
    txn: ReadTransaction, locations: Locations, selection: ExportSelection
) -> Iterator[dict[str, Any]]:
    """Yield the `exclude` lines.

    A harvest reads every project's session logs, so a personal export covers all sessions.
    """
    lines = partial(
        exclusions.session_lines, txn.tables, locations, forgotten=not selection.forgotten
    )
    if selection.everything:
        yield from exclusions.overall_lines(txn.tables)
    if selection.everything or selection.personal:
        yield from lines(None)
    elif txn.view.project:
        yield from lines(txn.view.project)


def _records(txn: ReadTransaction, selection: ExportSelection) -> Iterator[Memory | Message]:
    tables, project = txn.tables, txn.view.project
    scope = replace(txn.whole_project, only=None if selection.personal else Scope.PROJECT)
    view = None if selection.everything else scope
    derived: dict[str, Memory] = {}
    for member in tables.projects.members(project) if project and selection.derived else ():
        found = (x for x in tables.memories.of_project(member) if x.project is None)
        derived |= {x.id: x for x in found if x.state is not State.APPLIED}
    messages = tables.messages.exportable(view, forgotten=True)
    for records in (tables.memories.exportable(view), derived.values(), messages):
        yield from (x for x in records if not was_undone(tables, x))


def _is_forgotten(tables: Tables, record: Memory | Message) -> bool:
    """Whether a record is forgotten, or is a proposal or candidate whose sources all are."""
    if isinstance(record, Message) or record.trust is not Trust.PENDING:
        return record.state is State.FORGOTTEN
    target = record.proposal and tables.memories.get(record.proposal.target)
    quoted = tables.messages.known(record.evidence if record.score is not None else ())
    sources = {target.state} if target else {state for state, _ in quoted.values()}
    return record.state is State.FORGOTTEN or sources == {State.FORGOTTEN}


def _origins(tables: Tables, memory: Memory, projects: list[str], refs: Refs) -> dict[str, Any]:
    """Return a memory's `evidence` and `derived_from`, limited to what is exported too."""
    row: dict[str, Any] = {}
    messages = filter(None, map(tables.messages.get, memory.evidence))
    if ids := [x.id for x in messages if x.project in projects and x.state is not State.PURGED]:
        row["evidence"] = ids
    if memory.derived_from and (origin := tables.projects.leader(memory.derived_from)) in projects:
        row["derived_from"] = refs.get(origin, True)
    return row


def _project_field(refs: Refs, project: str | None) -> dict[str, Any]:
    """Return the row's `project` field. A row without one goes to the importing project."""
    return {"project": refs[project]} if project and refs else {}
