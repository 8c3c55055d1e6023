"""What each project captured at any past time, which decides what a harvest may import."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import apsw

from afterword.records import now
from afterword.settings import Value
from afterword.store.projects.settings import CAPTURE_DEFAULTS, GLOBAL, ProjectSettings

PURGED = "purged"
PERIOD_KINDS = ("mode off", "capture off", "capture conversation", PURGED)


class CapturePeriod(NamedTuple):
    """A time range in which the global settings captured less, or whose history was purged."""

    kind: str
    since: float
    until: float


@dataclass(frozen=True)
class CaptureTimeline:
    """One project's capture mode over time. `modes` has one more entry than `changes`."""

    changes: list[float]
    modes: list[Value]

    def at(self, moment: datetime) -> Value:
        return self.modes[bisect_right(self.changes, moment.timestamp())]


class CaptureTimelines:
    """Builds timelines from the settings' history and the `imported_periods` table."""

    def __init__(self, connection: apsw.Connection, settings: ProjectSettings) -> None:
        self._connection = connection
        self._settings = settings

    def of(self, project: str | None) -> CaptureTimeline:
        """Combine the global, project and imported settings into the project's capture timeline."""
        rows = self._connection.execute(
            """SELECT project != '', name, value, time FROM switches
               WHERE project IN ('', ?) AND name IN ('mode', 'capture') ORDER BY time, n""",
            (project,),
        )
        imported = self.imported_periods(GLOBAL, project)
        bounds = [(False, "", "null", time) for each in imported for time in each[1:]]
        layers: tuple[dict[str, Value | None], ...] = ({}, {})
        defaults = self._capture_defaults()
        timeline = CaptureTimeline([], [defaults["capture"]])
        changes = [
            (own, name, x, self._settings.corrected_time(at)) for own, name, x, at in list(rows)
        ]
        for is_own, name, value, time in sorted([*changes, *bounds], key=lambda row: row[3]):
            layers[is_own][name] = json.loads(value)
            mode, capture = (layers[0].get(each) or default for each, default in defaults.items())
            kinds = {each.kind for each in imported if each.since <= time < each.until}
            if "capture off" in kinds or ("capture conversation" in kinds and capture != "off"):
                capture = "off" if "capture off" in kinds else "conversation"
            mode = layers[1].get("mode") or ("off" if "mode off" in kinds else mode)
            is_on = mode == "on" and PURGED not in kinds
            timeline.changes.append(time)
            timeline.modes.append(layers[1].get("capture") or capture if is_on else "off")
        return timeline

    def global_periods(self) -> list[CapturePeriod]:
        """Return the periods in which global settings limited capture. An open one ends now."""
        periods, changes = [], self._settings.changes(GLOBAL)
        for name, default in self._capture_defaults().items():
            steps = [(x or default, time) for each, x, time in changes if each == name]
            steps = [(default, 0.0), *steps, (default, now().timestamp())]
            for (value, since), (_, until) in pairwise(steps):
                kind = f"{name} {'off' if value == 'read-only' else value}"
                if kind in PERIOD_KINDS and since < until:
                    periods.append(CapturePeriod(kind, since, until))
        return periods

    def imported_periods(self, *projects: str | None) -> list[CapturePeriod]:
        """Return the periods imported from another library. A project's setting overrides them."""
        query = "SELECT kind, since, until FROM imported_periods WHERE project = ?"
        return [
            CapturePeriod(*row) for x in projects for row in self._connection.execute(query, (x,))
        ]

    def add_periods(self, project: str, periods: Iterable[CapturePeriod]) -> None:
        self._connection.executemany(
            """INSERT OR IGNORE INTO imported_periods (project, kind, since, until)
               VALUES (?, ?, ?, ?)""",
            [(project, *each) for each in periods],
        )

    def _capture_defaults(self) -> Mapping[str, Value]:
        is_former = self._settings.former_default() in ("unchecked", "chosen")
        return {**CAPTURE_DEFAULTS, "capture": "conversation"} if is_former else CAPTURE_DEFAULTS
