"""Private files and folders."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from afterword.errors import UnsafePath


def own_file(path: Path) -> os.stat_result | None:
    """The file's status, or None if nothing is there.

    Raises UnsafePath unless it is a regular file of this user. Its folder may be a link.
    """
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        what = "a link" if stat.S_ISLNK(status.st_mode) else "not a regular file"
        raise UnsafePath(
            f"{path} is {what}. Put the file itself there; to keep it elsewhere, link its folder."
        )
    if hasattr(os, "geteuid") and status.st_uid != os.geteuid():
        raise UnsafePath(
            f"{path} belongs to another user. Run Afterword as that user, or change the owner."
        )
    return status


def make_private_folder(folder: Path) -> None:
    """Create `folder` for this user alone and keep it out of Git.

    A folder that already holds the person's own files is left as it is.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if {entry.name for entry in folder.iterdir()} <= {"config.toml"}:
        folder.chmod(0o700)
        write_private(folder / ".gitignore", b"*\n")


def write_private(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Replace `path` all at once and durably, by default with a file for this user alone."""
    draft = draft_beside(path, mode)
    try:
        with draft.open("wb") as file:
            yield file
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def draft_beside(path: Path, mode: int = 0o600) -> Path:
    """A new, empty file that can later take the place of `path`."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.part")
    draft.touch(mode=mode, exist_ok=False)
    return draft


def publish(draft: Path, path: Path) -> None:
    """Put a finished file in its place, so that a power cut leaves the old one or the new one."""
    _flush(draft, os.O_RDWR)
    draft.replace(path)
    if os.name == "posix":
        _flush(path.parent, os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def held_alone(lock: Path) -> Iterator[bool]:
    """Whether no other process holds `lock`. Never waits."""
    import filelock  # Slow to import, so a hook's usual path must not come here.

    # A lender releases it on another thread than the one that took it.
    held = filelock.FileLock(lock, timeout=0, mode=0o600, thread_local=False)
    with suppress(filelock.Timeout):
        held.acquire()
    try:
        yield held.is_locked
    finally:
        held.release()
