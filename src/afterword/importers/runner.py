"""Takes what a reader yields into the library, each item into its own project."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from afterword.errors import InvalidInput, LibraryError, Refused
from afterword.importers import named_projects
from afterword.importers.items import Found, Item, LeftOut, Step
from afterword.importers.report import ImportReport
from afterword.importers.writer import Intake
from afterword.memory import import_side_effects
from afterword.memory.permissions import require_own_project
from afterword.runtime import Progress, Workspace
from afterword.store.projects.detection import locate_project
from afterword.store.revision_log import Stamp
from afterword.text.display import shortened, well_formed
from afterword.text.secrets import redact

# Short transactions, so that a running host can write in between.
_BATCH_RECORDS = 500
_BATCH_CHARACTERS = 2 * 1024 * 1024
_NAME_LENGTH = 200

_Home = Path | str | None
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
    """Steps run in their turn. With `here`, all goes to the project of the working directory."""
    runner, done = _Runner(workspace, report, is_native=is_native), 0
    try:
        for done, item in enumerate(items, 1):
            if isinstance(item, LeftOut):
                report.note(item.outcome, item.reason, item.place)
            elif isinstance(item, Found):
                runner.add(item, None if here else item.folder or item.project or None)
            else:
                runner.step(item, None if here else item.folder or item.project or None)
            if progress and not done % _BATCH_RECORDS:
                progress("Importing", done, 0)
        runner.finish()
    finally:
        # A reader may hold a temporary copy, which must not wait for the garbage collector.
        getattr(items, "close", tuple)()
        # Also after an interruption, which is a likely reason to undo.
        with suppress(LibraryError):
            runner.note_leftovers()
    if progress and done:
        progress("Importing", done, done)


class _Runner:
    def __init__(self, workspace: Workspace, report: ImportReport, *, is_native: bool) -> None:
        self._own = workspace
        self._report = report
        self._intake = Intake(report, workspace.runtime.locations, is_native)
        self._stamp = Stamp(workspace.caller.author)
        self._workspaces: dict[_Home, Workspace] = {None: workspace}
        self._batches: dict[_Home, list[Found]] = {}
        self._count = self._size = 0
        self._file: Path | None = None
        with workspace.runtime.database.read() as tables:
            self._present = import_side_effects.present(tables)

    def add(self, found: Found, home: _Home) -> None:
        # A batch has each file whole, since an edited entry is told by the rest of its file.
        if found.file and found.file != self._file:
            self._flush_if_full()
        self._file = found.file
        self._batches.setdefault(home, []).append(found)
        self._count += 1
        self._size += len(str(found.row))
        if not found.file:
            self._flush_if_full()

    def step(self, step: Step, home: _Home) -> None:
        self._flush()
        try:
            has_run = step.run(self._workspace(home))
        except (InvalidInput, Refused) as error:
            is_refused = isinstance(error, Refused)
            self._report.note("skipped" if is_refused else "failed", str(error), step.place)
            return
        if has_run and step.brings_records:
            self._report.imported += has_run
            self._report.harvested += has_run
        elif has_run:
            self._report.carry(step.what)
        else:
            self._report.note("skipped", "already in the library", step.place)

    def finish(self) -> None:
        self._flush()
        if self._intake.has_more:
            with self._own.write(stamp=self._stamp) as txn:
                self._intake.finish(txn)

    def note_leftovers(self) -> None:
        has_history, database = bool(self._report.harvested), self._own.runtime.database
        if self._report.carried or has_history:
            with database.write() as tables:
                added = import_side_effects.present(tables) - self._present
                import_side_effects.note(tables, self._stamp.change, added, has_history=has_history)

    def _flush_if_full(self) -> None:
        if self._count >= _BATCH_RECORDS or self._size >= _BATCH_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        batches, self._batches, self._count, self._size = self._batches, {}, 0, 0
        for home, batch in batches.items():
            try:
                self._take(self._workspace(home, batch), batch)
            except Refused as error:
                if home is None:
                    raise
                for each in batch:
                    self._report.note("skipped", f"{_name_of(home)}: {error}", each.place)

    def _take(self, workspace: Workspace, batch: list[Found]) -> None:
        with workspace.write(adds=True, stamp=self._stamp) as txn:
            placed = ((each.place, each.row) for each in batch)
            self._intake.past_budget = {each.place for each in batch if each.past_budget}
            self._intake.files.read(txn, batch)
            self._intake.take(txn, placed, is_here=workspace is self._own)

    def _workspace(self, home: _Home, batch: Sequence[Found] = ()) -> Workspace:
        if home not in self._workspaces:
            assert home is not None
            self._workspaces[home] = self._find(home, batch)
        require_own_project(self._own.caller, is_own=self._workspaces[home] is self._own)
        return self._workspaces[home]

    def _find(self, home: Path | str, batch: Sequence[Found]) -> Workspace:
        own = self._own.place(self._own.runtime.layers())
        with self._own.read_unchecked() as txn:
            if isinstance(home, Path):
                place = locate_project(home)
                is_own = (
                    place.marks == own.marks or place.root == locate_project(self._own.cwd).root
                )
            else:
                place = named_projects.place_of(txn, own, _name_of(home), [x.row for x in batch])
                is_own = place is own
            known = txn.tables.resolver.find(place)
        if is_own or (known is not None and known == txn.view.project):
            return self._own
        return replace(self._own, cwd=place.root or self._own.cwd, at=place)


def _name_of(home: Path | str) -> str:
    return shortened(redact(well_formed(str(home))), _NAME_LENGTH) or "unnamed"
