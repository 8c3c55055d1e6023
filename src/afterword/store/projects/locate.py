"""Detects the repository or folder that a directory belongs to, from the file system alone."""

import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from afterword.errors import InvalidInput
from afterword.text.escaping import replace_invalid_characters

AliasKind = Literal["checkout", "name", "remote", "clone", "worktree", "folder", "subfolder"]

_GIT_WAIT_SECONDS = 2
# A port counts only on loopback, where it tells tunnels apart. Elsewhere it is SSH's or HTTP's.
_URL = r"(?:[a-z][a-z0-9+.-]*://(?:[^/]*@)?((?:localhost|127\.0\.0\.1):\d+|[^/:]+)(?::\d*)?/|(?:[^/@]*@)?([^/:]{2,}):(?!//))(.+)"


@dataclass(frozen=True)
class Clone:
    """The Git directory that a repository's worktrees share."""

    git_dir: Path
    created: int | None
    """The mtime of Git's `description` file in nanoseconds. None if the template left it out."""
    config_stamp: str
    """Changes whenever the remote may have changed."""


@dataclass(frozen=True)
class ProjectLocation:
    """A project as seen from one directory: a display name and the values that identify it."""

    name: str
    identifiers: Mapping[AliasKind, str]
    root: Path | None = None
    """The top of the working tree, or the folder itself."""
    id: str | None = None
    """Set for a project that was picked from the library and not found from a directory."""
    checkout: str | None = None
    """With `id`, the checkout that was in the directory at an earlier time."""
    clone: Clone | None = None
    submodule: "ProjectLocation | None" = None
    """The submodule that contains the directory, which may have a project of its own."""


NO_LOCATION = ProjectLocation("no project", {})
"""The location for a host that names no project. Only personal memories are in scope."""


def named_location(name: str) -> ProjectLocation:
    """Return the location of a project that is given by name, not by directory."""
    return ProjectLocation(name, {"checkout": name, "name": name})


def locate_project(directory: Path) -> ProjectLocation:
    """Return the Git repository that contains `directory`, or else the folder itself.

    A submodule is part of its superproject. A repository at or above the home folder, which is
    usually for dotfiles, does not include the folders in the home folder.
    """
    directory, home = Path(os.path.realpath(directory)), home_folder()
    inner: list[ProjectLocation] = []
    try:
        for folder in (directory, *directory.parents):
            if folder == home != directory:
                break
            # Checked as a string first, since this runs several times in every turn.
            if os.path.lexists(f"{folder}/.git") and (git_dir := _shared_git_dir(folder)):
                if inner and not _has_submodule(folder, inner[-1].root):
                    break
                inner.append(_repository_location(git_dir, folder))
    except OSError as error:
        if not inner:
            raise InvalidInput(f"The project of {directory} cannot be read: {error}.") from error
    if inner:
        return replace(inner[-1], submodule=inner[0]) if inner[1:] else inner[0]
    identifiers: dict[AliasKind, str] = dict.fromkeys(
        ("checkout", "folder"), normalize_path(directory)
    )
    return ProjectLocation(
        replace_invalid_characters(directory.name or str(directory)), identifiers, directory
    )


def clone_at(git_dir: Path) -> ProjectLocation | None:
    """Return the repository that has this Git directory now, as seen from its main worktree."""
    try:
        return (
            _repository_location(git_dir, main_worktree(git_dir))
            if (git_dir / "HEAD").is_file()
            else None
        )
    except OSError:
        return None


def main_worktree(git_dir: Path) -> Path:
    """Return the main worktree of a Git directory, or the directory itself if it is not `.git`."""
    return git_dir.parent if git_dir.name == ".git" else git_dir


def config_stamp(git_dir: str | Path) -> str:
    """Return the inode, mtime and size of the Git config file. Empty if it is missing."""
    try:
        status = os.stat(f"{git_dir}/config")  # noqa: PTH116 - once for each clone in every turn
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_mtime_ns}:{status.st_size}"


def was_cloned(clone: Clone) -> bool:
    """Whether it was made by `git clone` and not `git init`, going by the reflog's first line."""
    try:
        with (clone.git_dir / "logs/HEAD").open("rb") as reflog:
            return b"\tclone: " in reflog.readline()
    except OSError:
        # A clone of an empty repository has no reflog, but its branch tracks the remote.
        with suppress(OSError):
            return b"[branch " in (clone.git_dir / "config").read_bytes()
        return False


def is_in_worktree(path: Path) -> bool:
    """Whether `path` is inside a Git worktree, as written or with symlinks resolved."""
    folders = {*path.absolute().parents, *path.resolve().parents}
    return any(map(_shared_git_dir, folders | {folder.resolve() for folder in folders}))


def normalize_remote(url: str) -> str:
    """Return one canonical form for all URLs of a repository, without credentials."""
    match = re.fullmatch(_URL, url.strip(), re.IGNORECASE)
    if match is None:
        return url.strip().removeprefix("file://").rstrip("/").removesuffix("/.git")
    path = match[3].strip("/").lower().removesuffix(".git")
    return f"{(match[1] or match[2]).lower()}/{path}"


def normalize_path(path: Path) -> str:
    """Return the normalized path (case and Unicode form) that identifies a folder."""
    return unicodedata.normalize("NFC", os.path.normcase(path))


def home_folder() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - never raises


def _git_dir(worktree: Path) -> Path:
    entry = worktree / ".git"
    return (
        worktree / _read_path(entry).removeprefix("gitdir:").strip() if entry.is_file() else entry
    )


def _shared_git_dir(folder: Path) -> Path | None:
    """Return the Git directory that all worktrees of the repository at `folder` share."""
    git_dir = _git_dir(folder)
    if not (git_dir / "HEAD").is_file():
        return None
    if (git_dir / "commondir").is_file():
        git_dir /= _read_path(git_dir / "commondir")
    return Path(os.path.realpath(git_dir))


def _has_submodule(worktree: Path, folder: Path | None) -> bool:
    listing = worktree / ".gitmodules"
    if folder is None or not listing.is_file():
        return False
    path = re.escape(folder.relative_to(worktree).as_posix())
    return bool(re.search(rf'(?m)^\s*path\s*=\s*"?{path}/?"?\s*$', _read_path(listing)))


def _repository_location(git_dir: Path, worktree: Path) -> ProjectLocation:
    root, stamp = main_worktree(git_dir), config_stamp(git_dir)
    identifiers: dict[AliasKind, str] = {
        "checkout": normalize_path(worktree),
        "folder": normalize_path(root),
    }
    if stamp and (urls := _remote_urls(git_dir / "config", stamp)):
        remotes = map(normalize_remote, urls)
        absolute = {
            normalize_path((root / x).resolve()) if x.startswith(".") else x for x in remotes
        }
        identifiers["remote"] = " ".join(sorted(absolute))
    # Git writes this file once. With the inode, its time tells this clone from any other, and
    # both survive a move or a change of remote.
    description = git_dir / "description"
    created = description.stat().st_mtime_ns if description.is_file() else None
    # Inodes are reused, so without that time a change of remote has to count as another clone.
    identifiers["clone"] = f"{git_dir.stat().st_ino}:{created or identifiers.get('remote')}"
    if (own := _git_dir(worktree)).parent.name == "worktrees":
        identifiers["worktree"] = f"{identifiers['clone']}:{own.name}"
    name = replace_invalid_characters(root.name.removesuffix(".git"))
    return ProjectLocation(name, identifiers, worktree, clone=Clone(git_dir, created, stamp))


@lru_cache(maxsize=64)
def _remote_urls(config: Path, _version: object) -> tuple[str, ...]:
    """Return the URL of `origin`, or else all URLs, since any one may be a shared template."""
    if b"[remote" not in config.read_bytes().lower():
        return ()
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
        return ()
    except subprocess.TimeoutExpired as error:
        raise TimeoutError("git did not answer") from error
    entries = [entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry]
    origins = [url for name, _, url in entries if name == "remote.origin.url"]
    return tuple(origins[:1] or (url for _, _, url in entries))


def _read_path(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()
