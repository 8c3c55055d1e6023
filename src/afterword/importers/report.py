"""What an import or an export did."""

from dataclasses import dataclass, field
from typing import Literal

MAX_REASONS = 50
MAX_LINES_PER_REASON = 20


@dataclass
class Reason:
    """Why records were left out or altered, and the first lines that it applied to."""

    outcome: Literal["skipped", "failed", "altered", "gap"]
    reason: str
    count: int = 0
    lines: list[int] = field(default_factory=list)


@dataclass
class ImportReport:
    imported: int = 0
    skipped: int = 0
    failed: int = 0
    reasons: list[Reason] = field(default_factory=list)
    warning: str | None = None

    def note(
        self, outcome: Literal["skipped", "failed", "altered"], reason: str, line: int
    ) -> None:
        self.skipped += outcome == "skipped"
        self.failed += outcome == "failed"
        known = {(each.outcome, each.reason): each for each in self.reasons}
        if (outcome, reason) not in known and len(known) >= MAX_REASONS:
            reason = "other reasons"
        entry = known.get((outcome, reason))
        if entry is None:
            self.reasons.append(entry := Reason(outcome, reason))
        entry.count += 1
        if len(entry.lines) < MAX_LINES_PER_REASON:
            entry.lines.append(line)


@dataclass(frozen=True)
class ExportReport:
    path: str
    exported: int
    skipped: int
    """The memories of other projects, when only one project was asked for."""
    failed: int = 0
