"""Works off the outbox. No lock is held during a request, and no message goes out twice."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from afterword.errors import LibraryBusy
from afterword.notify import format
from afterword.notify.config import Account
from afterword.runtime import Runtime
from afterword.store.outbox import OutboxMessage
from afterword.store.tables import Tables

if TYPE_CHECKING:
    from afterword.notify.lark import Result

REPEATABLE_SECONDS = 55 * 60
"""The service drops a repeated `uuid` for an hour. The rest of it is a margin."""
WAITING_SECONDS = 24 * 3600
KEPT_SECONDS = 7 * 24 * 3600

_CLAIM_SECONDS = 60
_ATTEMPT_SECONDS = 15.0
_FIRST_RETRY_SECONDS = 15
_LONGEST_RETRY_SECONDS = 600
_SPACING_SECONDS = 0.2  # A chat takes five messages a second.
_LONGEST_PAUSE_SAT_OUT = 3
_MOST_PAUSES = 2

_UNKNOWN = (
    "It may have been delivered, and a repeat could now show twice. Look in the chat; then the "
    "person can run `afterword notify --resend {0}` or `--discard {0}`."
)


def deliver(
    runtime: Runtime, account: Account, seconds: float, *, eager: bool, only: str | None = None
) -> None:
    """Try each waiting letter to this account's chat, or `only` one, within `seconds`.

    An `eager` round skips the back-off between attempts, but never a rate limit.
    """
    from afterword.notify.lark import Lark  # The HTTP client is slow to import.

    lark, end = Lark(account), time.time() + seconds
    with runtime.database.read() as tables:
        ids = [x.id for x in tables.outbox.letters() if x.state == "waiting"]
    queue, pauses = [x for x in ids if only in (None, x)], 0
    while queue and time.time() < end:
        deadline = min(end, time.time() + _ATTEMPT_SECONDS)
        with runtime.database.write() as tables:
            letter = _claim(tables, account, queue.pop(0), eager=eager or pauses > 0)
            if letter is None:
                continue
            text = format.written(tables, runtime.layers(), letter)
        result = lark.send(text, letter.id, deadline)
        with runtime.database.write() as tables:
            _settle(tables, letter, result)
        if result.pause is not None:
            is_short = result.pause <= min(_LONGEST_PAUSE_SAT_OUT, end - time.time() - 1)
            if not (is_short and runtime.patient and pauses < _MOST_PAUSES):
                break
            queue, pauses = [letter.id, *queue], pauses + 1
            time.sleep(result.pause)
        elif queue:
            time.sleep(_SPACING_SECONDS)
    with runtime.database.read() as tables:
        has_erased = any(x.id in ids and x.text == "" for x in tables.outbox.letters())
    if has_erased:
        erase_leftovers(runtime)


def lapse(runtime: Runtime) -> list[OutboxMessage]:
    """Close or remove the letters whose time is up, and return all that remain."""
    with runtime.database.read() as tables:
        letters = tables.outbox.letters()
    if all(as_of_now(letter) == letter for letter in letters):
        return letters
    with runtime.database.write() as tables:
        for letter in tables.outbox.letters():
            if current := as_of_now(letter):
                tables.outbox.put(current)
            else:
                tables.outbox.remove(letter)
        letters = tables.outbox.letters()
    erase_leftovers(runtime)
    return letters


def as_of_now(letter: OutboxMessage) -> OutboxMessage | None:
    moment = time.time()
    if moment - letter.created > KEPT_SECONDS:
        return None
    if letter.state != "waiting" or _is_claimed(letter, moment):
        return letter
    is_old = moment - letter.created > WAITING_SECONDS
    # A clock that was set back says nothing about how much of the hour is left.
    if letter.doubted and (is_old or not -1 < moment - letter.doubted < REPEATABLE_SECONDS):
        return replace(letter, state="unknown", detail=_UNKNOWN.format(letter.id[:8]))
    if is_old:
        detail = f"It could not be sent within a day. {letter.detail}".strip()
        return replace(letter, state="failed", text="", detail=detail)
    return letter


def erase_leftovers(runtime: Runtime) -> None:
    # The next checkpoint overwrites what a busy one leaves in the write-ahead log.
    with suppress(LibraryBusy):
        runtime.database.erase_leftovers(rewrite=False)


def _is_claimed(letter: OutboxMessage, moment: float) -> bool:
    return 0 < letter.claimed_until - moment <= _CLAIM_SECONDS


def _claim(
    tables: Tables, account: Account, letter_id: str, *, eager: bool
) -> OutboxMessage | None:
    """The letter as it was, if it is ours to send."""
    moment, stored = time.time(), tables.outbox.get(letter_id)
    letter = stored and as_of_now(stored)
    if (
        letter is None
        or (letter.state, letter.base, letter.chat) != ("waiting", account.base, account.chat)
        or _is_claimed(letter, moment)
        or (letter.due > moment and not eager)
        or any(x.paused_until > moment and x.base == letter.base for x in tables.outbox.letters())
    ):
        return None
    # The doubt is on disk before the request leaves, so a kill at any point leaves it there.
    tables.outbox.put(
        replace(
            letter,
            attempts=letter.attempts + 1,
            claimed_until=moment + _CLAIM_SECONDS,
            doubted=letter.doubted or moment,
        )
    )
    return letter


def _settle(tables: Tables, before: OutboxMessage, result: "Result") -> None:
    letter, moment = tables.outbox.get(before.id), time.time()
    if letter is None:
        return
    if result.outcome == "sent":
        tables.outbox.put(replace(letter, state="sent", text="", detail=""))
        return
    if letter.state != "waiting" or letter.attempts != before.attempts + 1:
        return  # It was purged or discarded meanwhile, or another sender has taken over.
    delay = min(_FIRST_RETRY_SECONDS << before.attempts, _LONGEST_RETRY_SECONDS)
    letter = replace(
        letter,
        detail=result.detail,
        due=moment + delay,
        claimed_until=0.0,
        paused_until=moment + result.pause if result.pause else 0.0,
        doubted=letter.doubted if result.outcome == "unsure" else before.doubted,
    )
    if result.outcome == "refused":
        earlier = " An earlier attempt may have been delivered." * bool(letter.doubted)
        letter = replace(letter, state="failed", text="", detail=result.detail + earlier)
    tables.outbox.put(letter)
