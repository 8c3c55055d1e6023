"""Per-project settings, with every value that each has had."""

import json
from collections.abc import Iterable, Mapping

import apsw

from afterword.records import now
from afterword.settings import Settings, SettingsLayers, Value
from afterword.store.clock import VerifiedClock

GLOBAL = ""
"""The project id under which the global settings are recorded."""

CAPTURE_DEFAULTS: Mapping[str, Value] = {"mode": "on", "capture": "work"}
"""The settings that decide whether a conversation is captured."""

# Format 1's default was `conversation`, and it recorded only a change from that. So the migration
# sets this to "unchecked". It becomes "chosen" if the person had set that value themselves, and
# otherwise "untold" until they have been notified of the new default.
_FORMER_DEFAULT = "former capture default"

# The settings that a link must not loosen, with their values from strictest to loosest.
_VALUES_BY_STRICTNESS: Mapping[str, tuple[Value, ...]] = {
    "mode": ("off", "read-only", "on"),
    "capture": ("off", "conversation", "work", "raw"),
    "strict": (True, False),
    "auto_recall": (False, True),
}


class ProjectSettings:
    """The history of each project's settings, and of the global mode and capture settings.

    Linked projects each keep their own rows, so that neither inherits the other's history.
    """

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def of(self, project: str | None) -> dict[str, Value]:
        """Return the current values of the project's own settings."""
        rows = self._connection.execute(
            "SELECT name, value FROM switches WHERE project = ? ORDER BY n", (project,)
        )
        latest = {name: json.loads(value) for name, value in rows}
        return {name: value for name, value in latest.items() if value is not None}

    def changes(self, project: str) -> list[tuple[str, Value | None, float]]:
        """Return each value that the project's own settings have had, by name and then by time."""
        query = "SELECT name, value, time FROM switches WHERE project = ? ORDER BY name, n"
        rows = self._connection.execute(query, (project,))
        return [(name, json.loads(value), time) for name, value, time in rows]

    def set(
        self,
        project: str,
        name: str,
        value: Value | None,
        since: float | None = None,
        *,
        by_link: bool = False,
    ) -> None:
        """Record that the setting has this value, from now on by default. None removes it."""
        is_same = self.of(project).get(name) == value
        if not is_same or not (by_link or self._chosen_value(project, name) == value):
            if since is None and name in CAPTURE_DEFAULTS:
                self._correct_times()
                VerifiedClock(self._connection).record_uptime(since := now().timestamp())
            # Never before the change that it follows, whatever a file's date or the clock says.
            self._connection.execute(
                """INSERT INTO switches (project, name, value, time, by_link)
                   SELECT ?1, ?2, ?3, max(?4, coalesce(max(time), 0)), ?5 FROM switches
                   WHERE project = ?1 AND name = ?2""",
                (project, name, json.dumps(value), since or now().timestamp(), by_link),
            )

    def align(self, projects: Iterable[str]) -> None:
        """Give all these projects the strictest settings that were chosen for any of them."""
        own = {
            x: {name: self._chosen_value(x, name) for name in _VALUES_BY_STRICTNESS}
            for x in projects
        }
        overall = self.of(GLOBAL)
        for name, order in _VALUES_BY_STRICTNESS.items():
            default = getattr(Settings(), name)
            stricter = order[: order.index(default)]
            # `min` takes the first of equals: an explicit "off" outlasts an inherited one, and an
            # inherited "on" is easier to turn off than an explicit one.
            values = (*stricter, None, *order[len(stricter) :])
            present = [x for x in values if any(each.get(name) == x for each in own.values())]
            ranks = [order.index(overall.get(name, default) if x is None else x) for x in present]
            for project in own:
                self.set(project, name, present[ranks.index(min(ranks))], by_link=True)

    def copy(self, project: str, to: str) -> None:
        self._connection.execute(
            """INSERT INTO switches (project, name, value, time, by_link)
               SELECT ?, name, value, time, by_link FROM switches WHERE project = ? ORDER BY n""",
            (to, project),
        )
        self._connection.execute(
            """INSERT OR IGNORE INTO imported_periods
               SELECT ?, kind, since, until FROM imported_periods WHERE project = ?""",
            (to, project),
        )

    def erase(self, project: str, name: str) -> None:
        query = "DELETE FROM switches WHERE project = ? AND name = ?"
        self._connection.execute(query, (project, name))

    def any_project_is_on(self) -> bool:
        return any(self.of(each).get("mode", "off") != "off" for each in self.projects())

    def projects(self) -> list[str]:
        """Return the projects that have ever had a setting of their own."""
        rows = self._connection.execute("SELECT DISTINCT project FROM switches WHERE project != ''")
        return [project for (project,) in rows]

    def former_default(self) -> Value | None:
        """Return the state of the change of capture default. None unless migrated from format 1."""
        return self.of(GLOBAL).get(_FORMER_DEFAULT)

    def check_former_default(self, layers: SettingsLayers) -> None:
        """Decide, on the first read after a migration, whether the old default was a choice."""
        if self.former_default() == "unchecked":
            is_chosen = layers.resolve().capture == "conversation"
            self.set(GLOBAL, _FORMER_DEFAULT, "chosen" if is_chosen else "untold")
            if is_chosen and "capture" not in layers.file:
                # A variable or a host's setting chose it, and those apply to one process only.
                self.set(GLOBAL, "capture", CAPTURE_DEFAULTS["capture"])

    def record_default_notice(self) -> None:
        self.set(GLOBAL, _FORMER_DEFAULT, None)

    def version(self) -> int:
        """Return a number that changes with any setting that decides what a harvest captures."""
        query = """SELECT coalesce(max(n), 0) FROM switches
                   WHERE name IN ('mode', 'capture', 'history_days')"""
        return int(self._connection.execute(query).get)

    def corrected_time(self, time: float) -> float:
        """Return the time of a change, corrected if the clock was wrong when it was recorded."""
        return VerifiedClock(self._connection).corrected(time, trusts_unrecorded=True)

    def _correct_times(self) -> None:
        """Store the corrected times, since a restart resets the uptime that corrects them."""
        for n, time in list(self._connection.execute("SELECT n, time FROM switches")):
            if (corrected := self.corrected_time(time)) != time:
                query = "UPDATE switches SET time = ? WHERE n = ?"
                self._connection.execute(query, (corrected, n))

    def _chosen_value(self, project: str, name: str) -> Value | None:
        """Return the value chosen for the project, ignoring any that a link has set."""
        text = self._connection.execute(
            """SELECT value FROM switches WHERE project = ? AND name = ? AND NOT by_link
               ORDER BY n DESC LIMIT 1""",
            (project, name),
        ).get
        value: Value | None = json.loads(text or "null")
        return value
