"""Captures a session's turns from its session log, for a host that reports no live events."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.agent.inputs import Session
from afterword.agent.session_state import OpenSessions, PersistedSessionState
from afterword.settings import Settings

# Each of a host's hooks is a process, which imports only what it needs.
if TYPE_CHECKING:
    from afterword.history.logs import SessionHeader
    from afterword.history.logs.tail import Tail
    from afterword.history.turn import LoggedTurn

_DERIVE_SECONDS = 0.05


def logged_folder(log: Path) -> str | None:
    """Return the folder in which a session began, according to its log."""
    from afterword.history.logs.reader import header_of

    return header.cwd if (header := header_of(log)) else None


def record_session(sessions: OpenSessions, session: Session) -> None:
    """Record, in any mode, what a later harvest of this session's log must know."""
    from afterword.history.capture_off import record_action_capture, record_session_capture
    from afterword.history.hook_sessions import record_hook_session

    locations, layers = sessions.runtime.locations, sessions.runtime.layers()
    # The library records the other capture settings, but not one host's environment variables.
    variables = layers.environment
    is_off = variables.get("capture") == "off" or variables.get("mode", "on") != "on"
    record_session_capture(locations, session.id, is_off=is_off)
    record_action_capture(locations, session.id, layers)
    if locations.library.exists() or layers.resolve().captures:
        record_hook_session(locations, sessions.host.name, session.id)


def begin(sessions: OpenSessions, persisted: PersistedSessionState, settings: Settings) -> None:
    """Start capture at the session's start, unless it was resumed."""
    from afterword.history import harvest_permissions

    persisted.read_until = persisted.read_until or time.time()
    if settings.captures:
        harvest_permissions.allow(sessions.runtime, sessions.host.name, time.time())
        sessions.runtime.record_capture_settings()


def capture(
    sessions: OpenSessions, session: Session, log: Path, header: "SessionHeader", reply: str
) -> "tuple[LoggedTurn | None, Tail]":
    """Store the log's new turns. Return the one that `reply` ends, if any, and the log's tail."""
    from afterword.history.capture_from_hooks import TranscriptTail
    from afterword.history.excerpts.job import refresh_excerpts

    runtime, persisted = sessions.runtime, sessions.state(session).persisted
    transcript = TranscriptTail(runtime, log, header, session.cwd, persisted.read_until)
    turn = transcript.current_turn(reply, persisted.private_prompts)
    persisted.read_until = transcript.capture(turn, reply)
    refresh_excerpts(runtime.database, _DERIVE_SECONDS)
    if turn:
        persisted.private_prompts = 0
    return turn, transcript.tail


def other_ids_with_holds(sessions: OpenSessions, session: Session, tail: "Tail") -> set[str]:
    """Return the other session ids under which memories that appear in this log are held.

    The MCP server may know the session by another id, but its tool results are in the log.
    """
    with sessions.workspace(session).read_unchecked() as txn:
        held = txn.tables.memories.held() if txn.settings.mode == "on" else []
        logged = [each for each in held if tail.mentions(txn.tables.short_id(each.id))]
    return {id for each in logged if (id := each.provenance.session) and id != session.id}
