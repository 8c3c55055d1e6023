"""Reads commits and files with Git, without running any program that a repository names."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

_LISTING_TIMEOUT_SECONDS = 30.0
_CHECK_TIMEOUT_SECONDS = 0.5
# Signature checks, replaced objects and fetches on demand would run programs or use the network.
_OPTIONS = ("-c", "log.showSignature=false", "-c", "protocol.allow=never", "--no-replace-objects")
_MAX_MESSAGE_BYTES = 8000


class Commit(NamedTuple):
    """A commit's hash, committer time, message and changed paths."""

    hash: str
    time: datetime
    message: str
    files: Sequence[str] = ()


def head(root: Path) -> str | None:
    """Return the hash of HEAD, or None without Git, a repository or a commit."""
    output = _run_git(root, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")
    return output.decode().strip() if output else None


def newest_hashes(root: Path, limit: int, *tips: str) -> list[str] | None:
    """Return the newest non-merge commits reachable from `tips`, or None if Git fails."""
    output = _run_git(root, "rev-list", "--no-merges", f"--max-count={limit}", *tips, "--")
    return None if output is None else output.decode().split()


def read_commits(root: Path, hashes: Sequence[str]) -> list[Commit] | None:
    """Return the commits with these hashes, or None if Git fails."""
    options = ("--no-walk", "--stdin", "-z", "--encoding=UTF-8", "--format=%H %ct %B")
    output = _run_git(root, "log", *options, "--", stdin="\n".join(hashes).encode())
    if output is None:
        return None
    files = _changed_files(root, hashes)
    return [each._replace(files=files.get(each.hash, ())) for each in _parse_commits(output)]


def is_on_head(root: Path, commit: str) -> bool:
    """Whether the commit is HEAD or an ancestor of it. False also if Git fails or times out."""
    arguments = ("merge-base", "--is-ancestor", commit, "HEAD")
    return _run_git(root, *arguments, seconds=_CHECK_TIMEOUT_SECONDS) is not None


def tracked_files(root: Path, pathspec: str, seconds: float) -> list[str]:
    """Return the matching paths of the index. Empty if Git fails or times out."""
    arguments = ("-c", "core.fsmonitor=false", "ls-files", "-z", "--deduplicate", "--", pathspec)
    return os.fsdecode(_run_git(root, *arguments, seconds=seconds) or b"").split("\0")[:-1]


def files_at(root: Path, base: str, folder: str) -> dict[str, str] | None:
    """Map the folder's files to their blobs, where HEAD branched off `base`. None if Git fails.

    A shallow clone has no merge base, and `base` itself is then used.
    """
    commit = _run_git(root, "rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")
    if commit is None:
        return None
    commit = _run_git(root, "merge-base", commit.decode().strip(), "HEAD") or commit
    arguments = (
        "--literal-pathspecs",
        "ls-tree",
        "-r",
        "-z",
        commit.decode().strip(),
        "--",
        folder,
    )
    if (output := _run_git(root, *arguments)) is None:
        return None
    entries = (x.split("\t", 1) for x in os.fsdecode(output).split("\0")[:-1])
    return {path: details.split()[2] for details, path in entries}


def deleted_files(root: Path, folder: str) -> dict[str, str]:
    """Map the folder's files that HEAD's history has deleted to their blobs. Empty if Git fails."""
    options = ("--full-history", "--diff-filter=D", "--raw", "--no-abbrev", "--no-renames", "-z")
    output = _run_git(root, "--literal-pathspecs", "log", "--format=", *options, "--", folder)
    fields = os.fsdecode(output or b"").split("\0")[:-1]
    return {path: x.split()[2] for x, path in zip(fields[::2], fields[1::2], strict=False)}


def read_blob(root: Path, blob: str) -> bytes | None:
    return _run_git(root, "cat-file", "blob", blob)


def _changed_files(root: Path, hashes: Sequence[str]) -> dict[str, list[str]]:
    """Return each commit's paths. Empty if Git fails, as it does in a clone without trees."""
    options = ("--stdin", "-r", "-z", "--root", "--name-only", "--no-renames")
    stdin = "".join(f"{each}\n" for each in hashes).encode()
    files: dict[str, list[str]] = {each: [] for each in hashes}
    current: list[str] = []
    for entry in (_run_git(root, "diff-tree", *options, stdin=stdin) or b"").split(b"\0")[:-1]:
        if (name := entry.decode(errors="replace")) in files:
            current = files[name]
        else:
            current.append(name)
    return files


def _parse_commits(output: bytes) -> Iterator[Commit]:
    for entry in filter(None, output.split(b"\0")):
        commit_hash, seconds, message = (
            entry[:_MAX_MESSAGE_BYTES].decode(errors="replace").split(" ", 2)
        )
        moment = min(int(seconds) if seconds.isdigit() else 0, datetime.now(UTC).timestamp())
        yield Commit(commit_hash, datetime.fromtimestamp(moment, UTC), message)


def _run_git(
    root: Path, *arguments: str, stdin: bytes = b"", seconds: float = _LISTING_TIMEOUT_SECONDS
) -> bytes | None:
    """Run Git in `root` and return its stdout, or None on any failure."""
    if not (root / ".git").exists():
        return None
    # Variables such as GIT_DIR, which a Git hook has, would point at another repository.
    variables = {name: x for name, x in os.environ.items() if not name.startswith("GIT_")}
    try:
        process = subprocess.run(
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
    return None if process.returncode else process.stdout
