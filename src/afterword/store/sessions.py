"""The sessions that history holds, and the log files that they were read from."""

from collections.abc import Mapping
from datetime import UTC, datetime

import apsw

from afterword.records import PastSession
from afterword.store.identity import Identity

# A message's document number spells out its session, its position there and who spoke, so search
# finds its neighbours and filters by session and role without reading a row.
SESSION_SHIFT = 24
POSITION_STEP = 2
USER_BIT = 1


class Sessions:
    def __init__(self, connection: apsw.Connection, identity: Identity) -> None:
        self._connection = connection
        self._identity = identity

    def number(self, project: str, name: str) -> int | None:
        number: int | None = self._connection.execute(
            "SELECT min(n) FROM sessions WHERE project = ? AND name = ?", (project, name)
        ).get
        return number

    def ensure(self, project: str, name: str, host: str) -> int:
        return self.number(project, name) or int(
            self._connection.execute(
                "INSERT INTO sessions VALUES (NULL, ?1, ?1, ?2, ?3) RETURNING n",
                (project, name, host),
            ).get
        )

    def numbers(self, project: str | None) -> dict[int, str]:
        rows = self._connection.execute(
            "SELECT n, name FROM sessions WHERE project = ?", (project,)
        )
        return dict(rows)

    def listing(self, project: str | None) -> list[PastSession]:
        """The sessions with a message that was not purged, oldest first."""
        rows = self._connection.execute(
            f"""SELECT name, host, sum(state = 'live'), min(time), max(time) FROM sessions
                JOIN messages ON doc BETWEEN n << {SESSION_SHIFT} AND (n + 1 << {SESSION_SHIFT}) - 1
                WHERE sessions.project = ? AND state != 'purged' GROUP BY name ORDER BY 5""",
            (project,),
        )
        return [
            PastSession(name, host, count, *(datetime.fromtimestamp(x, UTC) for x in span))
            for name, host, count, *span in rows
        ]

    def cleared_at(self, project: str, name: str) -> float:
        """Until when the session, or its whole project, was purged. What is older stays out."""
        cleared: float | None = self._connection.execute(
            "SELECT max(time) FROM clearings WHERE project = ? AND session IN ('', ?)",
            (project, self._identity.digest("session", name)),
        ).get
        return cleared or 0.0

    def clear(self, project: str, name: str | None, moment: datetime) -> None:
        session = "" if name is None else self._identity.digest("session", name)
        self._connection.execute(
            "INSERT OR REPLACE INTO clearings VALUES (?, ?, ?)",
            (project, session, moment.timestamp()),
        )

    def stamps(self) -> Mapping[str, str]:
        """For each file that was read to its end, by `file_key`, what it was like then."""
        return dict(self._connection.execute("SELECT file, stamp FROM files_read"))

    def file_key(self, path: str) -> str:
        return self._identity.digest("file", path)

    def mark_read(self, path: str, stamp: str) -> None:
        self._connection.execute(
            "INSERT OR REPLACE INTO files_read VALUES (?, ?)", (self.file_key(path), stamp)
        )
