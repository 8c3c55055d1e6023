"""Puts on record what the person marks as private."""

import time
from collections.abc import Sequence
from contextlib import suppress

from afterword.errors import LibraryError
from afterword.memory import privacy
from afterword.runtime import Workspace
from afterword.text.prompt_directives import private_parts


def prompted(workspace: Workspace, messages: Sequence[str], *, is_private_turn: bool) -> None:
    """A turn begins, or the person adds `messages` to it."""
    words: set[str] = set()
    for message in filter(private_parts, messages):
        from afterword.text.private_words import hashes_in

        words |= hashes_in(message)
    with workspace.read_unchecked() as txn:
        marks = privacy.marks_after_prompt(txn)
        if (is_private_turn or words) and txn.settings.mode == "on":
            marks.append(privacy.new_mark(txn, is_private_turn=is_private_turn))
    _write(workspace, marks, dict.fromkeys(words, time.time()))


def stopped(workspace: Workspace) -> None:
    with workspace.read_unchecked() as txn:
        marks = privacy.marks_after_stop(txn)
    _write(workspace, marks, {})


def _write(workspace: Workspace, marks: Sequence[privacy.Mark], words: privacy.Words) -> None:
    if not marks:
        return
    # Recall goes on without it, and the end of the turn makes up for it.
    with suppress(LibraryError), workspace.runtime.database.write(create=True) as tables:
        for mark in marks:
            privacy.put(tables, mark)
        privacy.add_words(tables, workspace.caller.session or "", words)
