"""Session state that the turn policy persists between processes."""

import json
from datetime import timedelta
from typing import Any

import apsw

from afterword.records import now

RETENTION = timedelta(days=90)


class SessionStateTable:
    """A JSON object for each session. Old ones are deleted when a new one is added."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def get(self, session: str) -> dict[str, Any]:
        state = self._connection.execute(
            "SELECT notes FROM session_notes WHERE session = ?", (session,)
        ).get
        return dict(json.loads(state or "{}"))

    def with_prefix(self, prefix: str) -> list[dict[str, Any]]:
        """Return the state of every session whose name starts with `prefix`."""
        query = (
            "SELECT notes FROM session_notes WHERE session >= ?1 AND session < ?1 || char(0x10FFFF)"
        )
        return [json.loads(str(state)) for (state,) in self._connection.execute(query, (prefix,))]

    def put(self, session: str, state: dict[str, Any]) -> None:
        moment = now()
        update = "UPDATE session_notes SET notes = ?2, time = ?3 WHERE session = ?1 RETURNING true"
        row = (session, json.dumps(state), moment.timestamp())
        if self._connection.execute(update, row).get:
            return
        self._connection.execute(
            "DELETE FROM session_notes WHERE time < ?", ((moment - RETENTION).timestamp(),)
        )
        insert = "INSERT INTO session_notes (session, notes, time) VALUES (?, ?, ?)"
        self._connection.execute(insert, row)
