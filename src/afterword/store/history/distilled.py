"""How far each session has been distilled into notes."""

from typing import NamedTuple

import apsw

from afterword.store.history.doc_id import SESSION_SHIFT


class PendingSession(NamedTuple):
    """A session with messages that no model has taken notes from."""

    number: int
    project: str
    name: str
    host: str
    last_time: float
    """When its latest message was written."""


class DistillProgress:
    """The `distilled_until` column of the `sessions` table."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def pending(self, project: str | None = None) -> list[PendingSession]:
        """Return the pending sessions of one project, or of all, newest first."""
        rows = self._connection.execute(
            f"""SELECT n, project, name, host, last FROM (
                    SELECT doc >> {SESSION_SHIFT} AS n, max(time) AS last FROM messages
                    WHERE (?1 IS NULL OR project = ?1) AND state = 'live' GROUP BY 1
                ) CROSS JOIN sessions USING (n)
                WHERE distilled_until IS NULL OR distilled_until < last ORDER BY last DESC""",
            (project,),
        )
        return [PendingSession(*row) for row in rows]

    def until(self, session: int) -> float | None:
        """Return the time of the session's last distilled message."""
        query = "SELECT distilled_until FROM sessions WHERE n = ?"
        time: float | None = self._connection.execute(query, (session,)).get
        return time

    def record(self, session: int, until: float | None) -> None:
        query = "UPDATE sessions SET distilled_until = ? WHERE n = ?"
        self._connection.execute(query, (until, session))
