"""Storage for past sessions."""

from datetime import UTC, datetime

import apsw

from afterword.records import Message, PastSession, State
from afterword.store.history.doc_id import SESSION_SHIFT, USER_BIT

_MESSAGES_OF_SESSION = f"""sessions CROSS JOIN messages
    ON doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT}
    WHERE sessions.project = ? AND name = ?"""


class HistorySessions:
    """The `sessions` table."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def number(self, project: str, name: str) -> int | None:
        number: int | None = self._connection.execute(
            "SELECT min(n) FROM sessions WHERE project = ? AND name = ?", (project, name)
        ).get
        return number

    def allocate_positions(
        self, project: str, name: str, host: str, count: int
    ) -> tuple[int, int, int]:
        """Allocate `count` message positions in a session, creating it if needed.

        Returns the session's number, its term index tag and the first position.
        """
        number = (
            self.number(project, name)
            or self._connection.execute(
                """INSERT INTO sessions (project, home, name, host, tag) VALUES (?1, ?1, ?2, ?3,
                   coalesce((SELECT tag FROM sessions WHERE home = ?1 LIMIT 1),
                            (SELECT coalesce(max(n), 0) + 1 FROM sessions))) RETURNING n""",
                (project, name, host),
            ).get
        )
        tag, position = self._connection.execute(
            "UPDATE sessions SET size = size + ?2 WHERE n = ?1 RETURNING tag, size - ?2",
            (number, count),
        ).get
        return number, tag, position

    def latest_project(self) -> str | None:
        """Return the project of the session that was stored last."""
        query = "SELECT project FROM sessions ORDER BY n DESC LIMIT 1"
        project: str | None = self._connection.execute(query).get
        return project

    def numbers(self, project: str | None) -> dict[int, str]:
        """Return the names of the project's sessions, by number."""
        rows = self._connection.execute(
            "SELECT n, name FROM sessions WHERE project = ?", (project,)
        )
        return dict(rows)

    def listing(self, project: str | None) -> list[PastSession]:
        """Return the sessions that have an unpurged message, oldest first.

        Only live messages are counted. A forgotten session is listed, since the person needs its id
        to purge it. The query reads a covering index and no message.
        """
        rows = self._connection.execute(
            f"""SELECT name, host, sum(said), min(first), max(last) FROM (
                    SELECT doc >> {SESSION_SHIFT} AS n, sum(state = 'live') AS said,
                           min(time) AS first, max(time) AS last
                    FROM messages WHERE project = ? AND state != 'purged' GROUP BY 1
                ) CROSS JOIN sessions USING (n) GROUP BY name ORDER BY 5""",
            (project,),
        )
        return [
            PastSession(name, host, count, *(datetime.fromtimestamp(x, UTC) for x in span))
            for name, host, count, *span in rows
        ]

    def first_prompts(
        self, project: str | None, name: str, limit: int, characters: int
    ) -> list[str]:
        """Return the start of each of the session's first live prompts."""
        query = f"""SELECT substr(text, 1, ?) FROM {_MESSAGES_OF_SESSION}
                    AND doc & {USER_BIT} AND state = 'live' LIMIT ?"""
        rows = self._connection.execute(query, (characters, project, name, limit))
        return [text for (text,) in rows]

    def duplicate_state(self, message: Message) -> State | None:
        """Return the state of the message's duplicate, if there is one."""
        return self.find_duplicate(message)[1]

    def duplicate_id(self, message: Message) -> str | None:
        """Return the id of the message's duplicate, unless that was purged."""
        twin_id, state = self.find_duplicate(message)
        return None if state is State.PURGED else twin_id

    def find_duplicate(self, message: Message) -> tuple[str | None, State | None]:
        """Return the id and state of the same message stored under another id.

        Importing another library's export creates such duplicates. A purged one has no text to
        compare, so it is matched by role and time.
        """
        row = self._connection.execute(
            """SELECT id, state FROM messages WHERE project = ? AND time = ? AND session = ?
               AND role = ? AND state IN ('live', 'forgotten', 'purged')
               AND (state = 'purged' OR text = ? AND ref IS ?) ORDER BY state""",
            (
                message.project,
                message.time.timestamp(),
                message.session,
                message.role,
                message.text,
                message.ref,
            ),
        ).fetchone()
        return (str(row[0]), State(row[1])) if row else (None, None)

    def message_times(self, project: str | None, name: str) -> dict[str, float]:
        """Return the time of each of the session's live messages, by its id."""
        query = f"SELECT id, time FROM {_MESSAGES_OF_SESSION} AND state = 'live'"
        return dict(self._connection.execute(query, (project, name)))

    def states(self, project: str | None, name: str) -> list[State]:
        """Return the distinct states of the session's messages, other than `superseded`."""
        rows = self._connection.execute(
            f"SELECT DISTINCT state FROM {_MESSAGES_OF_SESSION} AND state != 'superseded'",
            (project, name),
        )
        return [State(state) for (state,) in rows]
