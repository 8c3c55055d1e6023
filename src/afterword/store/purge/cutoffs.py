"""Purge cutoffs: when a session or a project was purged, so that older messages stay out."""

from collections.abc import Iterable

import apsw

from afterword.records import now
from afterword.store.clock import VerifiedClock
from afterword.store.ids import IdentityHasher

_RAW_COPIES = "raw"
"""A pseudo project id in `clearings`, for rows that only block raw copies of a session."""


class PurgeCutoffs:
    """The `clearings` table."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def latest(self, projects: Iterable[str], name: str | None) -> float:
        """Return when the session or its whole project was last purged, or 0.

        Older messages are never captured again.
        """
        return max(
            map(VerifiedClock(self._connection).corrected, self._purge_times(projects, name)),
            default=0.0,
        )

    def of_session_alone(self, projects: Iterable[str], name: str) -> float:
        """Like `latest`, but only for a purge of the session itself."""
        times = self._purge_times(projects, name, include_project=False)
        return max(map(VerifiedClock(self._connection).corrected, times), default=0.0)

    def record(self, projects: Iterable[str], name: str | None) -> None:
        """Record the current time as the purge cutoff of a session, or with None of all."""
        session, moment = self._purge_key(name), now().timestamp()
        VerifiedClock(self._connection).record_uptime(moment)
        self._connection.executemany(
            "INSERT OR REPLACE INTO clearings (project, session, time) VALUES (?, ?, ?)",
            [(project, session, moment) for project in projects],
        )

    def block_raw_copies(self, names: Iterable[str]) -> None:
        """Block raw copies of these sessions for good, since their logs contain purged text."""
        for name in names:
            self.record([_RAW_COPIES], name)

    def are_raw_copies_blocked(self, names: Iterable[str]) -> bool:
        return any(self._purge_times([_RAW_COPIES], name) for name in names)

    def _purge_times(
        self, projects: Iterable[str], name: str | None, *, include_project: bool = True
    ) -> list[float]:
        query = "SELECT time FROM clearings WHERE project = ? AND session IN (?, ?)"
        session, execute = self._purge_key(name), self._connection.execute
        keys = (session, "" if include_project else session)
        return [time for each in projects for (time,) in execute(query, (each, *keys))]

    def _purge_key(self, name: str | None) -> str:
        return "" if name is None else self._identity.digest("session", name)
