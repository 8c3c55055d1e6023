"""Reads another program's SQLite file without writing to it, beside it, or locking it.

SQLite's own read-only mode creates `-wal` and `-shm` files, and its immutable mode misses what
is in the write-ahead log. Here the log is indexed in memory. With no lock to keep the owner out,
an answer counts only if the file was the same before and after.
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
# File times move in ticks, so a second write within the same one would go unseen.
_TICK_SECONDS = 0.02
_ONE_VFS = threading.Lock()

_Answer = TypeVar("_Answer")


class _Edition(NamedTuple):
    """Frames that are appended to the log leave a reader's view whole, so they do not count."""

    inode: int
    size: int
    modified: float
    log_header: bytes
    is_half_written: bool


def checked_path(given: Path) -> Path:
    """The absolute path of a file that need not exist. Raises LegacyError for a link."""
    path = given.expanduser().absolute()
    try:
        # Links further up are the system's, such as /home or /var, and are settled once, here.
        if path.is_symlink() or path.parent.is_symlink():
            raise _unsafe(path, "is reached through a link")
        return Path(os.path.realpath(path))
    except OSError as error:
        raise _unreadable(path, error.strerror) from error


def read(path: Path, work: Callable[[apsw.Connection], _Answer], deadline: float) -> _Answer:
    """What `work` makes of one committed state of the file. Raises LegacyError.

    `deadline` is on the monotonic clock. It holds even on a disk that has stopped answering.
    """
    answers: list[_Answer] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            answers.append(_read_whole(path, work, deadline))
        except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
            errors.append(error)

    late = f"late reading {path}"
    # One thread is all that a dead disk gets.
    if not any(each.name == late for each in threading.enumerate()):
        worker = threading.Thread(target=run, name="legacy", daemon=True)
        worker.start()
        worker.join(max(deadline - time.monotonic(), 0) + _TICK_SECONDS)
        worker.name = late
    if answers:
        return answers[0]
    raise errors[0] if errors else _late(path)


def _read_whole(path: Path, work: Callable[[apsw.Connection], _Answer], deadline: float) -> _Answer:
    while time.monotonic() < deadline:
        before = _edition(path)
        if 0 <= time.time() - before.modified < _TICK_SECONDS or before.is_half_written:
            time.sleep(_TICK_SECONDS)
            if before.is_half_written:
                continue
        try:
            answer = _read_once(path, work, deadline, has_log=bool(before.log_header))
        except LegacyError:
            # A file that changed under the reader only looks damaged.
            if _edition(path) == before:
                raise
        else:
            if _edition(path) == before:
                return answer
    raise _late(path)


def _read_once(
    path: Path, work: Callable[[apsw.Connection], _Answer], deadline: float, *, has_log: bool
) -> _Answer:
    with _ONE_VFS:
        _register_vfs()
    uri = f"{path.as_uri()}?immutable={int(not has_log)}"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    try:
        with closing(apsw.Connection(uri, flags=flags, vfs=_VFS)) as connection:
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            connection.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
            connection.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
            connection.config(apsw.SQLITE_DBCONFIG_ENABLE_VIEW, 0)
            connection.limit(apsw.SQLITE_LIMIT_LENGTH, 8 * MAX_VALUE_BYTES)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 2000)
            # In exclusive mode, the log's index needs no `-shm` file.
            connection.execute(
                "PRAGMA locking_mode = exclusive; PRAGMA cell_size_check = on; BEGIN"
            ).fetchall()
            return work(connection)
    except apsw.InterruptError:
        raise _late(path) from None
    except (apsw.CantOpenError, apsw.IOError, apsw.ReadOnlyError) as error:
        raise _unreadable(path, "it does not open") from error
    except (apsw.CorruptError, apsw.NotADBError) as error:
        # SQLite's message can quote the file, so it is left out.
        raise damaged(path) from error
    except (apsw.Error, UnicodeDecodeError) as error:
        raise incompatible(path, "its tables cannot be read") from error


def _edition(path: Path) -> _Edition:
    try:
        if Path(os.path.realpath(path)) != path:
            raise _unsafe(path, "is reached through a link")
        status = _plain_file(path)
        log, journal = (_header(Path(f"{path}{suffix}")) for suffix in _SIDE_FILES)
    except (FileNotFoundError, NotADirectoryError):
        raise LegacyError(
            "not connected", f"{path} is missing. Put it back, or `afterword source remove` it."
        ) from None
    except OSError as error:
        raise _unreadable(path, error.strerror) from error
    return _Edition(status.st_ino, status.st_size, status.st_mtime, log, any(journal[:1]))


def _plain_file(path: Path) -> os.stat_result:
    status = path.lstat()
    # Under a second name, a file's log would be looked for in the wrong place.
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        raise _unsafe(path, "is a link, or not a regular file")
    return status


def _header(side_file: Path) -> bytes:
    try:
        _plain_file(side_file)
        with side_file.open("rb") as file:
            return file.read(_HEADER_BYTES)
    except FileNotFoundError:
        return b""


class _Unlocked(apsw.VFSFile):
    def xLock(self, level: int) -> None:
        """A lock would hold up the file's owner."""

    def xUnlock(self, level: int) -> None:
        """None was taken."""


class _Onlooker(apsw.VFS):
    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> apsw.VFSFile:
        writing = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
        flags[0] = flags[0] & ~writing | apsw.SQLITE_OPEN_READONLY
        return _Unlocked(_BASE_VFS, name, flags)

    def xDelete(self, filename: str, syncdir: bool) -> None:
        """SQLite would tidy away a log that it takes for a leftover."""


@cache
def _register_vfs() -> apsw.VFS:
    return _Onlooker(_VFS, _BASE_VFS)


def damaged(path: Path) -> LegacyError:
    return LegacyError("corrupt", f"{path} is damaged, or not a database. Restore it from a copy.")


def incompatible(path: Path, cause: str) -> LegacyError:
    remedy = "Name the vectors.db that TencentDB Agent Memory wrote."
    return LegacyError("incompatible", f"{path} is in no known layout: {cause}. {remedy}")


def _unsafe(path: Path, cause: str) -> LegacyError:
    return LegacyError("unsafe path", f"{path} {cause}. Name the file itself, by its real path.")


def _unreadable(path: Path, cause: str | None) -> LegacyError:
    return LegacyError("locked", f"{path} cannot be read ({cause}). Check its permissions.")


def _late(path: Path) -> LegacyError:
    remedy = "Bind fewer of its sources, or let the program that writes to it finish."
    return LegacyError("timeout", f"{path} was not read in time. {remedy}")
