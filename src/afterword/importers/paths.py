"""Imports whatever is at a path: a native file, a host's log, or a folder of logs."""

from pathlib import Path

from afterword.errors import InvalidInput
from afterword.history import logs
from afterword.history.facade import History
from afterword.history.folding import fold_duplicates
from afterword.importers import native
from afterword.importers.report import ImportReport, Reason
from afterword.runtime import Progress, Workspace


def import_path(workspace: Workspace, path: Path, progress: Progress | None) -> ImportReport:
    if path.is_dir():
        found = list(logs.find_logs(path))
        if not found:
            raise InvalidInput(f"{path} holds no session logs. Name a log, or a JSON Lines file.")
        return _import_logs(workspace, found, progress)
    if path.is_file() and logs.is_log(path):
        return _import_logs(workspace, [path], progress)
    report = native.import_file(workspace, path, progress)
    # An agent brings no confirmed memory, and its turn should not wait.
    if not workspace.caller.is_agent:
        fold_duplicates(workspace.runtime)
    return report


def _import_logs(
    workspace: Workspace, paths: list[Path], progress: Progress | None
) -> ImportReport:
    read = History(workspace).read(paths, progress)
    skipped = {
        "already in the library": read.known,
        "private, purged, or said while capture was off": read.left_out,
        "files that have not changed since they were read": read.unchanged,
        "files of projects where capture is off, or out of an agent's reach": read.skipped,
    }
    reasons = [Reason("skipped", reason, count) for reason, count in skipped.items() if count]
    if read.gaps:
        reasons.append(Reason("gap", "parts were not read; `afterword gaps` says why", read.gaps))
    if read.unreadable:
        reasons.append(
            Reason("failed", "not a readable log; see `afterword gaps`", read.unreadable)
        )
    return ImportReport(read.messages, sum(skipped.values()), read.unreadable, reasons)
