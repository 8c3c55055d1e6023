"""File helpers: owner-only permissions, atomic writes and file locks."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from afterword.errors import UnsafePath


def stat_owned_file(path: Path) -> os.stat_result | None:
    """Return the file's `lstat`, or None if it does not exist.

    Raises UnsafePath unless it is a regular file of this user. Its folder may be a symlink.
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
    """Create `folder` with owner-only permissions and a `.gitignore`.

    A folder that already contains the person's own files is left as it is.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if {entry.name for entry in folder.iterdir()} <= {"config.toml"}:
        folder.chmod(0o700)
        write_private(folder / ".gitignore", b"*\n")


def write_private(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


@contextmanager
def atomic_write(path: Path, mode: int = 0o600, *, sync_folder: bool = True) -> Iterator[BinaryIO]:
    """Replace `path` atomically and durably, by default with an owner-only file.

    A symlink at `path` is replaced, not followed. `sync_folder` is as for `durable_rename`.
    """
    draft = create_temp_beside(path, mode)
    try:
        with draft.open("wb") as file:
            yield file
            # Through the open file, since the caller may have made the draft read-only.
            file.flush()
            os.fsync(file.fileno())
        _rename(draft, path, sync_folder=sync_folder)
    finally:
        draft.unlink(missing_ok=True)


def create_temp_beside(path: Path, mode: int = 0o600) -> Path:
    """Create an empty temporary file beside `path`, to be renamed over it later."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.part")
    draft.touch(mode=mode, exist_ok=False)
    return draft


def durable_rename(draft: Path, path: Path, *, sync_folder: bool = True) -> None:
    """Fsync `draft` and rename it to `path`, so that a power cut leaves the old or the new file.

    With `sync_folder` it leaves the new one, but not every file system can fsync a folder.
    """
    _fsync(draft, os.O_RDWR)
    _rename(draft, path, sync_folder=sync_folder)


def _rename(draft: Path, path: Path, *, sync_folder: bool) -> None:
    draft.replace(path)
    if sync_folder and os.name == "posix":
        _fsync(path.parent, os.O_RDONLY)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def try_lock(lock: Path, timeout: float = 0) -> Iterator[bool]:
    """Wait up to `timeout` seconds for the file lock, and yield whether it was acquired."""
    import filelock  # Slow to import, so a hook's usual path must not come here.

    # The embedding socket server releases it on another thread than the one that acquired it.
    file_lock = filelock.FileLock(lock, timeout=timeout, mode=0o600, thread_local=False)
    with suppress(filelock.Timeout):
        file_lock.acquire()
    try:
        yield file_lock.is_locked
    finally:
        file_lock.release()
