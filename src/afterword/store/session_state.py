"""What the turn policy remembers about a session between processes."""

import json
from datetime import timedelta
from typing import Any

import apsw

from afterword.records import now

KEPT_FOR = timedelta(days=90)


class SessionNotes:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def get(self, session: str) -> dict[str, Any]:
        notes = self._connection.execute(
            "SELECT notes FROM session_notes WHERE session = ?", (session,)
        ).get
        return dict(json.loads(notes or "{}"))

    def beginning(self, start: str) -> list[dict[str, Any]]:
        """All whose name begins with `start`."""
        query = (
            "SELECT notes FROM session_notes WHERE session >= ?1 AND session < ?1 || char(0x10FFFF)"
        )
        return [json.loads(str(notes)) for (notes,) in self._connection.execute(query, (start,))]

    def put(self, session: str, notes: dict[str, Any]) -> None:
        moment = now()
        self._connection.execute(
            "DELETE FROM session_notes WHERE time < ?", ((moment - KEPT_FOR).timestamp(),)
        )
        self._connection.execute(
            "INSERT OR REPLACE INTO session_notes VALUES (?, ?, ?)",
            (session, json.dumps(notes), moment.timestamp()),
        )
