"""Reads a repository's commits through Git. Nothing that its settings name is run."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

_LISTING_SECONDS = 30.0
_CHECK_SECONDS = 0.5
# Signature checks, replaced objects and fetches on demand would run programs or use the network.
_OPTIONS = ("-c", "log.showSignature=false", "-c", "protocol.allow=never", "--no-replace-objects")
_MOST_MESSAGE_BYTES = 8000


class Commit(NamedTuple):
    hash: str
    time: datetime
    message: str


def head(root: Path) -> str | None:
    """None without Git, a repository or a commit."""
    found = _git(root, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
    return found.decode().strip() if found else None


def newest_hashes(root: Path, most: int, *tips: str) -> list[str] | None:
    """Of the commits that `tips` lead to, merges apart. None if Git could not tell."""
    found = _git(root, "rev-list", "--no-merges", f"--max-count={most}", *tips, "--")
    return None if found is None else found.decode().split()


def read_commits(root: Path, hashes: Sequence[str]) -> list[Commit] | None:
    options = ("--no-walk", "--stdin", "-z", "--encoding=UTF-8", "--format=%H %ct %B")
    found = _git(root, "log", *options, "--", stdin="\n".join(hashes).encode())
    return None if found is None else list(_commits(found))


def is_on_head(root: Path, commit: str) -> bool:
    """False also if Git cannot tell in time."""
    asked = ("merge-base", "--is-ancestor", commit, "HEAD")
    return _git(root, *asked, seconds=_CHECK_SECONDS) is not None


def _commits(output: bytes) -> Iterator[Commit]:
    for entry in filter(None, output.split(b"\0")):
        name, seconds, message = entry[:_MOST_MESSAGE_BYTES].decode(errors="replace").split(" ", 2)
        moment = min(int(seconds) if seconds.isdigit() else 0, datetime.now(UTC).timestamp())
        yield Commit(name, datetime.fromtimestamp(moment, UTC), message)


def _git(
    root: Path, *arguments: str, stdin: bytes = b"", seconds: float = _LISTING_SECONDS
) -> bytes | None:
    if not (root / ".git").exists():
        return None
    # Variables such as GIT_DIR, which a Git hook has, would point at another repository.
    variables = {name: x for name, x in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", *_OPTIONS, *arguments],
            input=stdin,
            capture_output=True,
            cwd=root,
            env=variables | {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"},
            timeout=seconds,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout
