"""Recognizes the prompts that the model scheduled, which a host later sends as the person's."""

import hashlib
import time
from contextlib import suppress

from afterword.agent.inputs import Session
from afterword.agent.session_state import OpenSessions
from afterword.errors import LibraryError

# Longer than Claude Code keeps a recurring task.
_KEPT_SECONDS = 31 * 86_400


def record(sessions: OpenSessions, session: Session, prompt: str) -> None:
    """Keep the prompt's hash for all sessions, since a task can outlive the one that made it."""
    if sessions.settings(session).mode == "on":
        with sessions.runtime.database.write(create=True) as tables:
            tables.session_state.put(_key(prompt), {"time": time.time()})


def is_scheduled(sessions: OpenSessions, prompt: str) -> bool:
    recorded: float = 0
    # The prompt's own handling reports an unreadable library.
    with suppress(LibraryError), sessions.runtime.database.read() as tables:
        recorded = tables.session_state.get(_key(prompt)).get("time", 0)
    return time.time() - recorded < _KEPT_SECONDS


def _key(prompt: str) -> str:
    words = " ".join(prompt.split()).encode(errors="replace")
    return f"scheduled prompt {hashlib.sha256(words).hexdigest()}"
