"""Records the state of a project's files, and later tells which of them have drifted."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from afterword.git.head import current_branch
from afterword.records import Anchor, Drift
from afterword.text.minhash import shared_part, sketch

SKETCHED_BYTES = 128 * 1024
LEAST_SHARED = 0.5


@dataclass(frozen=True)
class Worktree:
    root: Path
    cwd: Path

    @property
    def branch(self) -> str | None:
        return current_branch(self.root)

    @property
    def folder(self) -> str | None:
        """`cwd` from the root. None at the root, and outside it."""
        path = self._inside(self.cwd)
        return None if path == "." else path

    def has_commit(self, commit: str) -> bool:
        from afterword.git.commands import is_on_head  # Starts a process, which few recalls need.

        return is_on_head(self.root, commit)

    def path_of(self, name: str) -> str | None:
        """`name`, as a shell in `cwd` would take it, from the root. None if it leads outside."""
        return self._inside(self.cwd / name)

    def anchor(self, name: str, *, given: bool) -> Anchor | None:
        """The state of the regular file that `name` means, from `cwd` or else from the root."""
        for folder in dict.fromkeys((self.cwd, self.root)):
            file = f"{folder}/{name}" if not Path(name).is_absolute() else name
            # Most names in a text are no file, which is quicker to learn than where they lead.
            if os.path.isfile(file) and (path := self._inside(Path(file))):  # noqa: PTH113
                return self.recorded(Anchor(path, given=given))
        return None

    def recorded(self, anchor: Anchor) -> Anchor | None:
        """`anchor` with its file's present state. None if that is gone or cannot be read."""
        try:
            found = self._sketch(anchor.path)
        except OSError:
            return None
        return Anchor(anchor.path, found, anchor.given) if found else None

    def drift(self, anchor: Anchor) -> Drift | None:
        try:
            found = self._sketch(anchor.path)
        except OSError:
            # A file that cannot be read says nothing about the memory.
            return None
        if found is None:
            return Drift(anchor.path, "gone")
        is_changed = anchor.sketch and shared_part(anchor.sketch, found) < LEAST_SHARED
        return Drift(anchor.path, "changed") if is_changed else None

    def _sketch(self, path: str) -> str | None:
        """None if no regular file of the worktree is there."""
        file = self.root / path
        try:
            status = file.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(status.st_mode) or not self._inside(file):
            return None
        return _read(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))

    def _inside(self, file: Path) -> str | None:
        try:
            path = Path(os.path.realpath(file)).relative_to(self.root)
        except ValueError:
            return None
        return None if ".git" in path.parts else path.as_posix()


class DriftCheck:
    """Looks at each file once, and at no more than `most` of them."""

    def __init__(self, worktree: Worktree | None, most: int | None = None) -> None:
        self._worktree = worktree
        self._most = most
        self._paths: set[str] = set()
        self._known: dict[Anchor, Drift | None] = {}

    def of(self, anchors: Iterable[Anchor]) -> Iterator[Drift]:
        for anchor in anchors:
            has_room = anchor.path in self._paths or len(self._paths) != self._most
            if self._worktree and has_room and anchor not in self._known:
                self._paths.add(anchor.path)
                self._known[anchor] = self._worktree.drift(anchor)
            if drift := self._known.get(anchor):
                yield drift


@lru_cache(maxsize=1024)
def _read(file: Path, _version: object) -> str:
    # It may have become a pipe since it was looked at, and opening that would wait for a writer.
    flags = getattr(os, "O_NONBLOCK", 0)
    with open(file, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as stream:
        return sketch(stream.read(SKETCHED_BYTES) or b"")
