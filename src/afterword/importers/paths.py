"""Imports whatever is at a path."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from afterword.errors import InvalidInput, LibraryError, Refused
from afterword.history import logs
from afterword.history.facade import History
from afterword.history.folding import fold_duplicates
from afterword.history.recorder import Miss
from afterword.importers import formats, native, runner
from afterword.importers.preview import rehearsing
from afterword.importers.report import ImportReport
from afterword.memory import undoing
from afterword.runtime import Progress, Workspace
from afterword.text.display import well_formed


def import_path(
    workspace: Workspace,
    path: Path,
    progress: Progress | None,
    format: str | None = None,
    *,
    here: bool = False,
    dry_run: bool = False,
) -> ImportReport:
    """A `dry_run` is the same import into a copy of the library."""
    if dry_run:
        with rehearsing(workspace) as scratch:
            return replace(_import(scratch, path, progress, format, here=here), dry_run=True)
    with workspace.inspecting() as access:
        end = undoing.end_of_log(access)
    try:
        report = _import(workspace, path, progress, format, here=here)
    except KeyboardInterrupt:
        _shield(workspace, end)
        raise
    if report.imported or report.carried:
        _shield(workspace, end)
    # An agent brings no confirmed memory, and its turn should not wait.
    if report.format != formats.LOGS.title and not workspace.caller.is_agent:
        fold_duplicates(workspace.runtime)
    return report


def _shield(workspace: Workspace, end: int) -> None:
    # What was imported is in, and its report should not be lost to this.
    with suppress(LibraryError, Refused), workspace.changing() as change:
        undoing.shield(change, end)


def _import(
    workspace: Workspace, path: Path, progress: Progress | None, name: str | None, *, here: bool
) -> ImportReport:
    report = ImportReport()
    try:
        path.stat()
        found = [formats.named(name)] if name else formats.recognize(path)
        for each in found:
            if each is formats.LOGS:
                _import_logs(workspace, path, report, progress)
            elif each is formats.NATIVE:
                runner.run(
                    workspace, native.read(path, progress), report, here=here, is_native=True
                )
            else:
                runner.run(workspace, each.read(path, workspace), report, progress, here=here)
    except OSError as error:
        unreadable = error.filename or path
        raise InvalidInput(
            f"{unreadable} cannot be read: {error.strerror}. Check the path."
        ) from error
    if not (report.imported or report.reasons or report.carried):
        report.warning = f"{path} holds no records."
    report.format = " and ".join(each.title for each in found)
    return report


def _import_logs(
    workspace: Workspace, path: Path, report: ImportReport, progress: Progress | None
) -> None:
    files = list(logs.find_logs(path)) if path.is_dir() else [path]
    folder = well_formed(str((path if path.is_dir() else path.parent).absolute()))

    def note(miss: Miss) -> None:
        name = miss.source.removeprefix(folder).lstrip(os.sep)
        report.note(miss.outcome, miss.reason, f"{name} line {miss.line}" if miss.line else name)

    report.harvested = History(workspace).read(files, progress, note).messages
    report.imported += report.harvested
