"""The queue of outgoing chat messages, with the outcome of recent ones."""

from dataclasses import asdict, dataclass
from typing import Literal

import apsw

DeliveryState = Literal["waiting", "sent", "failed", "unknown"]


@dataclass(frozen=True)
class OutboxMessage:
    """An outgoing chat message and its delivery state."""

    id: str
    """Also the request's `uuid`, which the service uses as an idempotency key."""
    base: str
    chat: str
    author: str
    project: str | None
    heading: str
    text: str | None
    """None for a digest, which is rendered when it is sent. Empty once erased."""
    created: float
    state: DeliveryState = "waiting"
    detail: str = ""
    attempts: int = 0
    due: float = 0.0
    claimed_until: float = 0.0
    paused_until: float = 0.0
    """The end of a rate limit that it hit, which applies to the other messages too."""
    doubted: float | None = None
    """The start time of the first attempt that may have been delivered."""


class Outbox:
    """The `outbox` table."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def messages(self) -> list[OutboxMessage]:
        """Return all messages, oldest first."""
        rows = self._connection.execute("SELECT * FROM outbox ORDER BY created, id")
        return [OutboxMessage(*row) for row in rows]

    def get(self, message_id: str) -> OutboxMessage | None:
        row = self._connection.execute(
            "SELECT * FROM outbox WHERE id = ?", (message_id,)
        ).fetchone()
        return OutboxMessage(*row) if row else None

    def put(self, message: OutboxMessage) -> None:
        row = asdict(message)
        columns, placeholders = ", ".join(row), ", ".join("?" * len(row))
        self._connection.execute(
            f"INSERT OR REPLACE INTO outbox ({columns}) VALUES ({placeholders})", [*row.values()]
        )

    def remove(self, message: OutboxMessage) -> None:
        self._connection.execute("DELETE FROM outbox WHERE id = ?", (message.id,))

    def erase_texts(self) -> None:
        """Erase every message's text, since any of them may paraphrase purged text."""
        self._connection.execute(
            """UPDATE outbox SET text = '', state = iif(doubted IS NULL, 'failed', 'unknown'),
               detail = 'A purge erased its text. Write it again if it is still needed.'
               WHERE text != ''"""
        )
