"""Captures a session's turns from its session log, for a host that reports no live events."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.agent.inputs import Session
from afterword.agent.session_state import OpenSessions, PersistedSessionState
from afterword.errors import InvalidInput
from afterword.settings import Settings

# A hook may be a process of its own, which imports only what it needs.
if TYPE_CHECKING:
    from afterword.history.capture_from_hooks import TranscriptTail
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


def turn_so_far(log: Path, read_until: float) -> tuple[str, str]:
    """Return the latest prompt and what the agent has said since, as far as they are logged."""
    from afterword.history.logs.events import LoggedMessage
    from afterword.history.logs.reader import header_of
    from afterword.history.logs.tail import read_tail

    prompt = ""
    said: list[str] = []
    with suppress(OSError, InvalidInput):
        header = header_of(log)
        turns = read_tail(log, header, math.inf).turns[-1:] if header else []
        messages = [x for items in turns for x in items if isinstance(x, LoggedMessage)]
        # A log that lags still ends with the turn before.
        if messages and messages[0].time.timestamp() > read_until:
            for message in messages:
                if message.role == "user":
                    prompt, said = message.text, []
                else:
                    said.append(message.text)
    return prompt, "\n".join(said)


def read(
    sessions: OpenSessions, session: Session, log: Path, header: "SessionHeader", reply: str
) -> "tuple[TranscriptTail, LoggedTurn | None]":
    """Read the log's new turns. Return them, and the one that `reply` ends, if any."""
    from afterword.history.capture_from_hooks import TranscriptTail

    persisted = sessions.state(session).persisted
    transcript = TranscriptTail(sessions.runtime, log, header, session.cwd, persisted.read_until)
    return transcript, transcript.current_turn(reply, persisted.private_prompts)


def capture(
    sessions: OpenSessions,
    session: Session,
    transcript: "TranscriptTail",
    turn: "LoggedTurn | None",
    reply: str,
) -> None:
    """Store what `read` has returned."""
    from afterword.history.excerpts.job import refresh_excerpts

    persisted = sessions.state(session).persisted
    persisted.read_until = transcript.capture(turn, reply)
    refresh_excerpts(sessions.runtime.database, _DERIVE_SECONDS)
    if turn:
        persisted.private_prompts = 0


def other_ids_with_holds(sessions: OpenSessions, session: Session, tail: "Tail") -> set[str]:
    """Return the other session ids under which memories that appear in this log are held.

    The MCP server may know the session by another id, but its tool results are in the log.
    """
    with sessions.workspace(session).read_unchecked() as txn:
        held = txn.tables.memories.held() if txn.settings.mode == "on" else []
        logged = [each for each in held if tail.mentions(txn.tables.short_id(each.id))]
    return {id for each in logged if (id := each.provenance.session) and id != session.id}
