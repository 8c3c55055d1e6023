"""Anchors: links from a memory to the files that its text mentions or its author listed."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from afterword.errors import InvalidInput
from afterword.git.staleness import anchor_file, refresh_anchor
from afterword.git.worktree import Worktree
from afterword.records import Anchor, Memory
from afterword.store.visibility import Visibility
from afterword.text.entities import entities

MAX_MENTIONED_FILES = 8
MAX_ANCHORS = 64


def resolve_anchors(
    view: Visibility, memory: Memory, requested: Iterable[Anchor]
) -> tuple[Anchor, ...]:
    """Resolve the paths that a caller listed, with current signatures. Raises InvalidInput."""
    anchors: dict[str, Anchor] = {}
    for each in requested:
        if memory.project is None:
            raise InvalidInput("A personal memory has no files. Leave out the anchors.")
        anchor = anchor_file(view.worktree, each.path, given=True) if view.worktree else None
        if anchor is None:
            raise InvalidInput(
                f"The anchor {each.path!r} is not a readable file inside this project. "
                "Give a path from here or from the project's root."
            )
        anchors[anchor.path] = anchor
    return tuple(anchors.values())


def refresh_anchors(view: Visibility, before: Memory | None, memory: Memory) -> Memory:
    """Return `memory` with its anchors refreshed if its text is new. A candidate gets none yet."""
    if memory.project is None:
        return replace(memory, anchors=()) if memory.anchors else memory
    worktree = view.worktree
    is_reworded = before is not None and before.text != memory.text
    is_new = before is None or before.score is not None or before.project is None
    is_here = memory.project == view.project and memory.score is None
    if worktree is None or not is_here or not (is_new or is_reworded):
        return memory
    if is_reworded:
        kept = [refresh_anchor(worktree, each) or each for each in memory.anchors if each.given]
    else:
        # Afterword's own export includes the files' signatures. Other formats have only paths.
        states = (
            x if x.sketch else anchor_file(worktree, x.path, given=True) for x in memory.anchors
        )
        kept = list(filter(None, states))
    anchors: dict[str, Anchor] = {}
    for anchor in (*kept, *_mentioned_files(worktree, memory)):
        anchors.setdefault(anchor.path, anchor)
    found = tuple(anchors.values())[:MAX_ANCHORS]
    return memory if found == memory.anchors else replace(memory, anchors=found)


def _mentioned_files(worktree: Worktree, memory: Memory) -> Iterable[Anchor]:
    names = entities(f"{memory.text}\n{memory.title}")
    found = (anchor_file(worktree, name.replace("\\", "/"), given=False) for name in names)
    return islice(filter(None, found), MAX_MENTIONED_FILES)
