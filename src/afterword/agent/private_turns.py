"""Records which turns and words the person has marked as private."""

import time
from collections.abc import Sequence
from contextlib import suppress

from afterword.errors import LibraryError
from afterword.memory import privacy
from afterword.runtime.workspace import Workspace
from afterword.text.prompt_directives import private_parts


def record_prompt(workspace: Workspace, messages: Sequence[str], *, is_private_turn: bool) -> None:
    """Update the privacy markers when a turn begins or the person adds `messages` to it."""
    word_hashes: set[str] = set()
    for message in filter(private_parts, messages):
        from afterword.text.private_words import private_word_hashes

        word_hashes |= private_word_hashes(message)
    with workspace.read_unchecked() as txn:
        markers = privacy.markers_after_prompt(txn)
        if (is_private_turn or word_hashes) and txn.settings.mode == "on":
            markers.append(privacy.new_marker(txn, is_private_turn=is_private_turn))
    _write(workspace, markers, dict.fromkeys(word_hashes, time.time()))


def record_stop(workspace: Workspace) -> None:
    """Update the privacy markers when a turn ends."""
    with workspace.read_unchecked() as txn:
        markers = privacy.markers_after_stop(txn)
    _write(workspace, markers, {})


def _write(
    workspace: Workspace,
    markers: Sequence[privacy.PrivacyMarker],
    word_hashes: privacy.PrivateWords,
) -> None:
    if not markers:
        return
    # A failed write must not stop recall, and the end of the turn compensates for it.
    with suppress(LibraryError), workspace.runtime.database.write(create=True) as tables:
        for marker in markers:
            privacy.save_marker(tables, marker)
        privacy.add_words(tables, workspace.caller.session or "", word_hashes)
