"""Chat messages on their way out, and what became of the recent ones."""

from dataclasses import astuple, dataclass
from typing import Literal

import apsw

LetterState = Literal["waiting", "sent", "failed", "unknown"]


@dataclass(frozen=True)
class OutboxMessage:
    id: str
    """Also the request's `uuid`, by which the service knows a repeat."""
    base: str
    chat: str
    author: str
    project: str | None
    heading: str
    text: str | None
    """None for a digest, which is written as it is sent. Empty once erased."""
    created: float
    state: LetterState = "waiting"
    detail: str = ""
    attempts: int = 0
    due: float = 0.0
    claimed_until: float = 0.0
    paused_until: float = 0.0
    """The end of a rate limit that it met, which holds for the other letters too."""
    doubted: float | None = None
    """When the first attempt began that may have been delivered."""


class Outbox:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def letters(self) -> list[OutboxMessage]:
        """Oldest first."""
        rows = self._connection.execute("SELECT * FROM outbox ORDER BY created, id")
        return [OutboxMessage(*row) for row in rows]

    def get(self, letter_id: str) -> OutboxMessage | None:
        row = self._connection.execute("SELECT * FROM outbox WHERE id = ?", (letter_id,)).fetchone()
        return OutboxMessage(*row) if row else None

    def put(self, letter: OutboxMessage) -> None:
        values = astuple(letter)
        marks = ",".join("?" * len(values))
        self._connection.execute(f"INSERT OR REPLACE INTO outbox VALUES ({marks})", values)

    def remove(self, letter: OutboxMessage) -> None:
        self._connection.execute("DELETE FROM outbox WHERE id = ?", (letter.id,))

    def erase_texts(self) -> None:
        """All of them, since a message can repeat purged text in words of its own."""
        self._connection.execute(
            """UPDATE outbox SET text = '', state = iif(doubted IS NULL, 'failed', 'unknown'),
               detail = 'A purge erased its text. Write it again if it is still needed.'
               WHERE text != ''"""
        )
