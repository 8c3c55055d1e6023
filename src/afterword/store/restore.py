"""Puts a snapshot in the library's place, and keeps what was there."""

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
from afterword.store.cache import Memo
from afterword.store.database import Database, write_anew
from afterword.store.ids import Identity
from afterword.store.keys import recovery
from afterword.store.keys.recovery import Device, RecoveryKey
from afterword.store.projects.table import Outline
from afterword.store.purge import purged_ids, tombstones
from afterword.store.purge.tombstones import Erased, Purges
from afterword.store.snapshots import REPLACED, SIDE_FILES, Snapshots
from afterword.store.tables import Tables

Repurge = Callable[[Tables, Purges], Erased]

_ALTERED = (ValueError, KeyError, TypeError)
"""What a body raises that was changed outside Afterword."""


@dataclass(frozen=True)
class Restored:
    kept: str | None
    """The library that was replaced."""
    kept_key: str | None
    """Its key file, if this machine's key is now another."""
    code_changed: bool
    """Whether this machine's recovery code is now the backup's, which it was not before."""
    purged: Erased | None
    """What the snapshot held that was purged since. None if no library could be read for that."""


def usable_keys(locations: Locations) -> list[RecoveryKey]:
    """Empty while the key file is locked, damaged or gone."""
    try:
        return recovery.read_keys(locations.key)
    except LibraryLocked:
        return []


def restore(database: Database, snapshot: Path, key: RecoveryKey, repurge: Repurge) -> Restored:
    """`key` opens `snapshot`. Raises LibraryError; for a faulty snapshot, with nothing changed."""
    places = database.locations
    database.close()
    with database.changing_keys():
        with closing(cipher.connect(snapshot, key, writes=False)) as source:
            snapshots.verify(source, snapshot)
            schema.is_current(source)
        files.make_private_folder(places.data_dir)
        files.make_private_folder(places.library.parent)
        was_there = files.own_file(places.library) is not None
        kept = Snapshots(places).new_path(REPLACED)
        candidates = [*usable_keys(places), key]
        ours = next((x for x in candidates if snapshots.opens(places.library, x)), None)
        job = _Replacement(places, snapshot, key, kept, repurge)
        if ours and (final := job.overwrite(ours)):
            if final != ours:
                return Restored(str(kept), _adopt(database, ours, final), True, job.purged)
            key = final
        else:
            job.replace_file(ours)
        is_new = not _is_stored(places, key)
        kept_key = recovery.replace_key(places.key, key) if is_new else None
        recovery.note_key(places.device, key)
        return Restored(str(kept) if was_there else None, kept_key, is_new, job.purged)


@dataclass
class _Replacement:
    """What carries over goes into a draft, so that no crash leaves a library without it."""

    places: Locations
    snapshot: Path
    key: RecoveryKey
    kept: Path
    repurge: Repurge
    purged: Erased | None = None

    def overwrite(self, ours: RecoveryKey) -> RecoveryKey | None:
        """In one transaction. Returns the key that the library should have, or None if damaged.

        An earlier state of the same library does not bring back a code that was rotated away.
        """
        library = self.places.library
        try:
            with (
                self._draft() as draft,
                closing(cipher.connect(draft, self.key)) as source,
                closing(cipher.connect(library, ours)) as live,
            ):
                is_same = Identity(live).digest("library") == Identity(source).digest("library")
                with live.backup("main", source, "main") as backup:
                    # This copies nothing but takes the write lock, so no write or purge is missed.
                    backup.step(0)
                    snapshots.write_copy(library, ours, self.kept, ours)
                    # The old id has used numbers that the snapshot does not know of.
                    device = recovery.register_device(self.places.device, ours)
                    if is_same:
                        _carry_switches(source, self.kept, ours)
                    self._carry_purges(source, device, _purges_of(self.kept, ours))
                    backup.step()
                with suppress(apsw.BusyError):
                    live.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except (LibraryDamaged, apsw.CorruptError, apsw.NotADBError):
            return None
        return ours if is_same else self.key

    def replace_file(self, ours: RecoveryKey | None) -> None:
        """For a library that the backup API cannot write to. A writer checks for it once locked."""
        library = self.places.library
        with self._draft() as draft, ExitStack() as stack:
            if ours and os.name == "posix":  # Windows itself refuses to move an open file.
                # A damaged library can still take writes, and one under way must end first.
                with suppress(apsw.CorruptError, apsw.NotADBError):
                    live = stack.enter_context(closing(cipher.connect(library, ours)))
                    live.execute("BEGIN IMMEDIATE")
            device = recovery.register_device(self.places.device, self.key)
            with closing(cipher.connect(draft, self.key)) as source:
                # The damage may lie in pages that say nothing of purges.
                self._carry_purges(source, device, _purges_of(library, ours) if ours else None)
                source.pragma("journal_mode", "wal")
            for suffix in ("", *SIDE_FILES):
                with suppress(FileNotFoundError):
                    Path(f"{library}{suffix}").rename(f"{self.kept}{suffix}")
            files.publish(draft, library)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """Among the snapshots, where one that a crash has left is cleared away."""
        with snapshots.draft_beside(self.kept) as draft:
            snapshots.write_copy(self.snapshot, self.key, draft, self.key)
            yield draft

    def _carry_purges(self, draft: apsw.Connection, device: Device, found: Purges | None) -> None:
        with draft:
            schema.migrate(draft)
            tables, changes = Tables(draft, device.id, Memo()), draft.total_changes()
            if found is None:
                has_erased = purged_ids.purge_again(tables, self.places.library)
            else:
                self.purged = self.repurge(tables, found)
                has_erased = draft.total_changes() != changes
                _recreate_switched(tables, found.projects)
        if has_erased:
            write_anew(draft)


def _purges_of(library: Path, key: RecoveryKey) -> Purges | None:
    """None if they cannot be read, which must not stand in the way of a restore."""
    try:
        with closing(cipher.connect(library, key, writes=False)) as connection:
            if schema.is_current(connection):
                return tombstones.read(Tables(connection, "", Memo()))
        # The restore is the first command since an upgrade.
        with snapshots.draft_beside(library) as draft:
            snapshots.write_copy(library, key, draft, key)
            with closing(cipher.connect(draft, key)) as connection:
                with connection:
                    schema.migrate(connection)
                return tombstones.read(Tables(connection, "", Memo()))
    except (LibraryError, apsw.Error, *_ALTERED):
        return None


def _carry_switches(draft: apsw.Connection, kept: Path, key: RecoveryKey) -> None:
    """Or a harvest would take what was said while capture was off from the hosts' logs."""
    with closing(cipher.connect(kept, key, writes=False)) as replaced:
        since = draft.execute("SELECT coalesce(max(time), 0) FROM switches").get
        later = replaced.execute(
            "SELECT project, name, value, time FROM switches WHERE time > ? ORDER BY n", (since,)
        ).fetchall()
    with draft:
        draft.executemany(
            "INSERT INTO switches (project, name, value, time) VALUES (?, ?, ?, ?)", later
        )


def _recreate_switched(tables: Tables, projects: Mapping[str, Outline]) -> None:
    """Or the folder of a project from after the backup would get a new one, with capture on."""
    for project, outline in projects.items():
        if tables.projects.name(project) is None and tables.switches.changes(project):
            tables.projects.recreate(project, outline)


def _adopt(database: Database, old: RecoveryKey, new: RecoveryKey) -> str | None:
    """Another library brings its own code, which its other devices and backups share.

    Returns where the old key is kept.
    """
    places = database.locations
    # Both keys first, so that the library opens wherever this is cut off.
    kept_key = recovery.replace_key(places.key, old, new)
    database.rekey(new)
    recovery.note_key(places.device, new)
    recovery.write_key(places.key, new)
    return kept_key


def _is_stored(places: Locations, key: RecoveryKey) -> bool:
    """Then the key file stays as it is, and with it any passphrase."""
    with suppress(LibraryLocked):
        if wrapped := recovery.read_wrapped(places.key):
            return key.fingerprint in wrapped.fingerprints
    return key in usable_keys(places)
