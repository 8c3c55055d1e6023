"""Runs an import: batches a reader's items by project, and writes each batch in a transaction."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from afterword.errors import InvalidInput, LibraryError, Refused
from afterword.importers import named_projects
from afterword.importers.items import ImportIssue, ImportStep, Item, ParsedRow
from afterword.importers.report import ImportReport
from afterword.importers.writer import ImportWriter
from afterword.memory import import_side_effects
from afterword.memory.permissions import require_own_project
from afterword.records import Progress
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import locate_project
from afterword.store.revision_log import ChangeStamp
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import redact
from afterword.text.titles import truncate

# Short transactions, so that a running host can write in between.
_BATCH_RECORDS = 200
_BATCH_CHARACTERS = 2 * 1024 * 1024
_MAX_NAME_LENGTH = 200

_Target = Path | str | None
"""A project's folder or name, or None for that of the working directory."""


def run(
    workspace: Workspace,
    items: Iterable[Item],
    report: ImportReport,
    progress: Progress | None = None,
    *,
    here: bool = False,
    is_native: bool = False,
) -> None:
    """Import the items, and run each step after the rows that precede it.

    With `here`, everything goes to the project of the working directory.
    """
    runner, done = _Runner(workspace, report, is_native=is_native), 0
    try:
        for done, item in enumerate(items, 1):
            if isinstance(item, ImportIssue):
                report.record(item.outcome, item.reason, item.position)
            elif isinstance(item, ParsedRow):
                runner.add(item, None if here else item.folder or item.project or None)
            else:
                runner.step(item, None if here else item.folder or item.project or None)
            if progress and not done % _BATCH_RECORDS:
                progress("Importing", done, 0)
        runner.finish()
    finally:
        # A reader may have a temporary copy, whose deletion must not wait for garbage collection.
        getattr(items, "close", tuple)()
        # Also after an interruption, which is a likely reason to undo.
        with suppress(LibraryError):
            runner.record_side_effects()
    if progress and done:
        progress("Importing", done, done)


class _Runner:
    """Buffers rows by target project, and flushes them when the batch is full."""

    def __init__(self, workspace: Workspace, report: ImportReport, *, is_native: bool) -> None:
        self._current = workspace
        self._report = report
        self._writer = ImportWriter(report, workspace.runtime.locations, is_native)
        self._stamp = ChangeStamp(workspace.caller.author)
        self._workspaces: dict[_Target, Workspace] = {None: workspace}
        self._batches: dict[_Target, list[ParsedRow]] = {}
        self._count = self._size = 0
        self._file: Path | None = None
        with workspace.runtime.database.read() as tables:
            self._side_effects_before = import_side_effects.current_items(tables)

    def add(self, item: ParsedRow, target: _Target) -> None:
        # Never split a file across batches: matching an edited entry needs all the file's entries.
        if item.file and item.file != self._file:
            self._flush_if_full()
        self._file = item.file
        self._batches.setdefault(target, []).append(item)
        self._count += 1
        self._size += len(str(item.row))
        if not item.file:
            self._flush_if_full()

    def step(self, step: ImportStep, target: _Target) -> None:
        self._flush()
        try:
            count = step.run(self._workspace(target))
        except (InvalidInput, Refused) as error:
            is_refused = isinstance(error, Refused)
            self._report.record("skipped" if is_refused else "failed", str(error), step.position)
            return
        if count and step.counts_as_records:
            self._report.imported += count
            self._report.harvested += count
        elif count:
            self._report.count_extra(step.label)
        else:
            self._report.record("skipped", "already in the library", step.position)

    def finish(self) -> None:
        self._flush()
        if self._writer.has_deferred_work:
            with self._current.write(stamp=self._stamp) as txn:
                self._writer.finish(txn)

    def record_side_effects(self) -> None:
        """Record the side effects that `undo` cannot revert, so that it can list them."""
        has_history, database = bool(self._report.harvested), self._current.runtime.database
        if self._report.carried or has_history:
            with database.write() as tables:
                added = import_side_effects.current_items(tables) - self._side_effects_before
                import_side_effects.record_added(
                    tables, self._stamp.change, added, has_history=has_history
                )

    def _flush_if_full(self) -> None:
        if self._count >= _BATCH_RECORDS or self._size >= _BATCH_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        batches, self._batches, self._count, self._size = self._batches, {}, 0, 0
        for target, batch in batches.items():
            try:
                self._write_batch(self._workspace(target, batch), batch)
            except Refused as error:
                if target is None:
                    raise
                for each in batch:
                    self._report.record("skipped", f"{_name_of(target)}: {error}", each.position)

    def _write_batch(self, workspace: Workspace, batch: list[ParsedRow]) -> None:
        with workspace.write(adds=True, stamp=self._stamp) as txn:
            rows = ((each.position, each.row) for each in batch)
            self._writer.budget_exempt_positions = {
                each.position for each in batch if each.may_exceed_budget
            }
            self._writer.matcher.match_batch(txn, batch)
            self._writer.write_rows(txn, rows, is_here=workspace is self._current)

    def _workspace(self, target: _Target, batch: Sequence[ParsedRow] = ()) -> Workspace:
        if target not in self._workspaces:
            assert target is not None
            self._workspaces[target] = self._resolve_workspace(target, batch)
        require_own_project(self._current.caller, is_own=self._workspaces[target] is self._current)
        return self._workspaces[target]

    def _resolve_workspace(self, target: Path | str, batch: Sequence[ParsedRow]) -> Workspace:
        current = self._current.locate(self._current.runtime.layers())
        with self._current.read_unchecked() as txn:
            if isinstance(target, Path):
                location = locate_project(target)
                is_own = (
                    location.identifiers == current.identifiers
                    or location.root == locate_project(self._current.cwd).root
                )
            else:
                location = named_projects.resolve_location(
                    txn, current, _name_of(target), [x.row for x in batch]
                )
                is_own = location is current
            known = txn.tables.resolver.find(location)
        if is_own or (known is not None and known == txn.view.project):
            return self._current
        return replace(self._current, cwd=location.root or self._current.cwd, at=location)


def _name_of(target: Path | str) -> str:
    return truncate(redact(replace_invalid_characters(str(target))), _MAX_NAME_LENGTH) or "unnamed"
