"""Imports a file or folder in any supported format, optionally as a dry run."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from afterword.api.history import History
from afterword.api.truth import Truth
from afterword.errors import InvalidInput, LibraryError, Refused
from afterword.history import logs
from afterword.history.turn_recorder import LogIssue
from afterword.importers import registry, runner
from afterword.importers.native import jsonl
from afterword.importers.report import ImportReport
from afterword.memory import undo
from afterword.memory.dedupe_job import deduplicate_library
from afterword.recall.sources.wiki import Wiki
from afterword.records import Progress
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.dry_run import DryRunDatabase
from afterword.text.escaping import replace_invalid_characters


def import_path(
    workspace: Workspace,
    path: Path,
    progress: Progress | None,
    format: str | None = None,
    *,
    here: bool = False,
    dry_run: bool = False,
) -> ImportReport:
    """Import `path`. A `dry_run` runs the same import against a copy of the library."""
    if dry_run:
        with dry_run_workspace(workspace) as scratch:
            return replace(_import(scratch, path, progress, format, here=here), dry_run=True)
    with workspace.read_unchecked() as txn:
        end = undo.end_of_log(txn)
    try:
        report = _import(workspace, path, progress, format, here=here)
    except KeyboardInterrupt:
        _add_undo_barrier(workspace, end)
        raise
    if report.imported or report.carried:
        _add_undo_barrier(workspace, end)
    # An agent imports no confirmed memory, and its turn should not wait.
    if report.format != registry.LOGS.title and not workspace.caller.is_agent:
        deduplicate_library(workspace.runtime.database, workspace.runtime.layers)
        with suppress(LibraryError):
            Truth(workspace).contradictions()  # So that the next review need not compare them all.
    return report


def _add_undo_barrier(workspace: Workspace, end: int) -> None:
    # The import has committed, so a failure here must not lose its report.
    with suppress(LibraryError, Refused), workspace.write() as txn:
        undo.add_undo_barrier(txn, end)


def _import(
    workspace: Workspace, path: Path, progress: Progress | None, name: str | None, *, here: bool
) -> ImportReport:
    report = ImportReport()
    try:
        path.stat()
        found = [registry.get_format(name)] if name else registry.detect_formats(path)
        for each in found:
            if each is registry.LOGS:
                _import_logs(workspace, path, report, progress)
            elif each is registry.NATIVE:
                runner.run(workspace, jsonl.read(path, progress), report, here=here, is_native=True)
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
    folder = replace_invalid_characters(str((path if path.is_dir() else path.parent).absolute()))

    def record_skip(miss: LogIssue) -> None:
        name = miss.source.removeprefix(folder).lstrip(os.sep)
        report.record(miss.outcome, miss.reason, f"{name} line {miss.line}" if miss.line else name)

    report.harvested = History(workspace).read(files, progress, record_skip).messages
    report.imported += report.harvested


@contextmanager
def dry_run_workspace(workspace: Workspace) -> Iterator[Workspace]:
    """Yield a workspace on a temporary copy of the library, for a dry run."""
    real = workspace.runtime
    real.layers()  # An error in the settings should name the real file, and not its copy.
    with TemporaryDirectory(prefix="afterword-") as folder:
        locations = replace(real.locations, data_dir=Path(folder), config_dir=Path(folder))
        locations.library.parent.mkdir()
        # These decide what is captured.
        for name in ("settings", "uncaptured", "deferred_settings"):
            source, copy = getattr(real.locations, name), getattr(locations, name)
            if source.exists():
                (shutil.copytree if source.is_dir() else shutil.copy2)(source, copy)
        with closing(Runtime(locations)) as runtime:
            runtime.host_settings = real.host_settings
            runtime.database = DryRunDatabase(real.database, locations)
            runtime.wiki = Wiki(runtime.database)
            yield replace(workspace, runtime=runtime)
