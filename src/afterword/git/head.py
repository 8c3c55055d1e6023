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
    try:
        head = _read(git_dir(root) / "HEAD")
    except OSError:
        return None
    branch = head.removeprefix(_BRANCH_REF)
    return None if branch in (head, _NO_BRANCH) else branch


def head_version(root: Path) -> str | None:
    """Return a value that changes whenever HEAD names another commit. None if it is unknown."""
    try:
        folder = git_dir(root)
        head = _read(folder / "HEAD")
        if not head.startswith("ref: "):
            return head
        if (folder / "commondir").is_file():
            folder /= os.fsdecode((folder / "commondir").read_bytes()).strip()
        try:
            tip = _read(folder / head.removeprefix("ref: "))
        except FileNotFoundError:
            packed = (folder / "packed-refs").stat()
            return f"{head} {packed.st_ino} {packed.st_mtime_ns} {packed.st_size}"
    except (OSError, ValueError):
        return None
    return None if tip.startswith("ref: ") else tip


def git_dir(root: Path) -> Path:
    """Return the working tree's own Git directory. Raises OSError."""
    folder = root / ".git"
    if folder.is_file():
        return root / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
    return folder


def _read(file: Path) -> str:
    return file.read_bytes().decode(errors="replace").strip()
