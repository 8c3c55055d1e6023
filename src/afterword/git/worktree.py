"""The caller's working tree: its branch, its commits, and paths relative to its root."""

import os
from dataclasses import dataclass
from pathlib import Path

from afterword.git import ancestors
from afterword.git.head import current_branch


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
        path = self.relative_path(self.cwd)
        return None if path == "." else path

    def has_commit(self, commit: str) -> bool:
        return ancestors.has_commit(self.root, commit)

    def path_of(self, name: str) -> str | None:
        """Resolve `name` against `cwd`, and return it relative to the root. None if outside."""
        return self.relative_path(self.cwd / name)

    def relative_path(self, file: Path) -> str | None:
        """Return the real path relative to the root. None if it is outside, or in `.git`."""
        try:
            path = Path(os.path.realpath(file)).relative_to(self.root)
        except ValueError:
            return None
        return None if ".git" in path.parts else path.as_posix()
