"""Captures a session's turns from live events in the Harness's format, and distills them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from afterword.agent.backend import Backend
from afterword.agent.inputs import Session
from afterword.agent.jobs.capture import CaptureJob
from afterword.history import distill, logs
from afterword.history.log_matching import identity_of
from afterword.history.logs.fields import name_field
from afterword.records import Author, Caller, Message, State
from afterword.runtime.workspace import Workspace

Row = Mapping[str, Any]


class Distillation(NamedTuple):
    """A stored turn from which the host's model is asked to extract candidates."""

    workspace: Workspace
    messages: list[Message]

    @property
    def request(self) -> distill.DistillRequest:
        return distill.request_for(self.messages)

    def queue_findings(self, answer: str) -> None:
        """Queue the valid findings in the model's answer for review."""
        distill.queue_findings(self.workspace, self.messages, answer)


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


def distillation_of(
    backend: Backend, capture: CaptureJob, host: str, session: Session
) -> Distillation | None:
    """Return the session's last ended turn for distilling, or None if none of it is stored."""
    with backend.runtime.database.read() as tables:
        # Read the messages again, since a purge may have run since they were captured.
        ids = [each.id for each in capture.latest_turn(session.id)]
        messages = [x for x in map(tables.messages.get, ids) if x and x.state is State.LIVE]
    if not messages:
        return None
    caller = Caller(Author.AGENT, host, session.id)
    return Distillation(Workspace(backend.runtime, session.start or session.cwd, caller), messages)
