"""Runs a salvage: builds a new library, replaces the damaged file, and keeps a copy of it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import apsw

from afterword import files
from afterword.errors import RESTORE_REMEDY, LibraryDamaged
from afterword.locations import Locations
from afterword.store import cipher, schema, snapshots
from afterword.store.cache import QueryCache
from afterword.store.database import Database
from afterword.store.keys import device_file, recovery
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.purge import collect_for_restore, purged_ids
from afterword.store.salvage.btree import BTreeFile
from afterword.store.salvage.consistency import repair
from afterword.store.salvage.copy_rows import MissingRows, RowCopier
from afterword.store.salvage.page_owners import PageOwners, create_tables, roots_of
from afterword.store.salvage.page_reader import PageCipher, PageFile, WriteAheadLog
from afterword.store.salvage.report import SalvageReport
from afterword.store.snapshots import DAMAGED, REPLACED, SIDE_FILES, Snapshots
from afterword.store.tables import Tables

_SAMPLED_PAGES = 1000
_STAGE = "Salvaging"


def salvage(database: Database, progress: Callable[[str, int, int], None] | None) -> SalvageReport:
    """Salvage the library. Raises LibraryError, in which case the library is unchanged."""
    locations = database.locations
    database.close()
    with database.lock_key_file():
        key = _find_key(locations)
        kept = Snapshots(locations).new_path(DAMAGED)
        with (
            snapshots.draft_beside(kept) as original,
            snapshots.draft_beside(kept) as draft,
            ExitStack() as lock,
        ):
            # No write is acknowledged and then lost: a writer that waits for the lock checks the
            # file once it has it, and the damage marker stops those that need no lock.
            _take_write_lock(locations.library, key, lock)
            database.damage.write()
            _copy_pages(locations.library, key, original)
            with closing(BTreeFile(original, key)) as file:
                report = _Job(locations, key, file, draft, progress).run(kept)
            files.durable_rename(original, kept)
            if os.name != "posix":
                lock.close()  # Windows cannot replace a file that is open.
            for suffix in SIDE_FILES:
                Path(f"{locations.library}{suffix}").unlink(missing_ok=True)
            files.durable_rename(draft, locations.library)
        database.damage.remove()
    return report


class _Job:
    def __init__(
        self,
        locations: Locations,
        key: RecoveryKey,
        file: BTreeFile,
        draft: Path,
        progress: Callable[[str, int, int], None] | None,
    ) -> None:
        self._locations = locations
        self._key = key
        self._file = file
        self._draft = draft
        self._progress = progress or (lambda *_: None)

    def run(self, kept: Path) -> SalvageReport:
        with closing(cipher.connect(self._draft, self._key)) as draft:
            draft.pragma("foreign_keys", False)
            with draft:
                gaps, snapshot = self._copy(draft)
                schema.migrate(draft)
                # The old device id has used sequence numbers that may be among the lost.
                device = device_file.register_device(self._locations.device, self._key)
                tables = Tables(draft, device.id, QueryCache())
                lost = repair(tables, gaps)
                purged_ids.purge_again(tables, self._locations.library)
                counts = collect_for_restore.count_unpurged(tables)
            # Text that came from a snapshot and was purged again leaves bytes in free pages.
            draft.execute("VACUUM")
            snapshots.verify(draft, self._draft)
            draft.pragma("journal_mode", "wal")
        has_filled = any(gap.from_snapshot for gap in gaps.values())
        used = snapshot if has_filled else None
        return SalvageReport(str(kept), len(self._file.damaged), *counts, used, (*lost,))

    def _copy(self, draft: apsw.Connection) -> tuple[dict[str, MissingRows], str | None]:
        with ExitStack() as stack:
            copies = dict(self._open_snapshots(stack))
            owners = PageOwners(self._file, map(roots_of, copies.values()))
            create_tables(draft, owners.version)
            draft.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            copier = RowCopier(owners, draft)
            for done, table in enumerate(tables := copier.tables(), 1):
                copier.copy(table)
                self._progress(_STAGE, done, len(tables))
            usable = (
                path for path, x in copies.items() if self._is_usable_snapshot(Path(path), x, draft)
            )
            snapshot = next(usable, None) if copier.gaps else None
            copier.fill(copies.get(snapshot or ""))
            draft.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
        return copier.gaps, snapshot

    def _open_snapshots(self, stack: ExitStack) -> Iterator[tuple[str, apsw.Connection]]:
        """Yield the path and connection of each snapshot that the key opens, newest first."""
        for copy in Snapshots(self._locations).all():
            if copy.kind not in (DAMAGED, REPLACED) and snapshots.can_open(
                Path(copy.path), self._key
            ):
                connection = cipher.connect(Path(copy.path), self._key, writes=False)
                yield copy.path, stack.enter_context(closing(connection))

    def _is_usable_snapshot(
        self, path: Path, copy: apsw.Connection, draft: apsw.Connection
    ) -> bool:
        """Whether the snapshot is intact and of this library. A new library can reuse a key."""
        try:
            snapshots.verify(copy, path)
        except LibraryDamaged:
            return False
        identifying_rows = """SELECT secret FROM keys WHERE purpose = 'identity' AND version > 0
                   UNION ALL SELECT * FROM (SELECT id FROM log ORDER BY n LIMIT 1000)"""
        draft_rows = {*draft.execute(identifying_rows)}
        return not draft_rows or not draft_rows.isdisjoint(copy.execute(identifying_rows))


def _find_key(locations: Locations) -> RecoveryKey:
    """Return the stored key that authenticates the most pages. Page 1 alone may be damaged."""
    with closing(PageFile(locations.library)) as file:
        step = file.count // _SAMPLED_PAGES + 1
        pages = {number: file.read(number) for number in range(1, file.count + 1, step)}

    def count_authentic(key: RecoveryKey) -> int:
        checker = PageCipher(key)
        latest = pages | WriteAheadLog(locations.library, checker).pages
        return sum(checker.is_authentic(*each) for each in latest.items())

    key = max(recovery.read_keys(locations.key), key=count_authentic, default=None)
    if key is None or not count_authentic(key):
        raise LibraryDamaged(
            f"The key opens no page of {locations.library}, so nothing can be salvaged. If it is "
            f"another library, run `afterword key import` with its code. {RESTORE_REMEDY}"
        )
    return key


def _take_write_lock(library: Path, key: RecoveryKey, stack: ExitStack) -> None:
    """Take the write lock, if the library still opens."""
    with suppress(apsw.CorruptError, apsw.NotADBError, apsw.IOError):
        connection = stack.enter_context(closing(cipher.connect(library, key)))
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        # So that a crash after the write-ahead log is deleted leaves the file complete.
        with suppress(apsw.BusyError):
            connection.wal_checkpoint()
        connection.execute("BEGIN IMMEDIATE")


def _copy_pages(library: Path, key: RecoveryKey, target: Path) -> None:
    """Copy the raw pages, with those committed to the write-ahead log applied."""
    wal = WriteAheadLog(library, PageCipher(key))
    with closing(PageFile(library)) as file, target.open("wb") as copy:
        for number in range(1, (wal.count or file.count) + 1):
            copy.write(wal.pages.get(number) or file.read(number))
