"""Snapshots and backups. Each is one file, encrypted under the library's key."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import apsw

from afterword import files
from afterword.errors import LibraryBusy, LibraryDamaged, LibraryError
from afterword.locations import Locations
from afterword.records import now
from afterword.store import cipher
from afterword.store.cache import QueryCache
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.salvage.damage_marker import DamageMarker
from afterword.store.tables import Tables

DAILY, MIGRATION, REPLACED, BACKUP = "daily", "migration", "replaced", "backup"
DAMAGED = "damaged"
SIDE_FILES = ("-wal", "-shm", "-journal")
_MIGRATIONS_KEPT = 2
_MAX_DRAFT_AGE_SECONDS = 3600


@dataclass(frozen=True)
class LibraryCopy:
    """A snapshot or backup file."""

    path: str
    kind: str
    """`daily`, `migration`, `replaced` by a restore, `damaged` and salvaged, or a `backup`."""
    time: datetime
    size: int | None
    """None for a backup whose folder is unavailable, as on an unplugged disk."""


class Snapshots:
    """The snapshot folder, and the list of backups, which is readable without the library."""

    def __init__(self, locations: Locations) -> None:
        self._library = locations.library
        self._folder = locations.snapshots
        self._backup_list = self._folder / "backups.json"

    def all(self) -> list[LibraryCopy]:
        """Return all snapshots and backups, newest first."""
        found = [x for kind in (DAILY, MIGRATION, REPLACED, DAMAGED) for x in self._of_kind(kind)]
        return sorted([*found, *self._backups()], key=lambda x: x.time, reverse=True)

    def new_path(self, kind: str) -> Path:
        files.make_private_folder(self._folder)
        return self._folder / f"{kind}-{now():%Y%m%dT%H%M%S%f}.db"

    def take_daily(self, key: RecoveryKey, keep: int) -> None:
        """Take today's snapshot if it is due. Older ones are deleted only once it is verified."""
        files.make_private_folder(self._folder)
        with files.try_lock(self._folder / "daily.lock") as has_lock:
            if has_lock and self.is_daily_due():
                self._take(DAILY, key, keep)

    def is_daily_due(self) -> bool:
        today = now().astimezone().date()
        return all(x.time.astimezone().date() != today for x in self._of_kind(DAILY))

    def take_before_migration(self, key: RecoveryKey) -> None:
        self._take(MIGRATION, key, _MIGRATIONS_KEPT)

    def copy_library(self, key: RecoveryKey, target: Path) -> None:
        try:
            write_copy(self._library, key, target, key)
        except LibraryDamaged as error:
            (marker := DamageMarker(self._library)).write()
            raise marker.error() from error

    def record_backup(self, path: Path, time: datetime) -> None:
        """Add a backup to the list. The caller must lock out other processes."""
        known = {x.path: x.time for x in self._backups()} | {str(path): time}
        files.make_private_folder(self._folder)
        files.write_private(
            self._backup_list, json.dumps(known, default=datetime.isoformat).encode()
        )

    def rekey(self, old: RecoveryKey, new: RecoveryKey) -> None:
        """Re-encrypt the snapshots, since the old recovery code may have leaked."""
        from afterword.store.salvage import page_reader  # `cryptography` is slow to import.

        for draft in self._folder.glob(".*.part*"):
            draft.unlink(missing_ok=True)
        for copy in (x for x in self.all() if x.kind != BACKUP):
            path, is_done = Path(copy.path), False
            with suppress(LibraryDamaged):
                if can_open(path, old):
                    write_copy(path, old, path, new)
                    is_done = True
            if not (is_done or can_open(path, new)):
                # This leaves another library's snapshot as it is.
                page_reader.rekey_damaged(path, old, new)
            os.utime(path, (copy.time.timestamp(),) * 2)

    def _take(self, kind: str, key: RecoveryKey, keep: int) -> None:
        for draft in self._folder.glob(".*.part*"):
            with suppress(FileNotFoundError):
                # Left by an engine that exited in the middle of a snapshot.
                if now() - _modified_time(draft.stat()) > timedelta(seconds=_MAX_DRAFT_AGE_SECONDS):
                    draft.unlink()
        version = _schema_version(self._library, key)
        self.copy_library(key, path := self.new_path(kind))
        # Checked after the file is published, so a concurrent purge either finds it or is noticed
        # here.
        if _schema_version(self._library, key) != version:
            path.unlink()
            raise LibraryBusy("The library was rewritten while it was copied. Try again.")
        others = [x.path for x in self._of_kind(kind) if x.path != str(path)]
        for old in sorted(others, reverse=True)[keep - 1 :]:
            Path(old).unlink(missing_ok=True)

    def _of_kind(self, kind: str) -> Iterator[LibraryCopy]:
        for path in self._folder.glob(f"{kind}-*.db"):
            with suppress(FileNotFoundError):
                status = path.stat()
                yield LibraryCopy(str(path), kind, _modified_time(status), status.st_size)

    def _backups(self) -> Iterator[LibraryCopy]:
        try:
            listed = json.loads(self._backup_list.read_bytes()).items()
            known = {Path(path): datetime.fromisoformat(x).astimezone(UTC) for path, x in listed}
        except (OSError, ValueError, TypeError, AttributeError):
            return  # A lost list must not block a new backup.
        for path, time in known.items():
            try:
                yield LibraryCopy(str(path), BACKUP, time, path.stat().st_size)
            except OSError:
                if not os.access(path.parent, os.X_OK):
                    yield LibraryCopy(str(path), BACKUP, time, None)


def write_copy(source: Path, key: RecoveryKey, target: Path, target_key: RecoveryKey) -> None:
    """Write a consistent copy of `source`, even during concurrent writes. Raises LibraryError.

    `target` appears complete and verified, or not at all.
    """
    with _translate_copy_errors(source, target), draft_beside(target) as draft:
        with (
            _open_for_reading(source, key) as original,
            closing(cipher.connect(draft, target_key)) as copy,
        ):
            with copy.backup("main", original, "main") as backup:
                backup.step()
            # In WAL mode, reading it would need side files, which a read-only disk cannot have.
            copy.pragma("journal_mode", "delete")
        with closing(cipher.connect(draft, target_key, writes=False)) as written:
            verify(written, source)
        files.durable_rename(draft, target)


@contextmanager
def draft_beside(target: Path) -> Iterator[Path]:
    """Yield an empty temporary database file, which is deleted unless it is published."""
    draft = files.create_temp_beside(target)
    try:
        yield draft
    finally:
        for suffix in ("", *SIDE_FILES):
            Path(f"{draft}{suffix}").unlink(missing_ok=True)


def verify(connection: apsw.Connection, name: Path) -> None:
    """Read every page, which also authenticates it. Raises LibraryDamaged."""
    try:
        Tables(connection, "", QueryCache()).check_integrity()
    except (LibraryDamaged, apsw.CorruptError, apsw.NotADBError) as error:
        raise _damaged_error(name) from error


def can_open(path: Path, key: RecoveryKey) -> bool:
    """Whether `key` opens the file. False for an empty one, which SQLite opens under any key."""
    try:
        with closing(cipher.connect(path, key, writes=False)) as connection:
            return bool(connection.pragma("user_version"))
    except (apsw.NotADBError, apsw.CorruptError, apsw.CantOpenError, apsw.IOError):
        return False


def contains_purged(path: Path, key: RecoveryKey, library: Tables) -> bool | None:
    """Whether the copy has a record that `library` has purged. None if it cannot be read."""
    purged = library.connection.execute(
        """SELECT json_group_array(id) FROM (SELECT id FROM memories WHERE state = 'purged'
           UNION ALL SELECT id FROM messages WHERE state = 'purged')"""
    ).get
    query = """SELECT EXISTS (SELECT 1 FROM json_each(?) AS x WHERE
                   EXISTS (SELECT 1 FROM memories WHERE id = x.value AND state != 'purged') OR
                   EXISTS (SELECT 1 FROM messages WHERE id = x.value AND state != 'purged'))"""
    try:
        with closing(cipher.connect(path, key, writes=False)) as connection:
            return bool(connection.execute(query, (purged,)).get)
    except apsw.Error:
        return None


def _schema_version(library: Path, key: RecoveryKey) -> int | None:
    """Return the schema version, which changes when a purge or a restore rewrites the library."""
    with suppress(apsw.Error), _open_for_reading(library, key) as connection:
        return int(connection.pragma("schema_version"))
    return None


@contextmanager
def _open_for_reading(path: Path, key: RecoveryKey) -> Iterator[apsw.Connection]:
    """Open the file read-only, without locks on a full disk or in a read-only folder."""
    version = None
    try:
        connection = cipher.connect(path, key, writes=False)
    except cipher.UNWRITABLE_ERRORS:
        version = cipher.file_version(path)
        connection = cipher.connect_without_locks(path, key)
    with closing(connection):
        yield connection
    if version and version != cipher.file_version(path):
        raise apsw.BusyError("it was written to meanwhile")


@contextmanager
def _translate_copy_errors(source: Path, target: Path) -> Iterator[None]:
    try:
        yield
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise _damaged_error(source) from error
    except (apsw.Error, OSError) as error:
        raise LibraryError(
            f"{source} could not be copied to {target} ({error}). Check that folder's "
            "permissions and free space, and try again."
        ) from error


def _damaged_error(path: Path) -> LibraryDamaged:
    return LibraryDamaged(
        f"{path} is damaged, so nothing was copied from it. `afterword backup --list` shows "
        "the other copies."
    )


def _modified_time(status: os.stat_result) -> datetime:
    return datetime.fromtimestamp(status.st_mtime, UTC)
