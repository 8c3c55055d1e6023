"""Works out which project a directory belongs to."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from afterword.errors import InvalidInput
from afterword.text.display import well_formed

AliasKind = Literal["checkout", "name", "remote", "clone", "folder"]

_GIT_WAIT_SECONDS = 2
_URL = r"(?:[a-z][a-z0-9+.-]*://(?:[^/]*@)?([^/:]+)(?::\d*)?/|(?:[^/@]*@)?([^/:]{2,}):(?!//))(.+)"


@dataclass(frozen=True)
class Place:
    """A project as seen from one directory: a name to show and the marks that identify it."""

    name: str
    marks: Mapping[AliasKind, str]
    root: Path | None = None
    """The top of the working tree, or the folder itself."""
    id: str | None = None
    """Set for a project that was picked from the library and not found from a directory."""
    vanished: tuple[str, ...] = ()
    """The folders above it that are gone too, nearest first. One may have been a repository."""


NOWHERE = Place("no project", {})
"""For a host that names no project. Only the personal memory is there."""


def named_place(name: str) -> Place:
    return Place(name, {"checkout": name, "name": name})


def find_place(directory: Path) -> Place:
    """The Git repository around `directory`, or else the folder itself."""
    directory = Path(os.path.realpath(directory))
    try:
        for folder in (directory, *directory.parents):
            # Checked as a string first, since this runs several times in every turn.
            if os.path.lexists(f"{folder}/.git") and (git_dir := _shared_git_dir(folder)):
                return _repository(git_dir, folder)
    except OSError as error:
        raise InvalidInput(f"The project of {directory} cannot be read: {error}.") from error
    marks: dict[AliasKind, str] = dict.fromkeys(("checkout", "folder"), _spelling(directory))
    vanished = tuple(_spelling(x) for x in directory.parents if not os.path.lexists(x))
    return Place(well_formed(directory.name or str(directory)), marks, directory, vanished=vanished)


def is_in_worktree(path: Path) -> bool:
    """Whether Git could pick up `path`, as it is spelt or where its links lead."""
    folders = {*path.absolute().parents, *path.resolve().parents}
    return any(map(_shared_git_dir, folders | {folder.resolve() for folder in folders}))


def normalize_remote(url: str) -> str:
    """One spelling for all the ways to reach a repository, without credentials."""
    match = re.fullmatch(_URL, url.strip(), re.IGNORECASE)
    if match is None:
        return url.strip().removeprefix("file://").rstrip("/").removesuffix("/.git")
    path = match[3].strip("/").lower().removesuffix(".git")
    return f"{(match[1] or match[2]).lower()}/{path}"


def _shared_git_dir(folder: Path) -> Path | None:
    """The Git directory that all worktrees of the repository at `folder` share."""
    git_dir = folder / ".git"
    if git_dir.is_file():
        git_dir = folder / _read_path(git_dir).removeprefix("gitdir:").strip()
    if not (git_dir / "HEAD").is_file():
        return None
    if (git_dir / "commondir").is_file():
        git_dir /= _read_path(git_dir / "commondir")
    return Path(os.path.realpath(git_dir))


def _repository(git_dir: Path, worktree: Path) -> Place:
    root = git_dir.parent if git_dir.name == ".git" else git_dir
    marks: dict[AliasKind, str] = {"checkout": _spelling(worktree)}
    config = git_dir / "config"
    if config.is_file():
        status = config.stat()
        if url := _remote_url(config, (status.st_ino, status.st_mtime_ns, status.st_size)):
            remote = normalize_remote(url)
            is_relative = remote.startswith(".")
            marks["remote"] = _spelling((root / remote).resolve()) if is_relative else remote
    # Git writes this file once. With the inode, its time tells this clone from any other, and
    # both survive a move or a change of remote.
    if (git_dir / "description").is_file():
        marks["clone"] = f"{git_dir.stat().st_ino}:{(git_dir / 'description').stat().st_mtime_ns}"
    marks["folder"] = _spelling(root)
    return Place(well_formed(root.name.removesuffix(".git")), marks, worktree)


@lru_cache(maxsize=64)
def _remote_url(config: Path, _version: object) -> str | None:
    """The address of `origin`, or else of the first remote."""
    if b"[remote" not in config.read_bytes().lower():
        return None
    import subprocess  # Slow to import, and many directories never get here.

    # Naming the file keeps Git from acting on any setting of the repository.
    command = ["git", "config", "--file", str(config), "-z", "--get-regexp", r"^remote\..*\.url$"]
    try:
        listing = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=config.anchor,
            timeout=_GIT_WAIT_SECONDS,
            check=False,
        ).stdout
    except FileNotFoundError:
        return None
    except subprocess.TimeoutExpired as error:
        raise TimeoutError("git did not answer") from error
    entries = [entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry]
    entries.sort(key=lambda entry: entry[0] != "remote.origin.url")
    return entries[0][2] if entries else None


def _read_path(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def _spelling(path: Path) -> str:
    return unicodedata.normalize("NFC", os.path.normcase(path))
