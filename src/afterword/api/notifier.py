"""The API for notifications: sending messages to the person's chat, and their receipts."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.api.access import Facade, open_to_agents, person_only
from afterword.errors import NotFound, Refused
from afterword.notify import delivery, format
from afterword.notify.config import LarkAccount, find_account
from afterword.notify.enqueue import enqueue, is_open
from afterword.runtime.workspace import Workspace
from afterword.store.ids import new_id
from afterword.store.outbox import DeliveryState, OutboxMessage
from afterword.store.tables import SHORT_ID_LENGTH, Tables

_SEND_SECONDS = 20.0
_HOST_SEND_SECONDS = 4.0
_FLUSH_SECONDS = 120.0


@dataclass(frozen=True)
class Receipt:
    """The delivery status of a message, without its text."""

    id: str
    status: DeliveryState
    author: str
    time: datetime
    attempts: int
    detail: str

    @classmethod
    def of(cls, message: OutboxMessage) -> "Receipt":
        created = datetime.fromtimestamp(message.created, UTC)
        short_id = message.id[:SHORT_ID_LENGTH]
        return cls(
            short_id, message.state, message.author, created, message.attempts, message.detail
        )


class Notifier(Facade):
    """Sends messages through the outbox, and reports their status.

    Sending raises InvalidInput without a chat or credentials. A delivery failure is reported in the
    receipt.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._runtime = workspace.runtime

    @open_to_agents
    def send(self, text: str) -> Receipt:
        account = find_account(self._workspace)
        with self._runtime.database.read() as tables:
            text = format.validate_text(tables, text, account.app_secret)
        return self._attempt(account, enqueue(self._workspace, account, text))

    @open_to_agents
    def send_digest(self) -> Receipt | None:
        """Send a digest of what awaits review in this project. Returns None if nothing does."""
        account = find_account(self._workspace)
        with self._workspace.read() as txn:
            if not txn.tables.memories.count_awaiting_review(txn.whole_project):
                return None
        return self._attempt(account, enqueue(self._workspace, account, None))

    @open_to_agents
    def flush(self) -> list[Receipt]:
        """Retry the waiting messages. Returns a receipt for each that was waiting or unknown."""
        open_ids = {x.id for x in delivery.expire_messages(self._runtime) if is_open(x)}
        if open_ids:
            account, eager = find_account(self._workspace), not self._workspace.caller.is_agent
            delivery.deliver(self._runtime, account, _FLUSH_SECONDS, eager=eager)
        return [Receipt.of(x) for x in delivery.expire_messages(self._runtime) if x.id in open_ids]

    @open_to_agents
    def retry_due(self) -> None:
        """Retry the due messages, for an engine's background job. Only reads if none is due."""
        messages = delivery.expire_messages(self._runtime)
        if any(x.state == "waiting" and x.due <= time.time() for x in messages):
            account = find_account(self._workspace)
            delivery.deliver(self._runtime, account, _SEND_SECONDS, eager=False)

    @open_to_agents
    def receipts(self) -> list[Receipt]:
        """Return the receipts of the last week, oldest first."""
        return [Receipt.of(message) for message in delivery.expire_messages(self._runtime)]

    @person_only("resend a message")
    def resend(self, id: str) -> Receipt:
        """Send a message of unknown outcome as a new one, at the risk of showing it twice."""
        account = find_account(self._workspace)
        with self._runtime.database.write() as tables:
            old = _find(tables, id)
            if old.state != "unknown" or old.text == "":
                reason = "its text is erased" if old.text == "" else "it is still being retried"
                raise Refused(f"{id} cannot be resent: {reason}. See `afterword notify --list`.")
            origin = (old.author, old.project, old.heading)
            message = OutboxMessage(
                new_id(), account.base, account.chat, *origin, old.text, time.time()
            )
            tables.outbox.remove(old)
            tables.outbox.put(message)
        return self._attempt(account, message)

    @person_only("discard a message")
    def discard(self, id: str) -> Receipt:
        """Cancel an unsent message, and erase its text."""
        with self._runtime.database.write() as tables:
            message = _find(tables, id)
            if is_open(message):
                message = replace(message, state="failed", text="", detail="It was discarded.")
                tables.outbox.put(message)
        delivery.checkpoint_wal(self._runtime)
        return Receipt.of(message)

    def _attempt(self, account: LarkAccount, message: OutboxMessage) -> Receipt:
        seconds = _SEND_SECONDS if self._runtime.mode == "cli" else _HOST_SEND_SECONDS
        eager = not self._workspace.caller.is_agent
        delivery.deliver(self._runtime, account, seconds, eager=eager, only=message.id)
        with self._runtime.database.read() as tables:
            return Receipt.of(tables.outbox.get(message.id) or message)


def _find(tables: Tables, prefix: str) -> OutboxMessage:
    found = [x for x in tables.outbox.messages() if prefix and x.id.startswith(prefix)]
    if len(found) == 1 and (message := delivery.with_expiry_applied(found[0])):
        return message
    raise NotFound(f"No single message has the id {prefix!r}. See `afterword notify --list`.")
