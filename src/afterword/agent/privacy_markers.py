"""Records which turns and words the person has marked as private."""

import time
from collections.abc import Sequence
from contextlib import suppress

from afterword.agent.inputs import HumanMessage, Inputs, Session
from afterword.agent.session_state import OpenSessions
from afterword.errors import LibraryError
from afterword.memory import private_saves
from afterword.runtime.workspace import Workspace
from afterword.text.prompt_directives import is_private, private_parts, storable_text


def count_for_log(sessions: OpenSessions, session: Session, inputs: Inputs) -> None:
    """Count the private prompts, since at the next stop the session log may not show them yet."""
    if count := sum(isinstance(x, HumanMessage) and is_private(x.text) for x in inputs):
        sessions.state(session).persisted.private_prompts += count
        sessions.save(session)


def record_prompt(
    sessions: OpenSessions, session: Session, messages: Sequence[HumanMessage]
) -> None:
    """Update the privacy markers when a turn begins or the person adds `messages` to it."""
    typed = [each.typed or each.text for each in messages]
    turn, workspace = sessions.state(session).turn, sessions.workspace(session)
    turn.is_private |= any(is_private(storable_text(each)) for each in typed)
    word_hashes: set[str] = set()
    for message in filter(private_parts, typed):
        from afterword.text.private_words import private_word_hashes

        word_hashes |= private_word_hashes(message)
    with workspace.read_unchecked() as txn:
        markers = private_saves.markers_after_prompt(txn)
        if (turn.is_private or word_hashes) and txn.settings.mode == "on":
            markers.append(private_saves.new_marker(txn, is_private_turn=turn.is_private))
    _write(workspace, markers, dict.fromkeys(word_hashes, time.time()))


def record_stop(workspace: Workspace) -> None:
    """Update the privacy markers when a turn ends."""
    with workspace.read_unchecked() as txn:
        markers = private_saves.markers_after_stop(txn)
    _write(workspace, markers, {})


def _write(
    workspace: Workspace,
    markers: Sequence[private_saves.PrivacyMarker],
    word_hashes: private_saves.PrivateWords,
) -> None:
    if not markers:
        return
    # A failed write must not stop recall, and the end of the turn compensates for it.
    with suppress(LibraryError), workspace.runtime.database.write(create=True) as tables:
        for marker in markers:
            private_saves.save_marker(tables, marker)
        private_saves.add_words(tables, workspace.caller.session or "", word_hashes)
