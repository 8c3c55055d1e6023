"""A working clone whose branches reach no further than the moment that is being replayed."""

import os
import re

from benchmarks.replay.machine import Machine
from benchmarks.replay.repository import Repository

_DETACHED = "HEAD"


class Clone:
    """The replayed project's working tree."""

    def __init__(self, machine: Machine, repository: Repository) -> None:
        self._git, self._repository = machine.git, repository
        self._folder = machine.project / ".git"
        self._commit: str | None = None
        self._checked_out: tuple[str, str | None] | None = None
        # It shares the objects and has none of the refs, so nothing leads to a later commit.
        (self._folder / "objects/info/alternates").write_bytes(os.fsencode(repository.objects))
        self._git("config", "core.sparseCheckout", "true")

    def advance(self, moment: float) -> None:
        """Moves main to its last commit before `moment`."""
        commit = self._repository.commit_before(moment)
        if commit and commit != self._commit:
            self._commit = commit
            files = self._repository.files(commit)
            absent = (path for path, (_, size) in files.items() if size is None)
            patterns = ["/*", *("!/" + re.sub(r"[\\*?[]", r"\\\g<0>", path) for path in absent)]
            (self._folder / "info").mkdir(exist_ok=True)
            (self._folder / "info/sparse-checkout").write_bytes(os.fsencode("\n".join(patterns)))
            self._git("read-tree", "--reset", "-u", commit)
            self._git("update-ref", "refs/heads/main", commit)

    def switch(self, branch: str) -> None:
        """Check out a branch at main's commit, since its own commits are not known."""
        if self._checked_out == (branch, self._commit):
            return
        self._checked_out = branch, self._commit
        if branch == _DETACHED:
            if self._commit:
                self._git("update-ref", "--no-deref", "HEAD", self._commit)
            return
        ref = f"refs/heads/{branch}"
        for other in self._git("for-each-ref", "--format=%(refname)").split():
            # Git cannot have both `fix` and `fix/login`.
            if other.startswith(f"{ref}/") or ref.startswith(f"{other}/"):
                self._git("update-ref", "-d", other)
        self._git("symbolic-ref", "HEAD", ref)
        if self._commit:
            self._git("update-ref", ref, self._commit)
