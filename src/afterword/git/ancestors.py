"""Decides whether HEAD has a commit. An engine lists the newest in advance, to spare a process."""

from pathlib import Path

from afterword.git.head import head_version

_MAX_LISTED = 5000
_MAX_WORKTREES = 8

# For each working tree, a `head_version` and its commits. One string is a third the size of a set.
_listed: dict[Path, tuple[str, str]] = {}


def has_commit(root: Path, commit: str) -> bool:
    """Whether the commit is HEAD or an ancestor of it. False also if Git fails or times out."""
    version, hashes = _listed.get(root, (None, ""))
    if f" {commit} " in hashes and version == head_version(root):
        return True
    from afterword.git.repository import is_on_head  # Starts a process, which few recalls need.

    return is_on_head(root, commit)


def list_in_advance(root: Path) -> None:
    """List the newest commits of HEAD for `has_commit`, unless it has not moved."""
    from afterword.git.repository import newest_hashes

    version = head_version(root)
    if version is None or version == _listed.get(root, ("", ""))[0]:
        return
    hashes = newest_hashes(root, _MAX_LISTED, "HEAD") or ()
    if version == head_version(root):
        if len(_listed) >= _MAX_WORKTREES:
            _listed.clear()
        _listed[root] = version, f" {' '.join(hashes)} "
