"""Captures a session's turns from its hooks' events, for a host whose logs cannot be read.

Each message is stored as it comes, since no harvest could recover it, and the next event may go to
another process.
"""

import uuid

from afterword.agent.inputs import FinishedWork, Session
from afterword.agent.session_state import OpenSessions
from afterword.history import logs
from afterword.history.capture_from_events import LiveCapture
from afterword.history.excerpts.job import refresh_excerpts
from afterword.history.logs.calls import CallTracker
from afterword.history.logs.events import Role
from afterword.history.logs.fields import message_text, private_words
from afterword.records import now

_DERIVE_SECONDS = 0.05


class ReportedTurns:
    """One host's running turns. Every method can raise AfterwordError."""

    def __init__(self, sessions: OpenSessions) -> None:
        self._sessions = sessions
        self._capture = LiveCapture(sessions.runtime)

    def prompt(self, session: Session, typed: str) -> None:
        # Cleared first: if this fails, the turn may be private for all that its reply knows.
        self._set_captured(session, False)
        items = [logs.TurnStart(), *_message("user", typed)]
        self._set_captured(session, self._add(session, items))

    def work(self, session: Session, work: FinishedWork) -> None:
        """Hold a command or an edit until the turn's next message."""
        if self._is_captured(session):
            calls = CallTracker()
            if work.kind == "command":
                items = calls.command("", work.subject, None)
            else:
                items = calls.edits("", [work.subject], None)
            calls.finish("", work.outcome, work.output)
            self._add(session, items)

    def reply(self, session: Session, text: str) -> None:
        if self._is_captured(session):
            self._add(session, _message("assistant", text))

    def stop(self, session: Session) -> None:
        if self._is_captured(session):
            self._set_captured(session, False)
            refresh_excerpts(self._sessions.runtime.database, _DERIVE_SECONDS)

    def _add(self, session: Session, items: list[logs.Item]) -> bool:
        header = logs.SessionHeader(self._sessions.host.name, session.id, str(session.cwd))
        return bool(self._capture.add_items(header, session.cwd, items))

    def _is_captured(self, session: Session) -> bool:
        return not session.subagent and self._sessions.state(session).persisted.captures_turn

    def _set_captured(self, session: Session, is_captured: bool) -> None:
        if self._is_captured(session) != is_captured:
            self._sessions.state(session).persisted.captures_turn = is_captured
            self._sessions.save(session)


def _message(role: Role, given: str) -> list[logs.Item]:
    text, words = message_text([given], role), private_words([given], role)
    key = uuid.uuid4().hex
    return [logs.LoggedMessage(key, role, text, now(), private_words=words)] if text else []
