"""The sessions that wait to be distilled in the background, each with the time that it is due."""

from collections.abc import Iterable
from typing import NamedTuple

import apsw

_MAX_OVERDUE_SECONDS = 30 * 86_400
_IS_OF_PROJECT = """(:project IS NULL
    OR (host, session) IN (SELECT host, name FROM sessions WHERE project = :project))"""


class QueuedSession(NamedTuple):
    """A row of the queue. `provider` and `model` are None unless its host has told them."""

    host: str
    session: str
    provider: str | None = None
    model: str | None = None
    due: float = 0.0
    failures: int = 0


class DistillQueue:
    """The `distill_queue` table. It is this device's own, and does not sync."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def put(self, entry: QueuedSession) -> None:
        """Queue a session or change its entry, and drop those that nothing has come back for."""
        execute = self._connection.execute
        execute("DELETE FROM distill_queue WHERE due < ?", (entry.due - _MAX_OVERDUE_SECONDS,))
        execute(
            """INSERT INTO distill_queue VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
               provider = coalesce(?3, provider), model = coalesce(?4, model),
               due = ?5, failures = ?6""",
            entry,
        )

    def get(self, host: str, session: str) -> QueuedSession | None:
        query = "SELECT * FROM distill_queue WHERE host = ? AND session = ?"
        row = self._connection.execute(query, (host, session)).fetchone()
        return QueuedSession(*row) if row else None

    def first(self, host: str, project: str | None, provider: str | None) -> QueuedSession | None:
        """Return the host's entry that is due first. None stands for any project or provider."""
        row = self._connection.execute(
            f"""SELECT * FROM distill_queue WHERE host = :host AND {_IS_OF_PROJECT}
                AND (:provider IS NULL OR provider = :provider)
                ORDER BY due, failures, rowid DESC LIMIT 1""",
            {"host": host, "project": project, "provider": provider},
        ).fetchone()
        return QueuedSession(*row) if row else None

    def count(self, project: str | None) -> int:
        query = f"SELECT count(*) FROM distill_queue WHERE {_IS_OF_PROJECT}"
        return int(self._connection.execute(query, {"project": project}).get)

    def replace(self, entry: QueuedSession, changed: QueuedSession | None) -> bool:
        """Change or remove an entry, unless another process has changed it. Return whether so."""
        query = "DELETE FROM distill_queue WHERE host = ? AND session = ? AND due = ? RETURNING 1"
        is_current = bool(self._connection.execute(query, (*entry[:2], entry.due)).get)
        if is_current and changed:
            self.put(changed)
        return is_current

    def hasten(self, host: str, sessions: Iterable[str], due: float) -> None:
        """Make those of the sessions that have not failed due by then."""
        self._connection.executemany(
            """UPDATE distill_queue SET due = min(due, ?)
               WHERE host = ? AND session = ? AND NOT failures""",
            [(due, host, each) for each in sessions],
        )

    def postpone(self, host: str, due: float) -> None:
        """Make none of the host's sessions due before then."""
        query = "UPDATE distill_queue SET due = max(due, ?) WHERE host = ?"
        self._connection.execute(query, (due, host))
