"""Connections to an encrypted SQLite file: the library, or a snapshot of it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from afterword.store.keys.recovery import RecoveryKey

PAGE_BYTES = 4096
UNWRITABLE_ERRORS = (apsw.CantOpenError, apsw.ReadOnlyError, apsw.IOError, apsw.FullError)
"""The errors raised on opening where SQLite cannot create its `-wal` and `-shm` files."""

_WAIT_SECONDS = 30.0
_MAX_PAUSE, _MIN_PAUSE = 0.025, 0.001
_PAUSE_HALF_LIFE = 0.15


def connect(
    path: Path, key: RecoveryKey, wait_seconds: float = _WAIT_SECONDS, *, writes: bool = True
) -> apsw.Connection:
    """Open the file with `key`. Raises apsw.NotADBError if the key is wrong."""
    flags = apsw.SQLITE_OPEN_READWRITE if writes else apsw.SQLITE_OPEN_READONLY
    return _configure(apsw.Connection(str(path), flags=flags), path, key, wait_seconds)


def connect_without_locks(path: Path, key: RecoveryKey) -> apsw.Connection:
    """Open the file read-only and without locks, for a full disk or a read-only folder.

    Reads are consistent only while `file_version(path)` stays the same.
    """
    # In exclusive mode the write-ahead log is indexed in memory, but it has to exist.
    system = "win32" if os.name == "nt" else "unix"
    options = f"vfs=multipleciphers-{system}-none" if wal_size(path) else "immutable=1"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    connection = apsw.Connection(f"{path.absolute().as_uri()}?{options}", flags=flags)
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    connection.pragma("locking_mode", "exclusive")
    return _configure(connection, path, key, 0)


@contextmanager
def without_sync(connection: apsw.Connection) -> Iterator[None]:
    """Let the block's commits return before the write-ahead log is on disk."""
    connection.execute("PRAGMA synchronous = normal")
    try:
        yield
    finally:
        with suppress(apsw.ConnectionClosedError):
            connection.execute("PRAGMA synchronous = full")


def takes_locks(connection: apsw.Connection) -> bool:
    return bool(connection.pragma("locking_mode") == "normal")


def file_version(path: Path) -> tuple[int, ...]:
    """Return a value that changes on any write to the file or its write-ahead log."""
    statuses = [path.stat()]
    # The last connection to close deletes the write-ahead log, which can happen at any moment.
    with suppress(FileNotFoundError):
        if (wal := Path(f"{path}-wal").stat()).st_size:
            statuses.append(wal)
    return tuple(x for each in statuses for x in (each.st_size, each.st_mtime_ns))


def wal_size(path: Path) -> int:
    """Return the size in bytes of the file's write-ahead log, or 0 if there is none."""
    try:
        return Path(f"{path}-wal").stat().st_size
    except OSError:
        return 0


def _configure(
    connection: apsw.Connection, path: Path, key: RecoveryKey, wait_seconds: float
) -> apsw.Connection:
    """Set the key and pragmas, and test the key with a read. Closes the connection on failure."""
    try:
        wait_for_locks(connection, wait_seconds)
        # Otherwise SQLite replans a statement for each bound LIMIT, as in every term lookup.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        connection.pragma("cipher", "chacha20")
        # A raw key skips the passphrase derivation, which a random key does not need.
        connection.pragma("key", "raw:" + key.database_key.hex())
        connection.execute(
            "PRAGMA temp_store = memory; PRAGMA secure_delete = on; PRAGMA foreign_keys = on;"
            "PRAGMA synchronous = full; PRAGMA fullfsync = on; PRAGMA trusted_schema = off;"
            "PRAGMA cache_size = -6000;"
            "PRAGMA journal_size_limit = 16777216; SELECT count(*) FROM sqlite_schema"
        ).fetchall()
    except BaseException:
        if wal_size(path):
            # The write-ahead log can contain pages from a key rotation, which a connection with the
            # wrong key must not checkpoint.
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        connection.close()
        raise
    return connection


def wait_for_locks(connection: apsw.Connection, seconds: float) -> None:
    """Install a busy handler that retries more often the longer it has waited.

    SQLite's own handler backs off instead, which starves some writers when there are many.
    """
    started = 0.0

    def should_retry(tries: int) -> bool:
        nonlocal started
        if not tries:
            started = time.monotonic()
        waited = time.monotonic() - started
        if waited >= seconds:
            return False
        # Most locks are released at once, so the first retries are quick as well.
        pause = _MAX_PAUSE * 0.5 ** (waited / _PAUSE_HALF_LIFE) if tries > 2 else 0.0
        time.sleep(max(_MIN_PAUSE, min(pause, seconds - waited)))
        return True

    connection.set_busy_handler(should_retry)
