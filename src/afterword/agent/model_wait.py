"""Has a prompt wait for the embedding model to load, so that it is matched by meaning too."""

import time
from collections.abc import Callable

from afterword.agent.inputs import Session
from afterword.agent.session_state import OpenSessions
from afterword.recall.semantic import Embedder
from afterword.store.database import Database

_SHARE_OF_RECALL_TIMEOUT = 2 / 3
_MAX_SECONDS = 10.0
_BACKLOG_SECONDS = 0.3
_POLL_SECONDS = 0.01


def wait_for_model(sessions: OpenSessions, session: Session) -> None:
    """In an engine, have a session's first prompt wait for the model and the stored vectors.

    After a wait that ran out, no query waits until the model has loaded, so a broken model delays
    one prompt and not every one.
    """
    runtime, state = sessions.runtime, sessions.state(session)
    if state.has_waited_for_model or runtime.mode != "engine":
        return
    embedder = runtime.embedder()
    if embedder is None or not embedder.is_available or not runtime.database.exists():
        return
    state.has_waited_for_model = True
    seconds = runtime.layers().resolve().recall_timeout * _SHARE_OF_RECALL_TIMEOUT
    deadline = time.monotonic() + min(seconds, _MAX_SECONDS)
    if not embedder.is_loaded:
        embedder.warm_up()
        if not _poll(lambda: embedder.is_loaded, deadline):
            embedder.stop_waiting()
            return
        # The embedding job has waited for the model too, with what was saved since it last ran.
        soon = min(deadline, time.monotonic() + _BACKLOG_SECONDS)
        _poll(lambda: _has_embedded_memories(embedder, runtime.database), soon)
    _poll(lambda: _has_loaded_vectors(embedder, runtime.database), deadline)


def _poll(condition: Callable[[], bool], deadline: float) -> bool:
    """Wait until the condition holds, and return whether it did before the deadline."""
    while time.monotonic() < deadline:
        if condition():
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _has_embedded_memories(embedder: Embedder, database: Database) -> bool:
    with database.read() as tables:
        return not tables.corpus("memory").index.unembedded(embedder.model.id)


def _has_loaded_vectors(embedder: Embedder, database: Database) -> bool:
    with (
        database.read() as tables,
        embedder.vectors(tables, "memory") as memories,
        embedder.vectors(tables, "excerpt") as excerpts,
    ):
        return memories is not None and excerpts is not None
