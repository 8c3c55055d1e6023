"""The API for backups: writing, restoring and listing them."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from afterword.api.access import Facade
from afterword.errors import InvalidInput, LibraryError, LibraryMissing
from afterword.maintenance import verify
from afterword.memory import purge_replay
from afterword.records import now
from afterword.runtime.workspace import Workspace
from afterword.store import cipher, restore, snapshots
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.restore import RestoreResult as RestoreResult
from afterword.store.snapshots import BACKUP, DAMAGED, LibraryCopy, Snapshots

REMOTE = "remote"


@dataclass(frozen=True)
class RemainingCopy:
    """A copy of the library that may still contain purged data."""

    place: str
    kind: str
    certain: bool
    """Whether it is known to contain purged data. False if it could not be inspected."""

    @property
    def is_remote(self) -> bool:
        return self.kind == REMOTE


class Backups(Facade):
    """The backup operations behind `library.backups`.

    Every method can raise LibraryError.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._database = workspace.runtime.database
        self._locations = workspace.runtime.locations
        self._snapshots = Snapshots(self._locations)

    def write(self, file: str | os.PathLike[str]) -> LibraryCopy:
        """Write a verified snapshot. An existing file is replaced only if it is a backup."""
        path, locations = Path(file).expanduser().resolve(), self._locations
        if not self._database.exists():
            raise LibraryMissing("There is no library to back up yet. Run `afterword setup`.")
        if any(path.is_relative_to(x.parent.resolve()) for x in (locations.library, locations.key)):
            raise InvalidInput(f"{path} is among the library's own files. Name another place.")
        if not os.access(path.parent, os.W_OK | os.X_OK) or not path.parent.is_dir():
            raise InvalidInput(f"{path.parent} is no folder that you can write to. Name another.")
        key = self._database.working_key()
        if path.exists() and not (path.is_file() and snapshots.can_open(path, key)):
            raise InvalidInput(
                f"{path} exists, and is no backup under the present key. Name another file, or "
                "delete that one first."
            )
        self._snapshots.copy_library(key, path)
        copy = LibraryCopy(str(path), BACKUP, now(), path.stat().st_size)
        # On a full disk, failing to record the backup in the list must not fail the backup.
        with suppress(LibraryError), self._database.lock_key_file():
            self._snapshots.record_backup(path, copy.time)
        return copy

    def restore(self, file: str | os.PathLike[str], code: Callable[[], str]) -> RestoreResult:
        """Replace the library with a backup.

        The replaced library's purges are replayed, if it can be read. `code` is called for the
        recovery code only if this machine's keys do not open the file.
        """
        path = Path(file).expanduser().resolve()
        if not (os.access(path, os.R_OK) and path.is_file() and path.stat().st_size):
            raise InvalidInput(
                f"{path} is missing, empty or unreadable. `afterword backup --list` shows the "
                "known copies."
            )
        if path == self._locations.library.resolve():
            raise InvalidInput(f"{path} is the library itself. Name a backup.")
        local_keys = restore.usable_keys(self._locations)
        key = next((x for x in local_keys if snapshots.can_open(path, x)), None)
        key = key or RecoveryKey.from_code(code())
        if not snapshots.can_open(path, key):
            raise InvalidInput(
                f"That code does not open {path}, or the file is damaged or no backup. Give the "
                "code that held when it was made. Nothing was changed."
            )
        self._salvage_if_damaged(path, key)
        restored = restore.restore(self._database, path, key, purge_replay.replay)
        if path.parent != self._locations.snapshots.resolve():
            with self._database.lock_key_file():
                written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
                self._snapshots.record_backup(path, written)
        return restored

    def copies(self) -> list[LibraryCopy]:
        """Return the snapshots, and the backups made or restored here, newest first."""
        return self._snapshots.all()

    def remnants(self) -> list[RemainingCopy]:
        """Return the copies that contain, or may contain, records that were purged here."""
        found = []
        if copies := self.copies():
            key = self._database.working_key()
            with self._database.read() as tables:
                for copy in copies:
                    has_purged = snapshots.contains_purged(Path(copy.path), key, tables)
                    # A damaged copy is always listed, since its corrupt pages cannot be checked.
                    if has_purged is not False or copy.kind == DAMAGED:
                        found.append(RemainingCopy(copy.path, copy.kind, certain=bool(has_purged)))
        return found

    def _salvage_if_damaged(self, backup: Path, key: RecoveryKey) -> None:
        """Salvage the library if it is damaged, so that its purges and settings carry over."""
        from afterword.store.salvage.job import salvage

        with suppress(LibraryError):
            if verify.is_damaged(self._database):
                with closing(cipher.connect(backup, key, writes=False)) as source:
                    snapshots.verify(source, backup)
                salvage(self._database, None)
