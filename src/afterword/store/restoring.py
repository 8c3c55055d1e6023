"""Puts a snapshot in the library's place, and keeps what was there."""

import os
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import apsw

from afterword.errors import LibraryDamaged, LibraryLocked
from afterword.locations import Locations
from afterword.store import cipher, files, keys, schema, snapshots
from afterword.store.database import Database
from afterword.store.identity import Identity
from afterword.store.keys import RecoveryKey
from afterword.store.snapshots import REPLACED, SIDE_FILES, Snapshots


@dataclass(frozen=True)
class Restored:
    kept: str | None
    """The library that was replaced."""
    kept_key: str | None
    """Its key file, if this machine's key is now another."""
    code_changed: bool
    """Whether this machine's recovery code is now the backup's, which it was not before."""


def usable_keys(locations: Locations) -> list[RecoveryKey]:
    """Empty while the key file is locked, damaged or gone."""
    try:
        return keys.read_keys(locations.key)
    except LibraryLocked:
        return []


def restore(database: Database, snapshot: Path, key: RecoveryKey) -> Restored:
    """`key` opens `snapshot`. Raises LibraryError; for a faulty snapshot, with nothing changed."""
    places = database.locations
    database.close()
    with database.changing_keys(), closing(cipher.connect(snapshot, key, writes=False)) as source:
        snapshots.verify(source, snapshot)
        schema.is_current(source)
        files.make_private_folder(places.data_dir)
        files.make_private_folder(places.library.parent)
        was_there = files.own_file(places.library) is not None
        kept = Snapshots(places).new_path(REPLACED)
        candidates = [*usable_keys(places), key]
        ours = next((x for x in candidates if snapshots.opens(places.library, x)), None)
        if ours and (final := _overwrite(places, source, key, ours, kept)):
            if final != ours:
                return _adopt(database, ours, final, kept)
            key = final
        else:
            _replace_file(places, snapshot, key, ours, kept)
        is_new = not _is_stored(places, key)
        kept_key = keys.replace_key(places.key, key) if is_new else None
        keys.note_key(places.device, key)
        return Restored(str(kept) if was_there else None, kept_key, is_new)


def _overwrite(
    places: Locations, source: apsw.Connection, key: RecoveryKey, ours: RecoveryKey, kept: Path
) -> RecoveryKey | None:
    """In one transaction. Returns the key that the library should have, or None if it is damaged.

    An earlier state of the same library does not bring back a code that was rotated away.
    """
    try:
        with closing(cipher.connect(places.library, ours)) as live:
            is_same = Identity(live).digest("library") == Identity(source).digest("library")
            with live.backup("main", source, "main") as backup:
                # The first step takes the write lock, so no write falls between the two copies.
                backup.step(1)
                snapshots.write_copy(places.library, ours, kept, ours)
                # The old id has used numbers that the snapshot does not know of.
                keys.register_device(places.device, ours)
                backup.step()
            if is_same:
                _carry_switches(live, kept, ours)
            with suppress(apsw.BusyError):
                live.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except (LibraryDamaged, apsw.CorruptError, apsw.NotADBError):
        return None
    return ours if is_same else key


def _carry_switches(live: apsw.Connection, kept: Path, key: RecoveryKey) -> None:
    """Or a harvest would take what was said while capture was off from the hosts' logs."""
    with closing(cipher.connect(kept, key, writes=False)) as replaced:
        since = live.execute("SELECT coalesce(max(time), 0) FROM switches").get
        later = replaced.execute(
            "SELECT project, name, value, time FROM switches WHERE time > ? ORDER BY n", (since,)
        ).fetchall()
    with live:
        live.executemany(
            "INSERT INTO switches (project, name, value, time) VALUES (?, ?, ?, ?)", later
        )


def _adopt(database: Database, old: RecoveryKey, new: RecoveryKey, kept: Path) -> Restored:
    """Another library brings its own code, which its other devices and backups share."""
    places = database.locations
    # Both keys first, so that the library opens wherever this is cut off.
    kept_key = keys.replace_key(places.key, old, new)
    database.rekey(new)
    keys.note_key(places.device, new)
    keys.write_key(places.key, new)
    return Restored(str(kept), kept_key, code_changed=True)


def _replace_file(
    places: Locations, snapshot: Path, key: RecoveryKey, ours: RecoveryKey | None, kept: Path
) -> None:
    """For a library that the backup API cannot write to. A writer checks for this once locked."""
    library = places.library
    with ExitStack() as stack:
        draft = files.draft_beside(library)
        stack.callback(draft.unlink, missing_ok=True)
        snapshots.write_copy(snapshot, key, draft, key)
        with closing(cipher.connect(draft, key)) as connection:
            connection.pragma("journal_mode", "wal")
        if ours and os.name == "posix":  # Windows itself refuses to move an open file.
            # A damaged library can still take writes, and one under way must end first.
            with suppress(apsw.CorruptError, apsw.NotADBError):
                live = stack.enter_context(closing(cipher.connect(library, ours)))
                live.execute("BEGIN IMMEDIATE")
        keys.register_device(places.device, key)
        for suffix in ("", *SIDE_FILES):
            with suppress(FileNotFoundError):
                Path(f"{library}{suffix}").rename(f"{kept}{suffix}")
        files.publish(draft, library)


def _is_stored(places: Locations, key: RecoveryKey) -> bool:
    """Then the key file stays as it is, and with it any passphrase."""
    with suppress(LibraryLocked):
        if wrapped := keys.read_wrapped(places.key):
            return key.fingerprint in wrapped.fingerprints
    return key in usable_keys(places)
