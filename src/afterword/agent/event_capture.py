"""Reads what capture needs from live events in the Harness's format."""

from collections.abc import Mapping
from typing import Any

from afterword.agent.inputs import Session
from afterword.history import logs
from afterword.history.log_matching import identity_of
from afterword.history.logs.fields import name_field

Row = Mapping[str, Any]


def header_of(host: str, session: Session, fields: Row, *, is_scripted: bool) -> logs.SessionHeader:
    """Return the header that the session's log will have. `fields` describe the session."""
    began_in, parent = fields.get("home") or fields["cwd"], name_field(fields, "parent")
    return logs.SessionHeader(host, session.id, began_in, session.subagent, parent, is_scripted)


def replies_in(event: Row) -> list[str]:
    """Return the assistant's messages in an event."""
    if event.get("type") != "assistant/message":
        return []
    return [x.text for x in logs.harness_items(event) if isinstance(x, logs.LoggedMessage)]


def message_identity(host: str, event: Row) -> tuple[str, ...]:
    """Return the key in history of an event's message, by the conversion that capture applies."""
    messages = (x for x in logs.harness_items(event) if isinstance(x, logs.LoggedMessage))
    return next((identity_of(host, message) for message in messages), ())
