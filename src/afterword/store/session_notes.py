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

    def put(self, session: str, notes: dict[str, Any]) -> None:
        moment = now()
        self._connection.execute(
            "DELETE FROM session_notes WHERE time < ?", ((moment - KEPT_FOR).timestamp(),)
        )
        self._connection.execute(
            "INSERT OR REPLACE INTO session_notes VALUES (?, ?, ?)",
            (session, json.dumps(notes), moment.timestamp()),
        )
