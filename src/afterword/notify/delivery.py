"""Delivers the outbox, with retries and backoff.

No lock is held during a request, and no message is delivered twice.
"""

import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from afterword.errors import LibraryBusy
from afterword.notify import format
from afterword.notify.config import LarkAccount
from afterword.runtime.resources import Runtime
from afterword.store.outbox import OutboxMessage
from afterword.store.tables import Tables

if TYPE_CHECKING:
    from afterword.notify.lark import SendResult

IDEMPOTENCY_WINDOW_SECONDS = 55 * 60
"""How long a retry is idempotent: the service deduplicates by `uuid` for an hour, less a margin."""
MAX_WAIT_SECONDS = 24 * 3600
RETENTION_SECONDS = 7 * 24 * 3600

_CLAIM_SECONDS = 60
_ATTEMPT_SECONDS = 15.0
_FIRST_RETRY_SECONDS = 15
_MAX_RETRY_SECONDS = 600
_SPACING_SECONDS = 0.2  # A chat takes five messages a second.
_MAX_INLINE_PAUSE_SECONDS = 3
_MAX_PAUSES = 2

_UNKNOWN_DETAIL = (
    "It may have been delivered, and a repeat could now show twice. Look in the chat; then the "
    "person can run `afterword notify --resend {0}` or `--discard {0}`."
)


def deliver(
    runtime: Runtime, account: LarkAccount, seconds: float, *, eager: bool, only: str | None = None
) -> None:
    """Try to send each waiting message for this account's chat, or `only` one, within `seconds`.

    `eager` skips the backoff between attempts, but never a rate limit.
    """
    from afterword.notify.lark import LarkClient  # The HTTP client is slow to import.

    lark, end = LarkClient(account), time.time() + seconds
    with runtime.database.read() as tables:
        ids = [x.id for x in tables.outbox.messages() if x.state == "waiting"]
    queue, pauses = [x for x in ids if only in (None, x)], 0
    while queue and time.time() < end:
        deadline = min(end, time.time() + _ATTEMPT_SECONDS)
        with runtime.database.write() as tables:
            message = _claim(tables, account, queue.pop(0), eager=eager or pauses > 0)
            if message is None:
                continue
            text = format.render(tables, runtime.layers(), message)
        result = lark.send(text, message.id, deadline)
        with runtime.database.write() as tables:
            _record_result(tables, message, result)
        if result.pause is not None:
            is_short = result.pause <= min(_MAX_INLINE_PAUSE_SECONDS, end - time.time() - 1)
            if not (is_short and runtime.mode == "cli" and pauses < _MAX_PAUSES):
                break
            queue, pauses = [message.id, *queue], pauses + 1
            time.sleep(result.pause)
        elif queue:
            time.sleep(_SPACING_SECONDS)
    with runtime.database.read() as tables:
        has_erased = any(x.id in ids and x.text == "" for x in tables.outbox.messages())
    if has_erased:
        checkpoint_wal(runtime)


def expire_messages(runtime: Runtime) -> list[OutboxMessage]:
    """Expire or delete the messages that are too old, and return all that remain."""
    with runtime.database.read() as tables:
        messages = tables.outbox.messages()
    if all(with_expiry_applied(message) == message for message in messages):
        return messages
    with runtime.database.write() as tables:
        for message in tables.outbox.messages():
            if current := with_expiry_applied(message):
                tables.outbox.put(current)
            else:
                tables.outbox.remove(message)
        messages = tables.outbox.messages()
    checkpoint_wal(runtime)
    return messages


def with_expiry_applied(message: OutboxMessage) -> OutboxMessage | None:
    """Return the message with expiry applied, or None if it is past the retention period."""
    now = time.time()
    if now - message.created > RETENTION_SECONDS:
        return None
    if message.state != "waiting" or _is_claimed(message, now):
        return message
    is_old = now - message.created > MAX_WAIT_SECONDS
    # If the clock was set back, it is unknown how much of the deduplication window is left.
    if message.doubted and (is_old or not -1 < now - message.doubted < IDEMPOTENCY_WINDOW_SECONDS):
        return replace(message, state="unknown", detail=_UNKNOWN_DETAIL.format(message.id[:8]))
    if is_old:
        detail = f"It could not be sent within a day. {message.detail}".strip()
        return replace(message, state="failed", text="", detail=detail)
    return message


def checkpoint_wal(runtime: Runtime) -> None:
    """Checkpoint the write-ahead log, so that erased message text does not remain in it."""
    # If the library is busy, the next checkpoint overwrites the text instead.
    with suppress(LibraryBusy):
        runtime.database.erase_purged_bytes(rewrite=False)


def _is_claimed(message: OutboxMessage, now: float) -> bool:
    return 0 < message.claimed_until - now <= _CLAIM_SECONDS


def _claim(
    tables: Tables, account: LarkAccount, message_id: str, *, eager: bool
) -> OutboxMessage | None:
    """Lease a message for sending. Returns its state before the lease, or None if unavailable."""
    now, stored = time.time(), tables.outbox.get(message_id)
    message = stored and with_expiry_applied(stored)
    if (
        message is None
        or (message.state, message.base, message.chat) != ("waiting", account.base, account.chat)
        or _is_claimed(message, now)
        or (message.due > now and not eager)
        or any(x.paused_until > now and x.base == message.base for x in tables.outbox.messages())
    ):
        return None
    # Record "possibly sent" before the request, so that it survives a crash at any point.
    tables.outbox.put(
        replace(
            message,
            attempts=message.attempts + 1,
            claimed_until=now + _CLAIM_SECONDS,
            doubted=message.doubted or now,
        )
    )
    return message


def _record_result(tables: Tables, before: OutboxMessage, result: "SendResult") -> None:
    """Record the result of an attempt, and schedule a retry if one is needed."""
    message, now = tables.outbox.get(before.id), time.time()
    if message is None:
        return
    if result.outcome == "sent":
        tables.outbox.put(replace(message, state="sent", text="", detail=""))
        return
    if message.state != "waiting" or message.attempts != before.attempts + 1:
        return  # It was purged or discarded meanwhile, or another sender has taken over.
    delay = min(_FIRST_RETRY_SECONDS << before.attempts, _MAX_RETRY_SECONDS)
    message = replace(
        message,
        detail=result.detail,
        due=now + delay,
        claimed_until=0.0,
        paused_until=now + result.pause if result.pause else 0.0,
        doubted=message.doubted if result.outcome == "unsure" else before.doubted,
    )
    if result.outcome == "refused":
        earlier = " An earlier attempt may have been delivered." if message.doubted else ""
        message = replace(message, state="failed", text="", detail=result.detail + earlier)
    tables.outbox.put(message)
