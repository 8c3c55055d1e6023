"""Anchors memories to files by MinHash, and detects drift: files since changed or deleted."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from afterword.git.head import current_branch
from afterword.records import Anchor, Drift
from afterword.text.minhash import estimate_similarity, minhash_signature

MINHASH_BYTES = 128 * 1024
MIN_SIMILARITY = 0.5


@dataclass(frozen=True)
class Worktree:
    """A project's working tree, and the caller's current directory."""

    root: Path
    cwd: Path

    @property
    def branch(self) -> str | None:
        return current_branch(self.root)

    @property
    def folder(self) -> str | None:
        """`cwd` relative to the root. None at the root and outside it."""
        path = self._relative_path(self.cwd)
        return None if path == "." else path

    def has_commit(self, commit: str) -> bool:
        from afterword.git.repository import is_on_head  # Starts a process, which few recalls need.

        return is_on_head(self.root, commit)

    def path_of(self, name: str) -> str | None:
        """Resolve `name` against `cwd`, and return it relative to the root. None if outside."""
        return self._relative_path(self.cwd / name)

    def anchor(self, name: str, *, given: bool) -> Anchor | None:
        """Return an anchor for the regular file `name`, relative to `cwd` or else to the root."""
        for folder in dict.fromkeys((self.cwd, self.root)):
            file = f"{folder}/{name}" if not Path(name).is_absolute() else name
            # Most names in a text are not files, and checking that is faster than resolving them.
            if os.path.isfile(file) and (path := self._relative_path(Path(file))):  # noqa: PTH113
                return self.refresh(Anchor(path, given=given))
        return None

    def refresh(self, anchor: Anchor) -> Anchor | None:
        """Return `anchor` with its file's current MinHash. None if it is missing or unreadable."""
        try:
            signature = self._minhash(anchor.path)
        except OSError:
            return None
        return Anchor(anchor.path, signature, anchor.given) if signature else None

    def drift(self, anchor: Anchor) -> Drift | None:
        """Return how the anchored file has drifted, or None if it has not."""
        try:
            signature = self._minhash(anchor.path)
        except OSError:
            # A file that cannot be read says nothing about the memory.
            return None
        if signature is None:
            return Drift(anchor.path, "gone")
        is_changed = (
            anchor.sketch and estimate_similarity(anchor.sketch, signature) < MIN_SIMILARITY
        )
        return Drift(anchor.path, "changed") if is_changed else None

    def _minhash(self, path: str) -> str | None:
        """Return the MinHash of the file, or None unless it is a regular file in the worktree."""
        file = self.root / path
        try:
            status = file.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(status.st_mode) or not self._relative_path(file):
            return None
        return _read_minhash(
            file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        )

    def _relative_path(self, file: Path) -> str | None:
        """Return the real path relative to the root. None if it is outside, or in `.git`."""
        try:
            path = Path(os.path.realpath(file)).relative_to(self.root)
        except ValueError:
            return None
        return None if ".git" in path.parts else path.as_posix()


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
                self._cache[anchor] = self._worktree.drift(anchor)
            if drift := self._cache.get(anchor):
                yield drift


@lru_cache(maxsize=1024)
def _read_minhash(file: Path, _version: object) -> str:
    """Return the MinHash of the start of a file. `_version` is only part of the cache key."""
    # It may have become a FIFO since the stat call, and opening one blocks until it has a writer.
    flags = getattr(os, "O_NONBLOCK", 0)
    with open(file, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as stream:
        return minhash_signature(stream.read(MINHASH_BYTES) or b"")
