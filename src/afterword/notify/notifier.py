"""Notifications as a program uses them: `library.notify`."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.errors import NotFound, Refused
from afterword.notify import delivery, format
from afterword.notify.config import Account, find_account
from afterword.records import Author
from afterword.runtime import Workspace, require_person
from afterword.store.ids import new_id
from afterword.store.outbox import LetterState, OutboxMessage
from afterword.store.tables import SHORT_ID_LENGTH, Tables

AGENT_MESSAGES_AN_HOUR = 10
MOST_UNSENT = 100

_SEND_SECONDS = 20.0
_HOST_SEND_SECONDS = 4.0
_FLUSH_SECONDS = 120.0


@dataclass(frozen=True)
class Receipt:
    """What became of a message. It holds none of its text."""

    id: str
    status: LetterState
    author: str
    time: datetime
    attempts: int
    detail: str

    @classmethod
    def of(cls, letter: OutboxMessage) -> "Receipt":
        created = datetime.fromtimestamp(letter.created, UTC)
        short_id = letter.id[:SHORT_ID_LENGTH]
        return cls(short_id, letter.state, letter.author, created, letter.attempts, letter.detail)


class Notifier:
    """Sending raises InvalidInput without a chat or credentials. A failure is in the receipt."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._runtime = workspace.runtime

    def send(self, text: str) -> Receipt:
        account = find_account(self._workspace)
        with self._runtime.database.read() as tables:
            text = format.checked(tables, text, account.app_secret)
        return self._post(account, text)

    def send_digest(self) -> Receipt | None:
        """Send what waits for review here. None, and no message, if nothing does."""
        account = find_account(self._workspace)
        with self._workspace.read() as txn:
            if not txn.tables.memories.count_awaiting_review(txn.whole_project):
                return None
        return self._post(account, None)

    def flush(self) -> list[Receipt]:
        """Try what is waiting. Returns what became of all that was open."""
        open_ids = {x.id for x in delivery.lapse(self._runtime) if _is_open(x)}
        if open_ids:
            account, eager = find_account(self._workspace), not self._workspace.caller.is_agent
            delivery.deliver(self._runtime, account, _FLUSH_SECONDS, eager=eager)
        return [Receipt.of(x) for x in delivery.lapse(self._runtime) if x.id in open_ids]

    def retry_due(self) -> None:
        """One round for an engine's background. With nothing due it only reads."""
        letters = delivery.lapse(self._runtime)
        if any(x.state == "waiting" and x.due <= time.time() for x in letters):
            account = find_account(self._workspace)
            delivery.deliver(self._runtime, account, _SEND_SECONDS, eager=False)

    def receipts(self) -> list[Receipt]:
        """Those of the last week, oldest first."""
        return [Receipt.of(letter) for letter in delivery.lapse(self._runtime)]

    def resend(self, id: str) -> Receipt:
        """Send a message of unknown outcome as a new one, at the risk of showing it twice."""
        require_person(self._workspace.caller, "resend a message")
        account = find_account(self._workspace)
        with self._runtime.database.write() as tables:
            old = _find(tables, id)
            if old.state != "unknown" or old.text == "":
                why = "its text is erased" if old.text == "" else "it is still being retried"
                raise Refused(f"{id} cannot be resent: {why}. See `afterword notify --list`.")
            origin = (old.author, old.project, old.heading)
            letter = OutboxMessage(
                new_id(), account.base, account.chat, *origin, old.text, time.time()
            )
            tables.outbox.remove(old)
            tables.outbox.put(letter)
        return self._attempt(account, letter)

    def discard(self, id: str) -> Receipt:
        """Give up a message, and erase its text."""
        require_person(self._workspace.caller, "discard a message")
        with self._runtime.database.write() as tables:
            letter = _find(tables, id)
            if _is_open(letter):
                letter = replace(letter, state="failed", text="", detail="It was discarded.")
                tables.outbox.put(letter)
        delivery.erase_leftovers(self._runtime)
        return Receipt.of(letter)

    def _post(self, account: Account, text: str | None) -> Receipt:
        caller = self._workspace.caller
        if caller.is_agent:
            self._workspace.require_mode_on()
        with self._workspace.read_unchecked() as txn:
            origin = (caller.author, txn.view.project, format.heading(caller))
        delivery.lapse(self._runtime)
        with self._runtime.database.write(create=True) as tables:
            letter = OutboxMessage(new_id(), account.base, account.chat, *origin, text, time.time())
            letters = tables.outbox.letters()
            # Whoever hears "not sent yet" is likely to ask again.
            if twin := next((x for x in letters if _repeats(letter, x)), None):
                letter = twin
            else:
                _require_room(letters, letter)
                tables.outbox.put(letter)
        return self._attempt(account, letter)

    def _attempt(self, account: Account, letter: OutboxMessage) -> Receipt:
        seconds = _SEND_SECONDS if self._runtime.patient else _HOST_SEND_SECONDS
        eager = not self._workspace.caller.is_agent
        delivery.deliver(self._runtime, account, seconds, eager=eager, only=letter.id)
        with self._runtime.database.read() as tables:
            return Receipt.of(tables.outbox.get(letter.id) or letter)


def _is_open(letter: OutboxMessage) -> bool:
    return letter.state in ("waiting", "unknown")


def _repeats(new: OutboxMessage, old: OutboxMessage) -> bool:
    same = ("base", "chat", "author", "project", "text")
    # A digest of unknown outcome must not hold back the next day's.
    is_pending = old.state == "waiting" or (old.state == "unknown" and old.text is not None)
    return is_pending and all(getattr(new, name) == getattr(old, name) for name in same)


def _require_room(letters: list[OutboxMessage], new: OutboxMessage) -> None:
    recent = [x for x in letters if x.author == Author.AGENT and x.created > new.created - 3600]
    if new.author == Author.AGENT and len(recent) >= AGENT_MESSAGES_AN_HOUR:
        raise Refused(
            f"Agents may send {AGENT_MESSAGES_AN_HOUR} messages an hour, and have. "
            "Tell the person in this conversation instead."
        )
    if sum(map(_is_open, letters)) >= MOST_UNSENT:
        raise Refused(f"{MOST_UNSENT} messages are unsent. Run `afterword notify --flush` first.")


def _find(tables: Tables, prefix: str) -> OutboxMessage:
    found = [x for x in tables.outbox.letters() if prefix and x.id.startswith(prefix)]
    if len(found) == 1 and (letter := delivery.as_of_now(found[0])):
        return letter
    raise NotFound(f"No single message has the id {prefix!r}. See `afterword notify --list`.")
