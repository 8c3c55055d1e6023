"""Reads another program's SQLite file without writing to it, locking it or creating files.

SQLite's own read-only mode creates `-wal` and `-shm` files, and its immutable mode misses what is
in the write-ahead log. Here that log is indexed in memory. As there is no lock to keep the owner
out, a result is accepted only if the file was the same before and after the read.
"""

import os
import stat
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import apsw

from afterword.errors import LegacyError

MAX_VALUE_BYTES = 1024 * 1024

_BASE_VFS = "win32" if os.name == "nt" else "unix"
_VFS = "afterword-onlooker"
_SIDE_FILES = ("-wal", "-journal")
_HEADER_BYTES = 32
# File times are coarse, so a second write within the same tick would go undetected.
_MTIME_RESOLUTION_SECONDS = 0.02
_VFS_LOCK = threading.Lock()

_Answer = TypeVar("_Answer")


class _FileVersion(NamedTuple):
    """A file's state. Frames appended to the write-ahead log do not affect a reader, or this."""

    inode: int
    size: int
    modified: float
    wal_header: bytes
    is_half_written: bool


def validate_path(raw_path: Path) -> Path:
    """Return the absolute path of a file, which need not exist. Raises LegacyError for a link."""
    path = raw_path.expanduser().absolute()
    try:
        # Symlinks further up are the system's, such as /home or /var, and are resolved once, here.
        if path.is_symlink() or path.parent.is_symlink():
            raise _unsafe_path_error(path, "is reached through a link")
        return Path(os.path.realpath(path))
    except OSError as error:
        raise _unreadable_error(path, error.strerror) from error


def read(path: Path, work: Callable[[apsw.Connection], _Answer], deadline: float) -> _Answer:
    """Run `work` on one committed state of the file, and return its result. Raises LegacyError.

    `deadline` is on the monotonic clock. It is met even if the disk hangs.
    """
    results: list[_Answer] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(_read_consistently(path, work, deadline))
        except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
            errors.append(error)

    stuck_name = f"late reading {path}"
    # A hung disk ties up at most one thread.
    if not any(each.name == stuck_name for each in threading.enumerate()):
        worker = threading.Thread(target=run, name="readonly-sqlite", daemon=True)
        worker.start()
        worker.join(max(deadline - time.monotonic(), 0) + _MTIME_RESOLUTION_SECONDS)
        worker.name = stuck_name
    if results:
        return results[0]
    raise errors[0] if errors else _timeout_error(path)


def _read_consistently(
    path: Path, work: Callable[[apsw.Connection], _Answer], deadline: float
) -> _Answer:
    while time.monotonic() < deadline:
        before = _file_version(path)
        if 0 <= time.time() - before.modified < _MTIME_RESOLUTION_SECONDS or before.is_half_written:
            time.sleep(_MTIME_RESOLUTION_SECONDS)
            if before.is_half_written:
                continue
        try:
            result = _read_once(path, work, deadline, has_wal=bool(before.wal_header))
        except LegacyError:
            # A file that changed during the read only looks corrupt.
            if _file_version(path) == before:
                raise
        else:
            if _file_version(path) == before:
                return result
    raise _timeout_error(path)


def _read_once(
    path: Path, work: Callable[[apsw.Connection], _Answer], deadline: float, *, has_wal: bool
) -> _Answer:
    with _VFS_LOCK:
        _register_vfs()
    uri = f"{path.as_uri()}?immutable={int(not has_wal)}"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    try:
        with closing(apsw.Connection(uri, flags=flags, vfs=_VFS)) as connection:
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            connection.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
            connection.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
            connection.config(apsw.SQLITE_DBCONFIG_ENABLE_VIEW, 0)
            connection.limit(apsw.SQLITE_LIMIT_LENGTH, 8 * MAX_VALUE_BYTES)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 2000)
            # In exclusive mode, the write-ahead log's index needs no `-shm` file.
            connection.execute(
                "PRAGMA locking_mode = exclusive; PRAGMA cell_size_check = on; BEGIN"
            ).fetchall()
            return work(connection)
    except apsw.InterruptError:
        raise _timeout_error(path) from None
    except (apsw.CantOpenError, apsw.IOError, apsw.ReadOnlyError) as error:
        raise _unreadable_error(path, "it does not open") from error
    except (apsw.CorruptError, apsw.NotADBError) as error:
        # SQLite's message can quote the file, so it is left out.
        raise corrupt_error(path) from error
    except (apsw.Error, UnicodeDecodeError) as error:
        raise incompatible_error(path, "its tables cannot be read") from error


def _file_version(path: Path) -> _FileVersion:
    try:
        if Path(os.path.realpath(path)) != path:
            raise _unsafe_path_error(path, "is reached through a link")
        status = _stat_regular_file(path)
        wal, journal = (_read_header(Path(f"{path}{suffix}")) for suffix in _SIDE_FILES)
    except (FileNotFoundError, NotADirectoryError):
        raise LegacyError(
            "not connected", f"{path} is missing. Put it back, or `afterword source remove` it."
        ) from None
    except OSError as error:
        raise _unreadable_error(path, error.strerror) from error
    return _FileVersion(status.st_ino, status.st_size, status.st_mtime, wal, any(journal[:1]))


def _stat_regular_file(path: Path) -> os.stat_result:
    status = path.lstat()
    # Through a link, the write-ahead log would be looked for under the wrong name.
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        raise _unsafe_path_error(path, "is a link, or not a regular file")
    return status


def _read_header(side_file: Path) -> bytes:
    try:
        _stat_regular_file(side_file)
        with side_file.open("rb") as file:
            return file.read(_HEADER_BYTES)
    except FileNotFoundError:
        return b""


class _LocklessFile(apsw.VFSFile):
    def xLock(self, level: int) -> None:
        """Do nothing, since a lock would block the file's owner."""

    def xUnlock(self, level: int) -> None:
        """Do nothing, since no lock was taken."""


class _ReadOnlyVFS(apsw.VFS):
    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> apsw.VFSFile:
        writing = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
        flags[0] = flags[0] & ~writing | apsw.SQLITE_OPEN_READONLY
        return _LocklessFile(_BASE_VFS, name, flags)

    def xDelete(self, filename: str, syncdir: bool) -> None:
        """Do nothing, since SQLite would delete a write-ahead log that it considers stale."""


@cache
def _register_vfs() -> apsw.VFS:
    return _ReadOnlyVFS(_VFS, _BASE_VFS)


def corrupt_error(path: Path) -> LegacyError:
    return LegacyError("corrupt", f"{path} is damaged, or not a database. Restore it from a copy.")


def incompatible_error(path: Path, cause: str) -> LegacyError:
    remedy = "Name the vectors.db that TencentDB Agent Memory wrote."
    return LegacyError("incompatible", f"{path} is in no known layout: {cause}. {remedy}")


def _unsafe_path_error(path: Path, cause: str) -> LegacyError:
    return LegacyError("unsafe path", f"{path} {cause}. Name the file itself, by its real path.")


def _unreadable_error(path: Path, cause: str | None) -> LegacyError:
    return LegacyError("locked", f"{path} cannot be read ({cause}). Check its permissions.")


def _timeout_error(path: Path) -> LegacyError:
    remedy = "Bind fewer of its sources, or let the program that writes to it finish."
    return LegacyError("timeout", f"{path} was not read in time. {remedy}")
