"""What an import or an export did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from afterword.memory.import_side_effects import Leftover
from afterword.text.display import well_formed

MAX_PLACES = 100_000
"""For each outcome. Past it, records are only counted."""

Outcome = Literal["skipped", "failed", "altered", "gap"]


@dataclass
class Reason:
    """Why records were left out or altered, and where in the source they are."""

    outcome: Outcome
    reason: str
    count: int = 0
    places: list[str] = field(default_factory=list)


@dataclass
class ImportReport:
    imported: int = 0
    skipped: int = 0
    failed: int = 0
    reasons: list[Reason] = field(default_factory=list)
    warning: str | None = None
    format: str = ""
    """What the source was recognized as."""
    dry_run: bool = False
    carried: dict[str, int] = field(default_factory=dict)
    """What came besides records, such as edges and settings, with its number."""
    harvested: int = 0
    """How many of the imported records are messages from logs, which `undo` does not reach."""
    projects: dict[str, int] = field(default_factory=dict)
    """How many of the imported records went to each other project."""
    unlinked: dict[str, str] = field(default_factory=dict)
    """The id and name of each project that the source names and no folder leads to."""

    def __post_init__(self) -> None:
        self._known = {f"{each.outcome} {each.reason}": each for each in self.reasons}
        self._noted: Counter[str] = Counter()

    def note(self, outcome: Outcome, reason: str, place: str) -> None:
        # Both can name a file or an id of the source, which may be no valid text.
        reason, place = well_formed(reason), well_formed(place)
        self.skipped += outcome == "skipped"
        self.failed += outcome == "failed"
        self._noted[outcome] += 1
        has_room = self._noted[outcome] <= MAX_PLACES
        if not has_room and f"{outcome} {reason}" not in self._known:
            reason = "other reasons"
        if (entry := self._known.get(key := f"{outcome} {reason}")) is None:
            entry = self._known[key] = Reason(outcome, reason)
            self.reasons.append(entry)
        entry.count += 1
        if has_room:
            entry.places.append(place)

    def elsewhere(self, project: str, name: str, count: int, has_folder: bool) -> None:
        if count:
            self.projects[name] = self.projects.get(name, 0) + count
        if not has_folder:
            self.unlinked[project] = name

    def carry(self, what: str) -> None:
        self.carried[what] = self.carried.get(what, 0) + 1


@dataclass(frozen=True)
class ExportReport:
    path: str
    exported: int
    skipped: int
    """The memories of other projects, when only one project was asked for."""
    failed: int = 0
    left_out: tuple[Leftover, ...] = ()
    """What the library has that JSON Lines does not carry."""
