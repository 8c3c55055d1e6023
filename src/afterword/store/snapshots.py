"""Copies of the library. Each is one file, encrypted like the library and under its key."""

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
from afterword.store.cache import Memo
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.salvage.damage_marker import DamageNote
from afterword.store.tables import Tables

DAILY, MIGRATION, REPLACED, BACKUP = "daily", "migration", "replaced", "backup"
DAMAGED = "damaged"
SIDE_FILES = ("-wal", "-shm", "-journal")
_MIGRATIONS_KEPT = 2
_DRAFT_SECONDS = 3600


@dataclass(frozen=True)
class Copy:
    path: str
    kind: str
    """`daily`, `migration`, `replaced` by a restore, `damaged` and salvaged, or a `backup`."""
    time: datetime
    size: int | None
    """None for a backup whose folder is not there now, as on an unplugged disk."""


class Snapshots:
    """Those beside the library, and the list of backups, which is readable without it."""

    def __init__(self, locations: Locations) -> None:
        self._library = locations.library
        self._folder = locations.snapshots
        self._list = self._folder / "backups.json"

    def all(self) -> list[Copy]:
        """Newest first."""
        found = [x for kind in (DAILY, MIGRATION, REPLACED, DAMAGED) for x in self._of(kind)]
        return sorted([*found, *self._backups()], key=lambda x: x.time, reverse=True)

    def new_path(self, kind: str) -> Path:
        files.make_private_folder(self._folder)
        return self._folder / f"{kind}-{now():%Y%m%dT%H%M%S%f}.db"

    def take_daily(self, key: RecoveryKey, keep: int) -> None:
        """Unless today has one. Older ones go only once a sound one has taken their place."""
        files.make_private_folder(self._folder)
        with files.held_alone(self._folder / "daily.lock") as is_ours:
            if is_ours and self.is_daily_due():
                self._take(DAILY, key, keep)

    def is_daily_due(self) -> bool:
        today = now().astimezone().date()
        return all(x.time.astimezone().date() != today for x in self._of(DAILY))

    def take_before_migration(self, key: RecoveryKey) -> None:
        self._take(MIGRATION, key, _MIGRATIONS_KEPT)

    def copy_library(self, key: RecoveryKey, target: Path) -> None:
        try:
            write_copy(self._library, key, target, key)
        except LibraryDamaged as error:
            (note := DamageNote(self._library)).write()
            raise note.error() from error

    def note_backup(self, path: Path, time: datetime) -> None:
        """The caller keeps other processes from doing the same."""
        known = {x.path: x.time for x in self._backups()} | {str(path): time}
        files.make_private_folder(self._folder)
        files.write_private(self._list, json.dumps(known, default=datetime.isoformat).encode())

    def rekey(self, old: RecoveryKey, new: RecoveryKey) -> None:
        """A code is rotated because it may be known, so it must not open what lies here."""
        from afterword.store.salvage import page_reader  # `cryptography` is slow to import.

        for draft in self._folder.glob(".*.part*"):
            draft.unlink(missing_ok=True)
        for copy in (x for x in self.all() if x.kind != BACKUP):
            path, is_done = Path(copy.path), False
            with suppress(LibraryDamaged):
                if opens(path, old):
                    write_copy(path, old, path, new)
                    is_done = True
            if not (is_done or opens(path, new)):
                # Another library's stays as it is.
                page_reader.rekey_damaged(path, old, new)
            os.utime(path, (copy.time.timestamp(),) * 2)

    def _take(self, kind: str, key: RecoveryKey, keep: int) -> None:
        for draft in self._folder.glob(".*.part*"):
            with suppress(FileNotFoundError):
                # Left by an engine that ended in the middle of one.
                if now() - _written(draft.stat()) > timedelta(seconds=_DRAFT_SECONDS):
                    draft.unlink()
        edition = _edition(self._library, key)
        self.copy_library(key, path := self.new_path(kind))
        # After it has its name: then a purge either finds it, or is noticed here.
        if _edition(self._library, key) != edition:
            path.unlink()
            raise LibraryBusy("The library was rewritten while it was copied. Try again.")
        others = [x.path for x in self._of(kind) if x.path != str(path)]
        for old in sorted(others, reverse=True)[keep - 1 :]:
            Path(old).unlink(missing_ok=True)

    def _of(self, kind: str) -> Iterator[Copy]:
        for path in self._folder.glob(f"{kind}-*.db"):
            with suppress(FileNotFoundError):
                status = path.stat()
                yield Copy(str(path), kind, _written(status), status.st_size)

    def _backups(self) -> Iterator[Copy]:
        try:
            listed = json.loads(self._list.read_bytes()).items()
            known = {Path(path): datetime.fromisoformat(x).astimezone(UTC) for path, x in listed}
        except (OSError, ValueError, TypeError, AttributeError):
            return  # A lost list must not stand in the way of a new backup.
        for path, time in known.items():
            try:
                yield Copy(str(path), BACKUP, time, path.stat().st_size)
            except OSError:
                if not os.access(path.parent, os.X_OK):
                    yield Copy(str(path), BACKUP, time, None)


def write_copy(source: Path, key: RecoveryKey, target: Path, target_key: RecoveryKey) -> None:
    """One moment of `source`, whoever writes to it meanwhile. Raises LibraryError.

    `target` appears whole and verified, or not at all.
    """
    with _copying(source, target), draft_beside(target) as draft:
        with (
            _reading(source, key) as original,
            closing(cipher.connect(draft, target_key)) as copy,
        ):
            with copy.backup("main", original, "main") as backup:
                backup.step()
            # Or reading it would need files beside it, which a read-only disk cannot have.
            copy.pragma("journal_mode", "delete")
        with closing(cipher.connect(draft, target_key, writes=False)) as written:
            verify(written, source)
        files.publish(draft, target)


@contextmanager
def draft_beside(target: Path) -> Iterator[Path]:
    """An empty file for a database, of which nothing is left unless it is published."""
    draft = files.draft_beside(target)
    try:
        yield draft
    finally:
        for suffix in ("", *SIDE_FILES):
            Path(f"{draft}{suffix}").unlink(missing_ok=True)


def verify(connection: apsw.Connection, name: Path) -> None:
    """Read every page, which also authenticates it. Raises LibraryDamaged."""
    try:
        Tables(connection, "", Memo()).check_integrity()
    except (LibraryDamaged, apsw.CorruptError, apsw.NotADBError) as error:
        raise _damaged(name) from error


def opens(path: Path, key: RecoveryKey) -> bool:
    """False too for an empty file, which SQLite would open under any key."""
    try:
        with closing(cipher.connect(path, key, writes=False)) as connection:
            return bool(connection.pragma("user_version"))
    except (apsw.NotADBError, apsw.CorruptError, apsw.CantOpenError, apsw.IOError):
        return False


def holds_purged(path: Path, key: RecoveryKey, library: Tables) -> bool | None:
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


def _edition(library: Path, key: RecoveryKey) -> int | None:
    """Differs once a purge or a restore has rewritten the library."""
    with suppress(apsw.Error), _reading(library, key) as connection:
        return int(connection.pragma("schema_version"))
    return None


@contextmanager
def _reading(path: Path, key: RecoveryKey) -> Iterator[apsw.Connection]:
    """Also on a full disk, or in a read-only folder."""
    version = None
    try:
        connection = cipher.connect(path, key, writes=False)
    except cipher.UNWRITABLE:
        version = cipher.version_of(path)
        connection = cipher.connect_without_locks(path, key)
    with closing(connection):
        yield connection
    if version and version != cipher.version_of(path):
        raise apsw.BusyError("it was written to meanwhile")


@contextmanager
def _copying(source: Path, target: Path) -> Iterator[None]:
    try:
        yield
    except (apsw.CorruptError, apsw.NotADBError) as error:
        raise _damaged(source) from error
    except (apsw.Error, OSError) as error:
        raise LibraryError(
            f"{source} could not be copied to {target} ({error}). Check that folder's "
            "permissions and free space, and try again."
        ) from error


def _damaged(path: Path) -> LibraryDamaged:
    return LibraryDamaged(
        f"{path} is damaged, so nothing was copied from it. `afterword backup --list` shows "
        "the other copies."
    )


def _written(status: os.stat_result) -> datetime:
    return datetime.fromtimestamp(status.st_mtime, UTC)
