"""Captures a session's turns from its session log, for a host that reports no live events."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from afterword.agent.inputs import Session
from afterword.agent.session_state import OpenSessions, PersistedSessionState
from afterword.errors import InvalidInput
from afterword.host_specs.registry import LOG_SPECS
from afterword.settings import Settings

# A hook may be a process of its own, which imports only what it needs.
if TYPE_CHECKING:
    from afterword.history.capture_from_hooks import TranscriptTail
    from afterword.history.logs import SessionHeader
    from afterword.history.logs.tail import Tail
    from afterword.history.turn import LoggedTurn

_DERIVE_SECONDS = 0.05
# Claude Code writes its log ten times a second.
_LAG_SECONDS = 0.3
# Where the log is the only source of a turn, a longer wait is worth it.
_SOLE_SOURCE_LAG_SECONDS = 1.0
_POLL_SECONDS = 0.01


class TurnSoFar(NamedTuple):
    """The person's latest message, what the agent has said since, and whether it called a tool."""

    prompt: str = ""
    said: str = ""
    has_call: bool = False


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


def turn_so_far(log: Path, read_until: float) -> TurnSoFar:
    """Return the running turn, as far as it is logged."""
    from afterword.history.logs.events import LoggedMessage
    from afterword.history.logs.reader import header_of
    from afterword.history.logs.tail import Tail, read_tail

    tail = Tail()
    with suppress(OSError, InvalidInput):
        if header := header_of(log):
            tail = read_tail(log, header, math.inf)
    messages = [x for items in tail.turns[-1:] for x in items if isinstance(x, LoggedMessage)]
    prompts = [number for number, each in enumerate(messages) if each.role == "user"]
    # A log that lags still ends with the turn before.
    if not prompts or messages[0].time.timestamp() <= read_until:
        return TurnSoFar()
    prompt, *said = (each.text for each in messages[prompts[-1] :])
    return TurnSoFar(prompt, "\n".join(said), bool(tail.tools))


def await_header(sessions: OpenSessions, session: Session, log: Path) -> "SessionHeader | None":
    """Return the log's header. A log that lags may not even exist after a session's first turn."""
    from afterword.history.logs.reader import header_of

    header = header_of(log)
    for _ in _polls(sessions, session) if header is None else ():
        if header := header_of(log):
            break
    return header


def read(
    sessions: OpenSessions,
    session: Session,
    log: Path,
    header: "SessionHeader",
    reply: str,
    stopped_at: float,
) -> "tuple[TranscriptTail, LoggedTurn | None]":
    """Read the log's new turns. Return them, and the one that `reply` ends, if any."""
    from afterword.history.capture_from_hooks import TranscriptTail

    persisted, is_scripted = sessions.state(session).persisted, sessions.host.is_scripted
    transcript = TranscriptTail(
        sessions.runtime, log, header, session.cwd, persisted.read_until, stopped_at, is_scripted
    )
    changes = _changes(sessions, session, log)
    while True:
        turn = transcript.current_turn(reply, persisted.private_prompts)
        is_lagging = _lags_at_stop(sessions) and not (turn and transcript.has_ended)
        if not (is_lagging and next(changes, False)):
            return transcript, turn
        transcript = transcript.reread()


def caught_up(
    sessions: OpenSessions,
    session: Session,
    transcript: "TranscriptTail",
    turn: "LoggedTurn | None",
    reply: str,
) -> "tuple[TranscriptTail, LoggedTurn | None]":
    """Return what `read` does once the log has the reply, or has failed to get it in time."""
    changes = _changes(sessions, session, transcript.path)
    while reply and not (turn and any(x.text == reply for x in turn.messages)) and next(changes, 0):
        transcript = transcript.reread()
        turn = transcript.current_turn(reply, sessions.state(session).persisted.private_prompts)
    return transcript, turn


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


def _lags_at_stop(sessions: OpenSessions) -> bool:
    return (spec := LOG_SPECS.get(sessions.host.name)) is not None and spec.lags_at_stop


def _changes(sessions: OpenSessions, session: Session, log: Path) -> Iterator[bool]:
    """Yield after the first pause, and then whenever the log has changed, while it may lag."""
    from afterword.history.logs.parser import source_of

    source, status = source_of(log), None
    for _ in _polls(sessions, session):
        if status != (status := source.status()):
            yield True


def _polls(sessions: OpenSessions, session: Session) -> Iterator[bool]:
    """Yield after each pause while a log may lag, if this process has followed the turn.

    A hook's own process has not, and takes longer to start than a log usually lags. It waits only
    if the stop does not bring the reply.
    """
    is_sole_source = _lags_at_stop(sessions)
    deadline = time.monotonic() + (_SOLE_SOURCE_LAG_SECONDS if is_sole_source else _LAG_SECONDS)
    while (is_sole_source or sessions.state(session).turn.message) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        yield True
