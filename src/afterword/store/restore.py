"""Restores the library from a snapshot, and keeps a copy of the replaced library."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import apsw

from afterword import files
from afterword.errors import LibraryDamaged, LibraryError, LibraryLocked
from afterword.locations import Locations
from afterword.store import cipher, schema, snapshots
from afterword.store.cache import QueryCache
from afterword.store.database import Database
from afterword.store.ids import IdentityHasher
from afterword.store.keys import device_file, recovery
from afterword.store.keys.device_file import DeviceIdentity
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.projects.table import ProjectOutline
from afterword.store.purge import collect_for_restore, purged_ids
from afterword.store.purge.collect_for_restore import ErasedCounts, Purges
from afterword.store.purge.vacuum import rebuild_and_vacuum
from afterword.store.snapshots import REPLACED, SIDE_FILES, Snapshots
from afterword.store.tables import Tables

Repurge = Callable[[Tables, Purges], ErasedCounts]

_MALFORMED_BODY_ERRORS = (ValueError, KeyError, TypeError)
"""The errors raised on reading a body that was changed outside Afterword."""


@dataclass(frozen=True)
class RestoreResult:
    """The result of a restore."""

    kept: str | None
    """The path of the copy of the replaced library."""
    kept_key: str | None
    """The path of the replaced key file, if this machine's key has changed."""
    code_changed: bool
    """Whether this machine's recovery code is now the backup's, which it was not before."""
    purged: ErasedCounts | None
    """The snapshot's records that had been purged since. None if the library was unreadable."""


def usable_keys(locations: Locations) -> list[RecoveryKey]:
    """Return the stored keys, or none if the key file is locked, damaged or missing."""
    try:
        return recovery.read_keys(locations.key)
    except LibraryLocked:
        return []


def restore(
    database: Database, snapshot: Path, key: RecoveryKey, repurge: Repurge
) -> RestoreResult:
    """Replace the library with `snapshot`, which `key` opens, and reapply later purges.

    Raises LibraryError. If the snapshot is invalid, nothing has been changed.
    """
    locations = database.locations
    database.close()
    with database.lock_key_file():
        with closing(cipher.connect(snapshot, key, writes=False)) as source:
            snapshots.verify(source, snapshot)
            schema.is_current(source)
        files.make_private_folder(locations.data_dir)
        files.make_private_folder(locations.library.parent)
        existed = files.stat_owned_file(locations.library) is not None
        kept = Snapshots(locations).new_path(REPLACED)
        candidates = [*usable_keys(locations), key]
        current_key = next(
            (x for x in candidates if snapshots.can_open(locations.library, x)), None
        )
        job = _Replacement(locations, snapshot, key, kept, repurge)
        if current_key and (final_key := job.overwrite(current_key)):
            if final_key != current_key:
                return RestoreResult(
                    str(kept), _adopt_key(database, current_key, final_key), True, job.purged
                )
            key = final_key
        else:
            job.replace_file(current_key)
        is_new = not _is_key_stored(locations, key)
        kept_key = recovery.replace_key(locations.key, key) if is_new else None
        device_file.update_device_key(locations.device, key)
        return RestoreResult(str(kept) if existed else None, kept_key, is_new, job.purged)


@dataclass
class _Replacement:
    """One restore. Purges and settings are applied to a draft first, so no crash can lose them."""

    locations: Locations
    snapshot: Path
    key: RecoveryKey
    kept: Path
    repurge: Repurge
    purged: ErasedCounts | None = None

    def overwrite(self, current_key: RecoveryKey) -> RecoveryKey | None:
        """Overwrite the library in one transaction, through the backup API.

        Returns the key that the library should have, or None if it is damaged. Restoring an earlier
        state of the same library does not bring back a recovery code that was rotated away.
        """
        library = self.locations.library
        try:
            with (
                self._draft() as draft,
                closing(cipher.connect(draft, self.key)) as source,
                closing(cipher.connect(library, current_key)) as live,
                self._copy_ahead(current_key) as keep_copy,
            ):
                is_same = IdentityHasher(live).digest("library") == IdentityHasher(source).digest(
                    "library"
                )
                with live.backup("main", source, "main") as backup:
                    # This copies nothing but takes the write lock, so no write or purge is missed.
                    backup.step(0)
                    keep_copy()
                    # The old device id has used sequence numbers that the snapshot lacks.
                    device = device_file.register_device(self.locations.device, current_key)
                    if is_same:
                        _carry_settings(source, self.kept, current_key)
                    self._carry_purges(source, device, _read_purges(self.kept, current_key))
                    backup.step()
                with suppress(apsw.BusyError):
                    live.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except (LibraryDamaged, apsw.CorruptError, apsw.NotADBError):
            return None
        return current_key if is_same else self.key

    def replace_file(self, current_key: RecoveryKey | None) -> None:
        """Replace the file itself, for a library that the backup API cannot write to.

        Other writers check for a replaced file once they have the write lock.
        """
        library = self.locations.library
        with self._draft() as draft, ExitStack() as stack:
            if current_key and os.name == "posix":  # Windows itself refuses to move an open file.
                # A damaged library can still accept writes, and one in progress must end first.
                with suppress(apsw.CorruptError, apsw.NotADBError):
                    live = stack.enter_context(closing(cipher.connect(library, current_key)))
                    live.execute("BEGIN IMMEDIATE")
            device = device_file.register_device(self.locations.device, self.key)
            with closing(cipher.connect(draft, self.key)) as source:
                # The pages that record purges may still be intact.
                self._carry_purges(
                    source, device, _read_purges(library, current_key) if current_key else None
                )
                source.pragma("journal_mode", "wal")
            for suffix in ("", *SIDE_FILES):
                with suppress(FileNotFoundError):
                    Path(f"{library}{suffix}").rename(f"{self.kept}{suffix}")
            files.durable_rename(draft, library)

    @contextmanager
    def _copy_ahead(self, key: RecoveryKey) -> Iterator[Callable[[], None]]:
        """Copy the library without the write lock. Call the result under the lock to keep the copy.

        It copies again only if something was written in between.
        """
        library = self.locations.library
        with (
            closing(cipher.connect(library, key)) as watcher,
            snapshots.draft_beside(self.kept) as copy,
        ):
            version = watcher.pragma("data_version")
            snapshots.write_copy(library, key, copy, key)

            def keep() -> None:
                if watcher.pragma("data_version") == version:
                    files.durable_rename(copy, self.kept)
                else:
                    snapshots.write_copy(library, key, self.kept, key)

            yield keep

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """Yield a copy of the snapshot, in the folder where drafts left by a crash are deleted."""
        with snapshots.draft_beside(self.kept) as draft:
            snapshots.write_copy(self.snapshot, self.key, draft, self.key)
            yield draft

    def _carry_purges(
        self, draft: apsw.Connection, device: DeviceIdentity, purges: Purges | None
    ) -> None:
        with draft:
            schema.migrate(draft)
            tables, changes = Tables(draft, device.id, QueryCache()), draft.total_changes()
            if purges is None:
                has_erased = purged_ids.purge_again(tables, self.locations.library)
            else:
                self.purged = self.repurge(tables, purges)
                has_erased = draft.total_changes() != changes
                _recreate_projects_with_settings(tables, purges.projects)
        if has_erased:
            rebuild_and_vacuum(draft)


def _read_purges(library: Path, key: RecoveryKey) -> Purges | None:
    """Read a library's purges. None if they are unreadable, which must not block a restore."""
    try:
        with closing(cipher.connect(library, key, writes=False)) as connection:
            if schema.is_current(connection):
                return collect_for_restore.read(Tables(connection, "", QueryCache()))
        # The restore is the first command since an upgrade.
        with snapshots.draft_beside(library) as draft:
            snapshots.write_copy(library, key, draft, key)
            with closing(cipher.connect(draft, key)) as connection:
                with connection:
                    schema.migrate(connection)
                return collect_for_restore.read(Tables(connection, "", QueryCache()))
    except (LibraryError, apsw.Error, *_MALFORMED_BODY_ERRORS):
        return None


def _carry_settings(draft: apsw.Connection, kept: Path, key: RecoveryKey) -> None:
    """Copy the setting changes made since the snapshot into the draft.

    Otherwise a harvest would import messages from times when capture was off.
    """
    with closing(cipher.connect(kept, key, writes=False)) as replaced:
        since = draft.execute("SELECT coalesce(max(time), 0) FROM switches").get
        later = replaced.execute(
            "SELECT project, name, value, time FROM switches WHERE time > ? ORDER BY n", (since,)
        ).fetchall()
    with draft:
        draft.executemany(
            "INSERT INTO switches (project, name, value, time) VALUES (?, ?, ?, ?)", later
        )


def _recreate_projects_with_settings(
    tables: Tables, projects: Mapping[str, ProjectOutline]
) -> None:
    """Recreate the projects that are newer than the backup and have settings of their own.

    Otherwise their folders would get new projects, with capture on.
    """
    for project, outline in projects.items():
        if tables.projects.name(project) is None and tables.project_settings.changes(project):
            tables.projects.recreate(project, outline)


def _adopt_key(database: Database, old: RecoveryKey, new: RecoveryKey) -> str | None:
    """Switch to the key of a restored other library, which its devices and backups share.

    Returns the path where the old key is kept.
    """
    locations = database.locations
    # Store both keys first, so that the library opens wherever this is interrupted.
    kept_key = recovery.replace_key(locations.key, old, new)
    database.rekey(new)
    device_file.update_device_key(locations.device, new)
    recovery.write_key(locations.key, new)
    return kept_key


def _is_key_stored(locations: Locations, key: RecoveryKey) -> bool:
    """Whether the key file already has `key`. If so it is left alone, with any passphrase."""
    with suppress(LibraryLocked):
        if wrapped := recovery.read_wrapped(locations.key):
            return key.fingerprint in wrapped.fingerprints
    return key in usable_keys(locations)
