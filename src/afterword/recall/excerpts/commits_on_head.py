"""Keeps a commit out of recall unless the checked-out HEAD has it."""

from afterword.records import Excerpt, ExcerptKind
from afterword.store.visibility import Visibility


def is_on_branch(view: Visibility, excerpt: Excerpt) -> bool:
    """False for a commit that is not in the history of the working tree's HEAD."""
    if excerpt.kind is not ExcerptKind.COMMIT:
        return True
    return bool(view.worktree and excerpt.ref and view.worktree.has_commit(excerpt.ref))
