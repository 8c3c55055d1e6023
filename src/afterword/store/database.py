"""Opens the encrypted library, creates it on the first write, and runs its transactions."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import apsw

from afterword import files
from afterword.errors import (
    RESTORE_REMEDY,
    SALVAGE_REMEDY,
    InvalidInput,
    LibraryBusy,
    LibraryDamaged,
    LibraryError,
    LibraryLocked,
    LibraryMissing,
)
from afterword.locations import Locations
from afterword.store import cipher, schema
from afterword.store.atomic import atomic
from afterword.store.cache import QueryCache
from afterword.store.index_state import IndexState
from afterword.store.keys import device_file, recovery
from afterword.store.keys.recovery import IMPORT_REMEDY, RecoveryKey
from afterword.store.salvage.damage_marker import DamageMarker
from afterword.store.tables import Tables

LOCK_WAIT_SECONDS = 30.0
_BEGIN_ATTEMPTS = 8
_RECHECK_SECONDS = 1.0
_SCANNING_CACHE_KIB = 1000

T = TypeVar("T")


class Database:
    """One thread's access to the library. Every method raises LibraryError if it is unusable."""

    def __init__(
        self, locations: Locations, *, wait_seconds: float = LOCK_WAIT_SECONDS, scans: bool = False
    ) -> None:
        """Set `scans` for a connection that reads most pages once. It gets a small page cache."""
        self.locations = locations
        self._scans = scans
        self._wait_seconds = wait_seconds
        self._connection: apsw.Connection | None = None
        self._cache = QueryCache()
        self._last_read: tuple[int, Tables] | None = None
        """The data version and the tables of the latest read, to reuse until the next commit."""
        self._inode = 0
        self.writes = 0
        """How many write transactions have been attempted."""
        self._lockless_version: tuple[int, ...] | None = None
        """The file version at opening, if the connection takes no locks. Otherwise None."""
        self.damage = DamageMarker(locations.library)
        self.has_outdated_index = False
        """Whether the last transaction began on a writable library that needs reindexing."""

    def close(self) -> None:
        connection, self._connection, self._cache = self._connection, None, QueryCache()
        self._lockless_version = self._last_read = None
        if connection is not None:
            connection.close(force=True)

    def release_page_cache(self) -> None:
        if self._connection is not None:
            self._connection.release_memory()

    def exists(self) -> bool:
        with self._translate_errors():
            return self._connect() is not None

    @contextmanager
    def read(self) -> Iterator[Tables]:
        """Run a read transaction. Before the first write it sees an empty library.

        Two reads get the same `Tables` only if nothing was committed in between, by any process.
        """
        with self._translate_errors(), self._transaction("BEGIN") as connection:
            lockless_version, version = self._lockless_version, connection.data_version()
            if connection is not self._connection:
                tables = Tables(connection, "", self._cache)
            elif self._last_read and self._last_read[0] == version:
                tables = self._last_read[1]
            else:
                self._last_read = version, (tables := Tables(connection, "", self._cache))
            yield tables
            if lockless_version and lockless_version != cipher.file_version(self.locations.library):
                raise LibraryBusy("The library was written to while it was read. Try again.")

    @contextmanager
    def write(self, *, create: bool = False, durable: bool = True) -> Iterator[Tables]:
        """Run a write transaction, which takes the write lock and is durable once the block ends.

        Without `create`, a write to a library that does not exist yet finds no records. One
        that is not `durable` does not wait for the disk: a power cut can undo it, but only whole.
        """
        self.writes, self._last_read = self.writes + 1, None
        with self._translate_errors():
            device = ""
            if reason := self.read_only_reason():
                raise LibraryError(reason)
            if create or self._connect() is not None:
                device = self._ensure_files().id
                self.require_undamaged()
            with self._transaction("BEGIN IMMEDIATE", durable=durable) as connection:
                if device:
                    device = self._device_id_under_lock()
                yield (tables := Tables(connection, device, self._cache))
                tables.messages.flush_index()

    def read_only_reason(self) -> str | None:
        """Return an error message if the library is read-only, and otherwise None."""
        if self._is_read_only():
            self.close()  # Reopen it, since disk space may have been freed.
        if not (self.exists() and self._is_read_only()):
            return None
        return (
            f"{self.locations.library} can be read, but not written. Check the folders' "
            "permissions and free space. From an agent's sandbox, use the memory tools instead."
        )

    def require_undamaged(self) -> None:
        """Raise LibraryDamaged if damage has been recorded. Does not search for new damage."""
        if not self.damage.exists():
            return
        if self.damage.is_current() or self.check_pages(_RECHECK_SECONDS):
            raise self.damage.error()
        self.damage.remove()

    def check_pages(self, seconds: float | None) -> int:
        """Authenticate pages for up to `seconds`, and return how many were left unchecked.

        Raises LibraryDamaged.
        """
        from afterword.store.salvage.page_scan import scan  # A hook has no need of `cryptography`.

        with self._translate_errors():
            result = scan(self.locations.library, self.working_key, seconds)
        if result.damaged:
            self.damage.write()
            raise self.damage.error()
        return result.unchecked

    @contextmanager
    def busy_timeout(self, seconds: float) -> Iterator[None]:
        """Wait this long for a lock in the block, in place of the usual time."""
        with self._translate_errors():
            self._connect()
        usual = self._wait_seconds
        self._set_wait(seconds)
        try:
            yield
        finally:
            self._set_wait(usual)

    def _set_wait(self, seconds: float) -> None:
        self._wait_seconds = seconds
        if self._connection is not None:
            cipher.wait_for_locks(self._connection, seconds)

    def erase_purged_bytes(self, *, rewrite: bool = True) -> None:
        """Erase purged bytes from disk: rewrite the library, then truncate the write-ahead log.

        Without `rewrite`, which is slow, fragments can remain: in spite of `secure_delete`, SQLite
        keeps words as the keys of index pages, and stale copies of rows that it has moved.
        """
        from afterword.store.purge import purged_ids, vacuum  # Only a purge needs them.

        def erase() -> None:
            if connection := self._connect():
                if rewrite:
                    purged_ids.save(connection, self.locations.library)
                    vacuum.rebuild_and_vacuum(connection)
                connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

        with self._translate_errors():
            try:
                self._with_current_key(erase)
            except apsw.BusyError as error:
                raise LibraryBusy(
                    "The record is purged, but another process is using the library, so a copy "
                    "may linger in its files or write-ahead log. Run the purge again, with --yes."
                ) from error

    def recovery_code(self) -> str:
        return self.working_key().code

    def working_key(self) -> RecoveryKey:
        """Return the stored key that opens the library, or without a library the newest one."""
        with self._translate_errors():
            if self._connect() is not None:
                connection, key = self._open_with_stored_key()
                connection.close()
                return key
            stored = recovery.read_keys(self.locations.key)
        if not stored:
            raise LibraryMissing("There is no library or key yet. Run `afterword setup`.")
        return stored[-1]

    @contextmanager
    def lock_key_file(self) -> Iterator[None]:
        """Lock the key file against changes by other processes."""
        with self._translate_errors(), self._setup_lock():
            yield

    def rekey(self, key: RecoveryKey) -> None:
        """Re-encrypt every page in one transaction. `key` must be in the key file already."""
        with self._translate_errors():
            self.close()
            with closing(self._open_with_stored_key()[0]) as connection:
                connection.pragma("rekey", "raw:" + key.database_key.hex())
            # SQLite does not raise for every failure, and the caller goes on to drop the old key.
            try:
                connection = self._open(self.locations.library, key)
            except apsw.NotADBError:
                raise LibraryBusy(
                    "The library could not be encrypted anew, and the old recovery code still "
                    "holds. Check the free space, and try again."
                ) from None
            # Until a checkpoint, the main file still contains the pages under the old key.
            with closing(connection), suppress(apsw.BusyError):
                connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def import_key(self, code: str) -> None:
        """Make `code` this device's key. A key that it replaces is kept in a separate file."""
        key = RecoveryKey.from_code(code)
        library, key_file = self.locations.library, self.locations.key
        with self.lock_key_file():
            status = files.stat_owned_file(library)
            if status and status.st_size:
                try:
                    self._open(library, key).close()
                except apsw.NotADBError:
                    raise InvalidInput(
                        f"That code does not open {library}. The key was not changed."
                    ) from None
            recovery.replace_key(key_file, key)
            if status:
                # The library may be an older copy, which must not reuse this device's sequence
                # numbers.
                device_file.register_device(self.locations.device, key)

    def _is_read_only(self) -> bool:
        return bool(
            self._lockless_version or (self._connection and self._connection.readonly("main"))
        )

    @contextmanager
    def _record_damage(self) -> Iterator[None]:
        try:
            yield
        except (apsw.CorruptError, apsw.NotADBError):
            self.damage.write()
            raise

    @contextmanager
    def _transaction(self, begin: str, *, durable: bool = True) -> Iterator[apsw.Connection]:
        with self._record_damage(), ExitStack() as stack:
            yield self._with_current_key(lambda: stack.enter_context(self._begin(begin, durable)))

    def _with_current_key(self, action: Callable[[], T]) -> T:
        """Run `action`, reconnecting and retrying on corruption errors.

        A key rotation looks like corruption to a connection that has the old key.
        """
        for _ in range(_BEGIN_ATTEMPTS - 1):
            try:
                return action()
            except (apsw.CorruptError, apsw.NotADBError):
                self.close()
        return action()

    @contextmanager
    def _begin(self, begin: str, durable: bool) -> Iterator[apsw.Connection]:
        """Begin a transaction, migrating first if needed. A missing library reads as empty."""
        connection = self._connect()
        if connection is None:
            with closing(schema.open_empty()) as empty:
                yield empty
            return
        if self._last_read:
            with atomic(connection, begin):
                # The data version is up to date only once the transaction has read something.
                connection.execute("PRAGMA schema_version").fetchall()
                if connection.data_version() == self._last_read[0]:
                    yield connection
                    return
            self._last_read = None
        if self._lockless_version and not schema.is_current(connection):
            connection.close()
            self._connection = connection = self._migrate_in_memory()
        if not schema.is_current(connection):
            self.require_undamaged()
            with atomic(connection, "BEGIN IMMEDIATE"):
                if not schema.is_current(connection):
                    self._snapshot_before_migration()
                schema.migrate(connection)
        # Damage to this one table must not fail a read of the others. So it is read outside the
        # transaction, in which every read after that of a damaged page would fail too.
        with suppress(apsw.CorruptError, apsw.NotADBError):
            outdated = IndexState(connection).outdated()
            self.has_outdated_index = bool(outdated) and not self._is_read_only()
        with (
            nullcontext() if durable else cipher.without_sync(connection),
            atomic(connection, begin),
        ):
            # A newer release may have migrated the file while we waited for the lock.
            schema.is_current(connection)
            self._cache.set_schema_version(connection.execute("PRAGMA schema_version").get)
            yield connection

    def _migrate_in_memory(self) -> apsw.Connection:
        """Return a migrated in-memory copy of a library that cannot be written."""
        with closing(self._open_with_stored_key()[0]) as connection:
            image = bytearray(connection.serialize("main"))
        image[18:20] = b"\1\1"  # A database in memory cannot have a write-ahead log.
        copy = apsw.Connection(":memory:")
        copy.deserialize("main", image)
        with copy:
            schema.migrate(copy)
        copy.pragma("query_only", True)
        return copy

    def _snapshot_before_migration(self) -> None:
        from afterword.store.snapshots import Snapshots  # Migrations are rare.

        connection, key = self._open_with_stored_key()
        connection.close()
        Snapshots(self.locations).take_before_migration(key)

    def _device_id_under_lock(self) -> str:
        """Return the device id, read again now that the write lock is taken.

        A restore that had the lock before us has renewed the id, or even replaced the file.
        """
        device = device_file.read_device(self.locations.device)
        library = files.stat_owned_file(self.locations.library)
        if not (device and library) or library.st_ino != self._inode:
            raise LibraryBusy("The library was replaced just now. Nothing was written. Try again.")
        if self.damage.exists():
            raise self.damage.error()
        return device.id

    def _connect(self) -> apsw.Connection | None:
        """Return a connection to the current files, or None if there never was a library."""
        locations = self.locations
        # Checked in reverse order of creation, so that a concurrent first write never looks like a
        # missing file.
        was_created = files.stat_owned_file(locations.device) is not None
        library = files.stat_owned_file(locations.library)
        key_file = files.stat_owned_file(locations.key)
        if library is None and not was_created:
            self.close()
            return None
        if library is None or library.st_size == 0:
            # SQLite would take an empty file for a new library under any key.
            self.close()
            to_delete = (
                f"{locations.library} and {locations.device}" if library else locations.device
            )
            raise LibraryMissing(
                f"The library {locations.library} is {'empty' if library else 'missing'}. "
                f"{RESTORE_REMEDY} To start a new one instead, delete {to_delete}."
            )
        if library.st_size % cipher.PAGE_BYTES and _ends_mid_page(locations.library):
            # SQLite would round the size up, and accept writes until it came to read that page.
            self.close()
            raise LibraryDamaged(f"{locations.library} is cut short. {SALVAGE_REMEDY}")
        current_files = (library.st_ino, key_file and (key_file.st_ino, key_file.st_mtime_ns))
        is_stale = self._lockless_version and self._lockless_version != cipher.file_version(
            locations.library
        )
        if self._connection is None or current_files != self._cache.source or is_stale:
            self.close()
            version = cipher.file_version(locations.library)
            with self._record_damage():
                self._connection, _ = self._open_with_stored_key()
            self._lockless_version = None if cipher.takes_locks(self._connection) else version
            self._cache, self._inode = QueryCache(current_files), library.st_ino
        return self._connection

    def _open_with_stored_key(self) -> tuple[apsw.Connection, RecoveryKey]:
        locations = self.locations
        tried: list[RecoveryKey] = []
        # Read the key file again after a failure, since a whole rotation may have happened in
        # between.
        while untried := [key for key in recovery.read_keys(locations.key) if key not in tried]:
            tried.append(untried[0])
            with suppress(apsw.NotADBError):
                return self._open(locations.library, untried[0]), untried[0]
        if not tried:
            raise LibraryLocked(f"The library's key {locations.key} is missing. {IMPORT_REMEDY}")
        device = device_file.read_device(locations.device)
        if device and device.key_fingerprint in (key.fingerprint for key in tried):
            raise LibraryDamaged(
                f"{locations.library} is damaged, or is another library than the key's. "
                f"{SALVAGE_REMEDY} For another library, run `afterword key import` with its "
                "recovery code; for a copy, `afterword backup --restore FILE`."
            )
        raise LibraryLocked(
            f"The key {locations.key} does not open {locations.library}. {IMPORT_REMEDY}"
        )

    def _open(self, path: Path, key: RecoveryKey) -> apsw.Connection:
        try:
            connection = cipher.connect(path, key, self._wait_seconds)
        except cipher.UNWRITABLE_ERRORS:
            if path != self.locations.library:
                raise
            connection = cipher.connect_without_locks(path, key)
        if self._scans:
            connection.pragma("cache_size", -_SCANNING_CACHE_KIB)
        return connection

    def _ensure_files(self) -> device_file.DeviceIdentity:
        """Create whichever of key, library and device file a first write still lacks."""
        locations = self.locations
        if self._connect() is not None and (device := device_file.read_device(locations.device)):
            return device
        with self._setup_lock():
            is_new = self._connect() is None
            if not recovery.read_keys(locations.key):
                recovery.write_key(locations.key, RecoveryKey.generate())
            key = self.working_key()
            if is_new:
                self._create_library(key)
            return device_file.read_device(locations.device) or device_file.register_device(
                locations.device, key
            )

    def _create_library(self, key: RecoveryKey) -> None:
        library = self.locations.library
        files.make_private_folder(self.locations.data_dir)
        files.make_private_folder(library.parent)
        for suffix in ("-wal", "-shm"):
            # SQLite would replay a deleted library's write-ahead log into the new one.
            library.with_name(library.name + suffix).unlink(missing_ok=True)
        draft = files.create_temp_beside(library)
        try:
            with closing(self._open(draft, key)) as connection:
                schema.create(connection)
                connection.pragma("journal_mode", "wal")
            files.durable_rename(draft, library)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _setup_lock(self) -> Iterator[None]:
        folder = self.locations.key.parent
        files.make_private_folder(self.locations.config_dir)
        files.make_private_folder(folder)
        with files.try_lock(folder / "setup.lock", LOCK_WAIT_SECONDS) as has_lock:
            if not has_lock:
                raise LibraryBusy("Another process is busy with the library's key. Try again.")
            yield

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Translate SQLite and OS errors into LibraryError and its subclasses."""
        library = self.locations.library
        try:
            yield
        except apsw.BusyError as error:
            raise LibraryBusy(
                f"Another process kept {library} locked for {self._wait_seconds:g} s. Try again."
            ) from error
        except (apsw.CorruptError, apsw.NotADBError) as error:
            self.close()
            raise LibraryDamaged(f"{library} is damaged. {SALVAGE_REMEDY}") from error
        except apsw.FullError as error:
            raise LibraryError(
                f"The disk that holds {library} is full. Free some space."
            ) from error
        except (apsw.CantOpenError, apsw.ReadOnlyError, apsw.IOError, OSError) as error:
            self.close()
            raise LibraryError(
                f"{library} or its key cannot be used ({error}). Check the folders' permissions "
                "and free space. From an agent's sandbox, use the memory tools instead."
            ) from error


def _ends_mid_page(library: Path) -> bool:
    """Whether the file is truncated in the middle of a page.

    False while the write-ahead log may contain the rest, as after a checkpoint on a full disk.
    """
    return not cipher.wal_size(library) and library.stat().st_size % cipher.PAGE_BYTES != 0
