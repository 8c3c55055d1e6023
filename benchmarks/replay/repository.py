"""A Git repository with transcripts on the branch that the Entire tool keeps. It is only read."""

import json
import os
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from benchmarks.replay.logs import Log, read_log
from benchmarks.sandbox import BenchmarkError

CHECKPOINTS = "entire/checkpoints/v1"
_GIT_SECONDS = 300


class Repository:
    """Reads the session logs, files and commits of one repository."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        named = self._folder.parent if self._folder.name in ("repo", ".git") else self._folder
        # Mirrors are often named `owner+name`.
        self.name = named.name.removesuffix(".git").rpartition("+")[2]
        objects = self._git("rev-parse", "--git-path", "objects").decode().strip()
        self.objects = self._folder / objects
        self._main, self._checkpoints = self._tip("main"), self._tip(CHECKPOINTS)

    def logs(self) -> Iterator[Log]:
        """Yield the longest copy of each Claude Code and Codex session. Each commit has one."""
        files = self.files(self._checkpoints)
        longest: dict[str, str] = {}
        for path, (_, size) in files.items():
            folder, _, name = path.rpartition("/")
            metadata, has_metadata = files.get(f"{folder}/metadata.json", ("", None))
            if name == "full.jsonl" and size and has_metadata:
                session = json.loads(self._git("cat-file", "blob", metadata))["session_id"]
                if session not in longest or size > files[longest[session]][1]:
                    longest[session] = path
        for session, path in longest.items():
            content = self._git("cat-file", "blob", files[path][0])
            if log := read_log(session, content.decode(errors="replace")):
                yield log

    def files(self, commit: str) -> dict[str, tuple[str, int | None]]:
        """Each path's blob and its size, which is None where a partial copy lacks the blob."""
        files = {}
        for entry in os.fsdecode(self._git("ls-tree", "-r", "-l", "-z", commit)).split("\0")[:-1]:
            details, _, path = entry.partition("\t")
            _, kind, blob, size = details.split()
            if kind == "blob":
                files[path] = blob, int(size) if size.isdigit() else None
        return files

    def commit_before(self, moment: float) -> str | None:
        """Return the commit that main was at, at that time."""
        return next((commit for commit, latest in self._history if latest < moment), None)

    @cached_property
    def _history(self) -> list[tuple[str, int]]:
        """Main's own commits, newest first, each with the latest time in its ancestry."""
        latest: dict[str, int] = {}
        order = ("--timestamp", "--parents", "--topo-order", "--reverse")
        for line in self._git("rev-list", *order, self._main).decode().splitlines():
            seconds, commit, *parents = line.split()
            latest[commit] = max([int(seconds), *(latest[each] for each in parents)])
        own = self._git("rev-list", "--first-parent", self._main).decode().split()
        return [(commit, latest[commit]) for commit in own]

    def _tip(self, branch: str) -> str:
        refs = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")
        if tips := self._git("for-each-ref", "--format=%(objectname)", *refs).decode().split():
            return tips[0]
        raise BenchmarkError(f"{self._folder} has no branch {branch}.")

    def _git(self, *arguments: str) -> bytes:
        done = subprocess.run(
            ["git", "-C", str(self._folder), *arguments],
            # A partial clone would fetch each blob that it lacks.
            env=os.environ | {"GIT_NO_LAZY_FETCH": "1"},
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
        if done.returncode:
            raise BenchmarkError(f"{self._folder}: {done.stderr.decode(errors='replace')[-500:]}")
        return done.stdout
