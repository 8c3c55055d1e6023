"""The log of requests to the person's model: what each cost, and why it failed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import apsw

from afterword.records import local_day, now
from afterword.store.usage import retention_start


@dataclass(frozen=True)
class Spending:
    """The totals of some requests. Tokens are the provider's count, or else an estimate."""

    requests: int = 0
    failed: int = 0
    sent: int = 0
    received: int = 0
    notes: int = 0

    @property
    def tokens(self) -> int:
        return self.sent + self.received


class Failure(NamedTuple):
    """A request that gave no usable answer."""

    host: str
    time: float
    cause: str


def limit_flag(limit: int) -> tuple[str, str, int]:
    """Return the flag which says that this daily limit has held back a request today."""
    return "distill limit", local_day(now()), limit


class DistillRequests:
    """The `distill_requests` table."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def begin(self, host: str, project: str, tokens: int) -> int:
        """Log a request before it is sent, so that it counts even if its process is killed."""
        execute = self._connection.execute
        execute("DELETE FROM distill_requests WHERE time < ?", (retention_start(),))
        query = "INSERT INTO distill_requests (time, host, project, sent) VALUES (?, ?, ?, ?)"
        execute(query, (now().timestamp(), host, project, tokens))
        return self._connection.last_insert_rowid()

    def end(self, n: int, sent: int, received: int, notes: int, failure: str | None) -> None:
        self._connection.execute(
            """UPDATE distill_requests SET sent = ?, received = ?, notes = ?, failure = ?
               WHERE n = ?""",
            (sent, received, notes, failure, n),
        )

    def spending(self, since: float, projects: Sequence[str] | None = None) -> Spending:
        totals = self._connection.execute(
            """SELECT count(*), count(failure), total(sent), total(received), total(notes)
               FROM distill_requests WHERE time >= ?1
               AND (?2 IS NULL OR project IN (SELECT value FROM json_each(?2)))""",
            (since, None if projects is None else json.dumps(projects)),
        ).get
        return Spending(*map(int, totals))

    def spent_today(self) -> int:
        """Return the tokens of all projects since the last local midnight."""
        midnight = now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
        return self.spending(midnight.timestamp()).tokens

    def failures(self) -> list[Failure]:
        """Return each host's failures since its last success, oldest first."""
        rows = self._connection.execute(
            """SELECT host, time, failure FROM distill_requests LEFT JOIN (
                   SELECT host, max(n) AS succeeded FROM distill_requests
                   WHERE failure IS NULL AND received GROUP BY host) USING (host)
               WHERE failure IS NOT NULL AND n > coalesce(succeeded, 0) ORDER BY n"""
        )
        return [Failure(*row) for row in rows]
