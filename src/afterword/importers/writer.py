"""Writes a batch of rows: hands each to the writer for its kind, and reports the outcome."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from afterword.errors import InvalidInput, Refused
from afterword.history.raw_evidence import require_outside_worktree
from afterword.importers import reimport
from afterword.importers.links import Linker
from afterword.importers.memory_rows import MemoryRowWriter
from afterword.importers.message_rows import MessageRowWriter
from afterword.importers.native import edges, exclusions, fields, settings
from afterword.importers.native.fields import Row
from afterword.importers.report import ImportReport
from afterword.locations import Locations
from afterword.memory.write_transaction import WriteTransaction
from afterword.store.projects.deletions import DeletedRecords

_EXTRAS = {"edge": "edges", "setting": "settings", exclusions.KEY: "exclusions from harvests"}
_OVER_BUDGET = "it was stored, but exceeds pinned_bytes; `afterword pin` shows what to trim"


@dataclass
class ImportWriter:
    """The writer for one import. Its transactions form one change, which `undo` reverts."""

    report: ImportReport
    locations: Locations
    is_native: bool = False
    """Whether the rows may be an Afterword export, which can restore a deleted project."""
    budget_exempt_positions: set[str] = field(default_factory=set)
    """The source positions of the pins and rules that may exceed `pinned_bytes`."""
    matcher: reimport.ReimportMatcher = field(default_factory=reimport.ReimportMatcher)
    _linker: Linker = field(default_factory=Linker)
    _deferred_settings: list[tuple[str, str, settings.Timeline]] = field(default_factory=list)
    _edges: edges.KnownEdges = field(default_factory=dict)
    _deleted: DeletedRecords | None = None

    @property
    def has_deferred_work(self) -> bool:
        """Whether links or deferred settings remain for `finish`."""
        return bool(self._linker.pending or self._deferred_settings)

    def write_rows(
        self, txn: WriteTransaction, rows: Iterable[tuple[str, Row]], *, is_here: bool
    ) -> None:
        """Store each row, or report why it was not stored.

        `is_here` says whether `txn` is for the working directory's project.
        """
        self._edges = {}
        if self._deleted is None and self.is_native and not txn.caller.is_agent:
            self._deleted = DeletedRecords(txn.tables)
        memories = MemoryRowWriter(self.report, self._linker, self.matcher, self._deleted)
        messages = MessageRowWriter(self.report, self._linker, self._deleted)
        counts: Counter[str | None] = Counter()
        for position, record in rows:
            try:
                with txn.tables.savepoint():
                    project, is_record = self._write_row(
                        txn, position, fields.normalize_keys(record), memories, messages
                    )
            except (InvalidInput, Refused) as error:
                self.report.record("failed", str(error).removeprefix("Not stored: "), position)
            else:
                counts[project] += is_record
        messages.finish(txn)
        projects = txn.tables.projects
        for project, count in counts.items():
            if project and not (is_here and project == txn.view.project):
                name = projects.name(project) or ""
                self.report.count_other_project(project, name, count, projects.has_folder(project))

    def _write_row(
        self,
        txn: WriteTransaction,
        position: str,
        row: Row,
        memories: MemoryRowWriter,
        messages: MessageRowWriter,
    ) -> tuple[str | None, bool]:
        """Store one row. Returns its project, and whether a record was imported."""
        extra = next((x for x in _EXTRAS if x in row and "text" not in row), None)
        project: str | None
        if extra == exclusions.KEY:
            project, skip_reason = None, self._write_exclusions(txn, row)
        elif extra:
            skip_reason = self._write_edge_or_setting(
                txn, project := fields.resolve_project(txn, row), row
            )
        elif "role" in row:
            skip_reason = messages.write(
                txn, position, project := fields.resolve_project(txn, row), row
            )
        else:
            memory, links = fields.parse_memory(txn, row)
            project, skip_reason = (
                memory.project,
                memories.write(txn, position, row, memory, links),
            )
            self._check_budget(txn, position)
        if skip_reason:
            self.report.record("skipped", skip_reason, position)
        elif extra:
            self.report.count_extra(_EXTRAS[extra])
        else:
            self.report.imported += 1
        return project, not (skip_reason or extra)

    def finish(self, txn: WriteTransaction) -> None:
        """Resolve the links and apply the deferred settings, once all rows are stored."""
        self._linker.resolve(txn, self.report)
        for project, name, timeline in self._deferred_settings:
            settings.import_setting(txn.tables, project, name, timeline)

    def _check_budget(self, txn: WriteTransaction, position: str) -> None:
        try:
            txn.check_budget()
        except Refused:
            if position not in self.budget_exempt_positions:
                raise
            self.report.record("altered", _OVER_BUDGET, position)

    def _write_exclusions(self, txn: WriteTransaction, row: Row) -> str | None:
        if txn.caller.is_agent:
            return "only a person can import what harvests leave out"
        return (
            None if exclusions.import_line(txn, self.locations, row) else "already in the library"
        )

    def _write_edge_or_setting(self, txn: WriteTransaction, project: str, row: Row) -> str | None:
        if txn.caller.is_agent:
            return "only a person can import edges and settings"
        if "edge" in row:
            return edges.import_edge(txn, project, row["edge"], self._edges)
        name, timeline = settings.parse_setting_line(row["setting"])
        if settings.was_ever_set(txn.tables, project, name):
            return "the project has this setting already"
        if (name, timeline[-1][0]) == ("capture", "raw"):
            require_outside_worktree(self.locations)
        if name in settings.DEFERRED_SETTINGS:
            self._deferred_settings.append((project, name, timeline))
        else:
            settings.import_setting(txn.tables, project, name, timeline)
        return None
