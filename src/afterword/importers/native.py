"""The native file format: JSON Lines of memories and history messages."""

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers.items import Found, LeftOut
from afterword.importers.report import ExportReport
from afterword.memory.lookup import Access
from afterword.records import Record, Scope
from afterword.runtime import Progress, Workspace, require_person
from afterword.store import files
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
    workspace: Workspace, path: Path, *, everything: bool, personal: bool
) -> ExportReport:
    target, locations = path.resolve(), workspace.runtime.locations
    ours = (locations.library.parent.resolve(), locations.key.parent.resolve())
    if target.parent in ours or (target.exists() and not target.is_file()):
        raise InvalidInput(f"{path} is not a place for an export. Name a new or ordinary file.")
    count = 0
    try:
        with (
            closing(export_lines(workspace, everything=everything, personal=personal)) as lines,
            files.replacing(target) as file,
        ):
            for line in lines:
                file.write(line)
                count += 1
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from error
    with workspace.reading() as access:
        elsewhere = 0 if everything else access.tables.memories.count_elsewhere(access.view)
    return ExportReport(str(path), count, elsewhere)


def export_lines(
    workspace: Workspace, *, everything: bool, personal: bool
) -> Generator[bytes, None, None]:
    """It holds a transaction open until it is used up or closed."""
    require_person(workspace.caller, "export the library")
    with workspace.reading() as access:
        scope = replace(access.whole_project, only=None if personal else Scope.PROJECT)
        tables, view = access.tables, None if everything else scope
        for record in chain[Record](
            tables.memories.exportable(view), tables.messages.exportable(view)
        ):
            line = json.dumps(_row(access, record), ensure_ascii=False, default=datetime.isoformat)
            yield f"{line}\n".encode()


def _row(access: Access, record: Record) -> dict[str, Any]:
    row = {name: value for name, value in asdict(record).items() if value}
    # A record can be older than the vault entry whose value it holds.
    row |= {name: access.tables.vault.redact(row[name]) for name in row.keys() & {"text", "title"}}
    for name in ("revision", "track", "lifecycle", "evidence", "derived_from"):
        row.pop(name, None)
    # A record with no project goes to the one in which the file is imported.
    if row.pop("project", None) and record.project and record.project != access.view.project:
        row["project"] = {"id": record.project, "name": access.tables.projects.name(record.project)}
    return row
