"""The reports of an import and of an export."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from afterword.memory.import_side_effects import ManualStep
from afterword.text.escaping import replace_invalid_characters

MAX_POSITIONS = 100_000
"""The maximum number of source positions listed per outcome. Further records are only counted."""

Outcome = Literal["skipped", "failed", "altered", "gap"]


@dataclass
class Reason:
    """Why records were skipped, failed or were altered, with their source positions."""

    outcome: Outcome
    reason: str
    count: int = 0
    places: list[str] = field(default_factory=list)


@dataclass
class ImportReport:
    """The counts of an import, and the reasons for whatever was not imported unchanged."""

    imported: int = 0
    skipped: int = 0
    failed: int = 0
    reasons: list[Reason] = field(default_factory=list)
    warning: str | None = None
    format: str = ""
    """The detected format."""
    dry_run: bool = False
    carried: dict[str, int] = field(default_factory=dict)
    """Counts of imported items other than records, such as edges and settings."""
    harvested: int = 0
    """How many imported records are messages from session logs, which `undo` does not revert."""
    projects: dict[str, int] = field(default_factory=dict)
    """How many of the imported records went to each other project."""
    unlinked: dict[str, str] = field(default_factory=dict)
    """The name, by id, of each project in the source that has no folder."""

    def __post_init__(self) -> None:
        self._reason_by_key = {f"{each.outcome} {each.reason}": each for each in self.reasons}
        self._outcome_counts: Counter[str] = Counter()

    def record(self, outcome: Outcome, reason: str, position: str) -> None:
        """Count an outcome, and list its source position under its reason."""
        # Both can include a file name or id from the source, which may be invalid Unicode.
        reason, position = replace_invalid_characters(reason), replace_invalid_characters(position)
        self.skipped += outcome == "skipped"
        self.failed += outcome == "failed"
        self._outcome_counts[outcome] += 1
        has_room = self._outcome_counts[outcome] <= MAX_POSITIONS
        if not has_room and f"{outcome} {reason}" not in self._reason_by_key:
            reason = "other reasons"
        if (entry := self._reason_by_key.get(key := f"{outcome} {reason}")) is None:
            entry = self._reason_by_key[key] = Reason(outcome, reason)
            self.reasons.append(entry)
        entry.count += 1
        if has_room:
            entry.places.append(position)

    def count_other_project(self, project: str, name: str, count: int, has_folder: bool) -> None:
        """Count records that went to a project other than the current one."""
        if count:
            self.projects[name] = self.projects.get(name, 0) + count
        if not has_folder:
            self.unlinked[project] = name

    def count_extra(self, what: str) -> None:
        """Count an imported item that is not a record."""
        self.carried[what] = self.carried.get(what, 0) + 1


@dataclass(frozen=True)
class ExportReport:
    """The counts of an export, and what it omitted."""

    path: str
    exported: int
    skipped: int
    """The number of memories in other projects, if only one project was exported."""
    failed: int = 0
    left_out: tuple[ManualStep, ...] = ()
    """The library's data that the JSON Lines file omits."""
