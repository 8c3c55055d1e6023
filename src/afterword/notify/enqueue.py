"""Adds a message to the outbox, with deduplication and rate limits."""

import time

from afterword.errors import Refused
from afterword.notify import delivery, format
from afterword.notify.config import LarkAccount
from afterword.records import Author
from afterword.runtime.workspace import Workspace
from afterword.store.ids import new_id
from afterword.store.outbox import OutboxMessage

MAX_AGENT_MESSAGES_PER_HOUR = 10
MAX_UNSENT = 100


def enqueue(workspace: Workspace, account: LarkAccount, text: str | None) -> OutboxMessage:
    """Queue `text`, or with None a digest. Return the new message, or its unsent duplicate."""
    caller = workspace.caller
    if caller.is_agent:
        workspace.require_mode_on()
    with workspace.read_unchecked() as txn:
        origin = (caller.author, txn.view.project, format.heading(caller))
    delivery.expire_messages(workspace.runtime)
    with workspace.runtime.database.write(create=True) as tables:
        message = OutboxMessage(new_id(), account.base, account.chat, *origin, text, time.time())
        messages = tables.outbox.messages()
        # Deduplicate, since a caller who is told "not sent yet" is likely to try again.
        if duplicate := next((x for x in messages if _is_duplicate(message, x)), None):
            message = duplicate
        else:
            _check_limits(messages, message)
            tables.outbox.put(message)
    return message


def is_open(message: OutboxMessage) -> bool:
    return message.state in ("waiting", "unknown")


def _is_duplicate(new: OutboxMessage, old: OutboxMessage) -> bool:
    compared = ("base", "chat", "author", "project", "text")
    # A digest of unknown outcome must not block the next day's.
    is_pending = old.state == "waiting" or (old.state == "unknown" and old.text is not None)
    return is_pending and all(getattr(new, name) == getattr(old, name) for name in compared)


def _check_limits(messages: list[OutboxMessage], new: OutboxMessage) -> None:
    recent = [x for x in messages if x.author == Author.AGENT and x.created > new.created - 3600]
    if new.author == Author.AGENT and len(recent) >= MAX_AGENT_MESSAGES_PER_HOUR:
        raise Refused(
            f"Agents may send {MAX_AGENT_MESSAGES_PER_HOUR} messages an hour, and have. "
            "Tell the person in this conversation instead."
        )
    if sum(map(is_open, messages)) >= MAX_UNSENT:
        raise Refused(f"{MAX_UNSENT} messages are unsent. Run `afterword notify --flush` first.")
