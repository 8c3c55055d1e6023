"""Anchors memories to files by MinHash, and detects drift: files since changed or deleted."""

import os
import stat
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from afterword.git.worktree import Worktree
from afterword.records import Anchor, Drift
from afterword.text.minhash import estimate_similarity, minhash_signature

MINHASH_BYTES = 128 * 1024
MIN_SIMILARITY = 0.5


class DriftCheck:
    """Checks anchors for drift, caching the results and reading at most `max_files` files."""

    def __init__(self, worktree: Worktree | None, max_files: int | None = None) -> None:
        self._worktree = worktree
        self._max_files = max_files
        self._paths: set[str] = set()
        self._cache: dict[Anchor, Drift | None] = {}

    def of(self, anchors: Iterable[Anchor]) -> Iterator[Drift]:
        for anchor in anchors:
            has_room = anchor.path in self._paths or len(self._paths) != self._max_files
            if self._worktree and has_room and anchor not in self._cache:
                self._paths.add(anchor.path)
                self._cache[anchor] = _drift(self._worktree, anchor)
            if drift := self._cache.get(anchor):
                yield drift


def anchor_file(worktree: Worktree, name: str, *, given: bool) -> Anchor | None:
    """Return an anchor for the regular file `name`, relative to `cwd` or else to the root."""
    for folder in dict.fromkeys((worktree.cwd, worktree.root)):
        file = f"{folder}/{name}" if not Path(name).is_absolute() else name
        # Most names in a text are not files, and checking that is faster than resolving them.
        if os.path.isfile(file) and (path := worktree.relative_path(Path(file))):  # noqa: PTH113
            return refresh_anchor(worktree, Anchor(path, given=given))
    return None


def refresh_anchor(worktree: Worktree, anchor: Anchor) -> Anchor | None:
    """Return `anchor` with its file's current MinHash. None if it is missing or unreadable."""
    try:
        signature = _minhash(worktree, anchor.path)
    except OSError:
        return None
    return Anchor(anchor.path, signature, anchor.given) if signature else None


def _drift(worktree: Worktree, anchor: Anchor) -> Drift | None:
    """Return how the anchored file has drifted, or None if it has not."""
    try:
        signature = _minhash(worktree, anchor.path)
    except OSError:
        # A file that cannot be read says nothing about the memory.
        return None
    if signature is None:
        return Drift(anchor.path, "gone")
    is_changed = anchor.sketch and estimate_similarity(anchor.sketch, signature) < MIN_SIMILARITY
    return Drift(anchor.path, "changed") if is_changed else None


def _minhash(worktree: Worktree, path: str) -> str | None:
    """Return the MinHash of the file, or None unless it is a regular file in the worktree."""
    file = worktree.root / path
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode) or not worktree.relative_path(file):
        return None
    return _read_minhash(
        file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )


@lru_cache(maxsize=1024)
def _read_minhash(file: Path, _version: object) -> str:
    """Return the MinHash of the start of a file. `_version` is only part of the cache key."""
    # It may have become a FIFO since the stat call, and opening one blocks until it has a writer.
    flags = getattr(os, "O_NONBLOCK", 0)
    with open(file, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as stream:
        return minhash_signature(stream.read(MINHASH_BYTES) or b"")
