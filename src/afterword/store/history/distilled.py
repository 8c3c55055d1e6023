"""How far each session has been distilled into notes."""

import math
from typing import NamedTuple

import apsw

from afterword.store.history.doc_id import SESSION_SHIFT

# A note that came by sync or import shows how far another device has got.
_QUOTED = f"""SELECT messages.doc >> {SESSION_SHIFT} AS n, max(messages.time) AS quoted_until
              FROM memories CROSS JOIN messages ON messages.id = quoted
              WHERE quoted IS NOT NULL GROUP BY 1"""
_UNTIL = "max(coalesce(distilled_until, quoted_until), coalesce(quoted_until, distilled_until))"


class PendingSession(NamedTuple):
    """A session with messages that no model has taken notes from."""

    number: int
    project: str
    name: str
    host: str
    last_time: float
    """When its latest message was written."""


class Position(NamedTuple):
    """The last message of a session that is distilled."""

    time: float | None
    doc: int | None = None
    """Only if later messages have the same time, as imported ones can."""

    def precedes(self, time: float, doc: int) -> bool:
        return self.time is None or (time, doc) > (self.time, self.doc or math.inf)


class DistillProgress:
    """The `distilled_until` and `distilled_doc` columns of the `sessions` table."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def pending(self, project: str | None = None, name: str | None = None) -> list[PendingSession]:
        """Return the pending sessions of one project, or of all, newest first."""
        rows = self._connection.execute(
            f"""SELECT n, project, name, host, last FROM (
                    SELECT doc >> {SESSION_SHIFT} AS n, max(time) AS last FROM messages
                    WHERE (?1 IS NULL OR project = ?1) AND (?2 IS NULL OR session = ?2)
                    AND state = 'live' GROUP BY 1
                ) CROSS JOIN sessions USING (n) LEFT JOIN ({_QUOTED}) USING (n)
                WHERE coalesce({_UNTIL} < last, true) OR distilled_doc NOT NULL
                ORDER BY last DESC""",
            (project, name),
        )
        return [PendingSession(*row) for row in rows]

    def until(self, session: int) -> Position:
        query = f"SELECT {_UNTIL}, distilled_doc FROM sessions LEFT JOIN ({_QUOTED}) USING (n)"
        return Position(*self._connection.execute(f"{query} WHERE n = ?", (session,)).get or [None])

    def record(self, session: int, until: Position) -> None:
        query = "UPDATE sessions SET distilled_until = ?, distilled_doc = ? WHERE n = ?"
        self._connection.execute(query, (*until, session))
