"""Backups: making one, restoring one, and knowing which copies there are."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from afterword.errors import InvalidInput, LibraryError, LibraryMissing
from afterword.maintenance import repair
from afterword.memory import purge_replay
from afterword.records import now
from afterword.runtime import Runtime, Workspace, require_person
from afterword.store import cipher, restore, snapshots
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.restore import Restored
from afterword.store.snapshots import BACKUP, DAMAGED, Copy, Snapshots

REMOTE = "remote"


@dataclass(frozen=True)
class RemainingCopy:
    """A copy that a purge did not reach."""

    place: str
    kind: str
    certain: bool
    """False if it could not be looked into."""


class Backups:
    """Every method raises Refused for an agent, and can raise LibraryError."""

    def __init__(self, workspace: Workspace) -> None:
        require_person(workspace.caller, "make, list or restore backups")
        self._workspace = workspace
        self._database = workspace.runtime.database
        self._places = workspace.runtime.locations
        self._snapshots = Snapshots(self._places)

    def write(self, file: str | os.PathLike[str]) -> Copy:
        """Write a verified snapshot. An existing file is replaced only if it is a backup."""
        path, places = Path(file).expanduser().resolve(), self._places
        if not self._database.exists():
            raise LibraryMissing("There is no library to back up yet. Run `afterword setup`.")
        if any(path.is_relative_to(x.parent.resolve()) for x in (places.library, places.key)):
            raise InvalidInput(f"{path} is among the library's own files. Name another place.")
        if not os.access(path.parent, os.W_OK | os.X_OK) or not path.parent.is_dir():
            raise InvalidInput(f"{path.parent} is no folder that you can write to. Name another.")
        key = self._database.working_key()
        if path.exists() and not (path.is_file() and snapshots.opens(path, key)):
            raise InvalidInput(
                f"{path} exists, and is no backup under the present key. Name another file, or "
                "delete that one first."
            )
        self._snapshots.copy_library(key, path)
        copy = Copy(str(path), BACKUP, now(), path.stat().st_size)
        # On a full disk a backup matters more than the list.
        with suppress(LibraryError), self._database.changing_keys():
            self._snapshots.note_backup(path, copy.time)
        return copy

    def restore(self, file: str | os.PathLike[str], code: Callable[[], str]) -> Restored:
        """What the replaced library has purged stays purged, if that library can be read.

        `code` is asked for the recovery code only if this machine's key does not open the file.
        """
        path = Path(file).expanduser().resolve()
        if not (os.access(path, os.R_OK) and path.is_file() and path.stat().st_size):
            raise InvalidInput(
                f"{path} is missing, empty or unreadable. `afterword backup --list` shows the "
                "known copies."
            )
        if path == self._places.library.resolve():
            raise InvalidInput(f"{path} is the library itself. Name a backup.")
        ours = restore.usable_keys(self._places)
        key = next((x for x in ours if snapshots.opens(path, x)), None)
        key = key or RecoveryKey.from_code(code())
        if not snapshots.opens(path, key):
            raise InvalidInput(
                f"That code does not open {path}, or the file is damaged or no backup. Give the "
                "code that held when it was made. Nothing was changed."
            )
        self._salvage_first(path, key)
        restored = restore.restore(self._database, path, key, purge_replay.repeat)
        if path.parent != self._places.snapshots.resolve():
            with self._database.changing_keys():
                written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
                self._snapshots.note_backup(path, written)
        return restored

    def copies(self) -> list[Copy]:
        """The snapshots, and the backups that were made or restored here, newest first."""
        return self._snapshots.all()

    def remnants(self) -> list[RemainingCopy]:
        """The copies that hold, or may hold, records that are purged here."""
        found = []
        if copies := self.copies():
            key = self._database.working_key()
            with self._database.read() as tables:
                for copy in copies:
                    holds = snapshots.holds_purged(Path(copy.path), key, tables)
                    # Nothing can vouch for what its damaged pages hold.
                    if holds is not False or copy.kind == DAMAGED:
                        found.append(RemainingCopy(copy.path, copy.kind, certain=bool(holds)))
        return found

    def _salvage_first(self, backup: Path, key: RecoveryKey) -> None:
        """So that a damaged library's purges and settings carry over, like a sound one's."""
        from afterword.store.salvage.job import salvage

        with suppress(LibraryError):
            if repair.is_damaged(self._database):
                with closing(cipher.connect(backup, key, writes=False)) as source:
                    snapshots.verify(source, backup)
                salvage(self._database, None)


def take_daily(runtime: Runtime) -> None:
    """Can raise AfterwordError and OSError. Never creates the library."""
    keep = runtime.layers().resolve().daily_snapshots
    database, copies = runtime.database, Snapshots(runtime.locations)
    if keep and copies.is_daily_due() and database.exists() and runtime.is_in_use():
        database.require_undamaged()
        # Which also leaves `status` only the pages that have changed since.
        database.check_pages(None)
        with database.read() as tables:
            # Every page can be sound while a record is not.
            repair.require_sound_log(tables)
            repair.require_sound_ledger(tables)
        copies.take_daily(database.working_key(), keep)
