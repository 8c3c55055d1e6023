"""Reads which branch a working tree has checked out, without starting Git."""

import os
from pathlib import Path

TRUNK_BRANCHES = ("main", "master", "trunk", "develop")
"""The usual names of the branch that others start from."""

_BRANCH_REF = "ref: refs/heads/"
# What HEAD names in a repository whose references are in the reftable format.
_NO_BRANCH = ".invalid"


def current_branch(root: Path) -> str | None:
    """Return the checked-out branch, or None outside Git and on a detached HEAD."""
    git_dir = root / ".git"
    try:
        if git_dir.is_file():
            git_dir = root / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()
        head = (git_dir / "HEAD").read_bytes().decode(errors="replace").strip()
    except OSError:
        return None
    branch = head.removeprefix(_BRANCH_REF)
    return None if branch in (head, _NO_BRANCH) else branch
