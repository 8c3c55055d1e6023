"""Opens an encrypted file: the library, or a snapshot of it."""

import os
import time
from contextlib import suppress
from pathlib import Path

import apsw

from afterword.store.keys.recovery import RecoveryKey

PAGE_BYTES = 4096
UNWRITABLE = (apsw.CantOpenError, apsw.ReadOnlyError, apsw.IOError, apsw.FullError)
"""What opening raises where SQLite cannot make its files beside the library."""

_WAIT_SECONDS = 30.0
_LONGEST_PAUSE, _SHORTEST_PAUSE = 0.025, 0.001
_PAUSE_HALVES_EVERY = 0.15


def connect(
    path: Path, key: RecoveryKey, wait_seconds: float = _WAIT_SECONDS, *, writes: bool = True
) -> apsw.Connection:
    """Raises apsw.NotADBError if `key` does not open it."""
    flags = apsw.SQLITE_OPEN_READWRITE if writes else apsw.SQLITE_OPEN_READONLY
    return _unlock(apsw.Connection(str(path), flags=flags), path, key, wait_seconds)


def connect_without_locks(path: Path, key: RecoveryKey) -> apsw.Connection:
    """For reading on a full disk or in a read-only folder.

    What it reads is consistent only while `version_of(path)` stays the same.
    """
    # In exclusive mode the write-ahead log is indexed in memory, but it has to exist.
    system = "win32" if os.name == "nt" else "unix"
    options = f"vfs=multipleciphers-{system}-none" if log_size(path) else "immutable=1"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    connection = apsw.Connection(f"{path.absolute().as_uri()}?{options}", flags=flags)
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    connection.pragma("locking_mode", "exclusive")
    return _unlock(connection, path, key, 0)


def takes_locks(connection: apsw.Connection) -> bool:
    return bool(connection.pragma("locking_mode") == "normal")


def version_of(path: Path) -> tuple[int, ...]:
    """Differs once anything was written to the file or its write-ahead log."""
    written = [path.stat()]
    # The last connection to close deletes the log, at any moment.
    with suppress(FileNotFoundError):
        if (log := Path(f"{path}-wal").stat()).st_size:
            written.append(log)
    return tuple(x for each in written for x in (each.st_size, each.st_mtime_ns))


def log_size(path: Path) -> int:
    """Of the file's write-ahead log."""
    try:
        return Path(f"{path}-wal").stat().st_size
    except OSError:
        return 0


def _unlock(
    connection: apsw.Connection, path: Path, key: RecoveryKey, wait_seconds: float
) -> apsw.Connection:
    try:
        wait_for_locks(connection, wait_seconds)
        # Or SQLite plans a statement anew for each bound limit, as in every lookup of a term.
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
        if log_size(path):
            # The log can hold a rotation's pages, which a wrong key must not copy.
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        connection.close()
        raise
    return connection


def wait_for_locks(connection: apsw.Connection, seconds: float) -> None:
    """Whoever has waited longest asks most often.

    SQLite's own wait does the opposite, so among many writers the unlucky ones starve.
    """
    began = 0.0

    def asks_again(tries: int) -> bool:
        nonlocal began
        if not tries:
            began = time.monotonic()
        waited = time.monotonic() - began
        if waited >= seconds:
            return False
        # Most locks are free again at once, so the first tries are quick as well.
        pause = _LONGEST_PAUSE * 0.5 ** (waited / _PAUSE_HALVES_EVERY) if tries > 2 else 0.0
        time.sleep(max(_SHORTEST_PAUSE, min(pause, seconds - waited)))
        return True

    connection.set_busy_handler(asks_again)
