"""How far each session has been distilled into notes."""

import json
import math
from collections.abc import Iterable
from typing import NamedTuple

import apsw

from afterword.store.history.doc_id import SESSION_SHIFT

# A note that came by sync or import shows how far another device has got.
_QUOTED = f"""SELECT messages.doc >> {SESSION_SHIFT} AS n, max(messages.time) AS quoted_until
              FROM memories CROSS JOIN messages ON messages.id = quoted
              WHERE quoted IS NOT NULL GROUP BY 1"""
_UNTIL = "max(coalesce(distilled_until, quoted_until), coalesce(quoted_until, distilled_until))"
# The message at a session's position. A purged one is not synced, so the one before it stands in.
_LAST_DISTILLED = f"""SELECT id FROM messages
    WHERE doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT} AND state != 'purged'
    AND (time, doc) <= (distilled_until, coalesce(distilled_doc, doc))
    ORDER BY time DESC, doc DESC LIMIT 1"""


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

    def precedes(self, time: float, doc: float) -> bool:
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
        """Store the position, and queue its message for sync again, which carries it."""
        self._set(session, until)
        self._connection.execute(
            f"""DELETE FROM remote_messages
                WHERE id = (SELECT ({_LAST_DISTILLED}) FROM sessions WHERE n = ?)""",
            (session,),
        )

    def marks(self, message_ids: Iterable[str]) -> dict[str, bool]:
        """Return those of the messages that are at their session's position.

        The value says whether later messages of the same time are still to be distilled.
        """
        ids = set(message_ids)
        rows = self._connection.execute(
            f"""SELECT ({_LAST_DISTILLED}), distilled_doc NOT NULL FROM sessions
                WHERE distilled_until NOT NULL AND n IN (
                    SELECT doc >> {SESSION_SHIFT} FROM json_each(?)
                    CROSS JOIN messages ON messages.id = value)""",
            (json.dumps([*ids]),),
        )
        return {each: bool(is_tied) for each, is_tied in rows if each in ids}

    def advance_to(self, message_id: str, *, is_tied: bool) -> bool:
        """Take over another device's mark. Return whether it is past our own position."""
        row = self._connection.execute(
            f"""SELECT n, time, doc, distilled_until, distilled_doc FROM messages
                CROSS JOIN sessions ON n = doc >> {SESSION_SHIFT} WHERE id = ?""",
            (message_id,),
        ).get
        if row is None:
            return False
        session, time, doc, *ours = row
        if is_later := Position(*ours).precedes(time, doc if is_tied else math.inf):
            self._set(session, Position(time, doc if is_tied else None))
        return is_later

    def _set(self, session: int, until: Position) -> None:
        query = "UPDATE sessions SET distilled_until = ?, distilled_doc = ? WHERE n = ?"
        self._connection.execute(query, (*until, session))
