"""Sets the damaged file aside, and puts what was salvaged from it in its place."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import apsw

from afterword import files
from afterword.errors import RESTORE_REMEDY, LibraryDamaged
from afterword.locations import Locations
from afterword.store import cipher, schema, snapshots
from afterword.store.cache import Memo
from afterword.store.database import Database
from afterword.store.keys import recovery
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.purge import purged_ids, tombstones
from afterword.store.salvage.btree import BTreeFile
from afterword.store.salvage.consistency import mend
from afterword.store.salvage.copy_rows import Copier, Gap
from afterword.store.salvage.page_owners import Layout, create_tables, roots_of
from afterword.store.salvage.page_reader import PageCipher, PageFile, WriteAheadLog
from afterword.store.salvage.report import Salvaged
from afterword.store.snapshots import DAMAGED, REPLACED, SIDE_FILES, Snapshots
from afterword.store.tables import Tables

_SAMPLED_PAGES = 1000
_STAGE = "Salvaging"


def salvage(database: Database, progress: Callable[[str, int, int], None] | None) -> Salvaged:
    """Raises LibraryError, and then the library is as it was."""
    places = database.locations
    database.close()
    with database.changing_keys():
        key = _key_of(places)
        kept = Snapshots(places).new_path(DAMAGED)
        with (
            snapshots.draft_beside(kept) as original,
            snapshots.draft_beside(kept) as draft,
            ExitStack() as lock,
        ):
            # No write is acknowledged and then left behind: one that waits for the lock
            # checks the file once it has it, and the note stops those that need none.
            _take_write_lock(places.library, key, lock)
            database.damage.write()
            _copy_pages(places.library, key, original)
            with closing(BTreeFile(original, key)) as file:
                report = _Job(places, key, file, draft, progress).run(kept)
            files.publish(original, kept)
            if os.name != "posix":
                lock.close()  # Windows cannot replace a file that is open.
            for suffix in SIDE_FILES:
                Path(f"{places.library}{suffix}").unlink(missing_ok=True)
            files.publish(draft, places.library)
        database.damage.remove()
    return report


class _Job:
    def __init__(
        self,
        places: Locations,
        key: RecoveryKey,
        file: BTreeFile,
        draft: Path,
        progress: Callable[[str, int, int], None] | None,
    ) -> None:
        self._places = places
        self._key = key
        self._file = file
        self._draft = draft
        self._progress = progress or (lambda *_: None)

    def run(self, kept: Path) -> Salvaged:
        with closing(cipher.connect(self._draft, self._key)) as draft:
            draft.pragma("foreign_keys", False)
            with draft:
                gaps, snapshot = self._copy(draft)
                schema.migrate(draft)
                # The old id has used numbers that may be among the lost.
                device = recovery.register_device(self._places.device, self._key)
                tables = Tables(draft, device.id, Memo())
                lost = mend(tables, gaps)
                purged_ids.purge_again(tables, self._places.library)
                counts = tombstones.count_unpurged(tables)
            # Text that a snapshot gave and a purge took again leaves scraps.
            draft.execute("VACUUM")
            snapshots.verify(draft, self._draft)
            draft.pragma("journal_mode", "wal")
        has_filled = any(gap.from_snapshot for gap in gaps.values())
        used = snapshot if has_filled else None
        return Salvaged(str(kept), len(self._file.damaged), *counts, used, (*lost,))

    def _copy(self, draft: apsw.Connection) -> tuple[dict[str, Gap], str | None]:
        with ExitStack() as stack:
            copies = dict(self._copies(stack))
            layout = Layout(self._file, map(roots_of, copies.values()))
            create_tables(draft, layout.version)
            draft.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            copier = Copier(layout, draft)
            for done, table in enumerate(tables := copier.tables(), 1):
                copier.copy(table)
                self._progress(_STAGE, done, len(tables))
            fitting = (path for path, x in copies.items() if self._fits(Path(path), x, draft))
            snapshot = next(fitting, None) if copier.gaps else None
            copier.fill(copies.get(snapshot or ""))
            draft.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
        return copier.gaps, snapshot

    def _copies(self, stack: ExitStack) -> Iterator[tuple[str, apsw.Connection]]:
        """Newest first."""
        for copy in Snapshots(self._places).all():
            if copy.kind not in (DAMAGED, REPLACED) and snapshots.opens(Path(copy.path), self._key):
                connection = cipher.connect(Path(copy.path), self._key, writes=False)
                yield copy.path, stack.enter_context(closing(connection))

    def _fits(self, path: Path, copy: apsw.Connection, draft: apsw.Connection) -> bool:
        """Whether it is sound, and of this library: a new one can have an old one's key."""
        try:
            snapshots.verify(copy, path)
        except LibraryDamaged:
            return False
        signs = """SELECT secret FROM keys WHERE purpose = 'identity' AND version > 0
                   UNION ALL SELECT * FROM (SELECT id FROM log ORDER BY n LIMIT 1000)"""
        ours = {*draft.execute(signs)}
        return not ours or not ours.isdisjoint(copy.execute(signs))


def _key_of(places: Locations) -> RecoveryKey:
    """The stored key under which the most pages are authentic. The first may be among the lost."""
    with closing(PageFile(places.library)) as file:
        step = file.count // _SAMPLED_PAGES + 1
        pages = {number: file.read(number) for number in range(1, file.count + 1, step)}

    def authentic(key: RecoveryKey) -> int:
        checker = PageCipher(key)
        latest = pages | WriteAheadLog(places.library, checker).pages
        return sum(checker.is_authentic(*each) for each in latest.items())

    key = max(recovery.read_keys(places.key), key=authentic, default=None)
    if key is None or not authentic(key):
        raise LibraryDamaged(
            f"The key opens no page of {places.library}, so nothing can be salvaged. If it is "
            f"another library, run `afterword key import` with its code. {RESTORE_REMEDY}"
        )
    return key


def _take_write_lock(library: Path, key: RecoveryKey, stack: ExitStack) -> None:
    """As far as the library still opens."""
    with suppress(apsw.CorruptError, apsw.NotADBError, apsw.IOError):
        connection = stack.enter_context(closing(cipher.connect(library, key)))
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        # So that a crash, once the write-ahead log is deleted, leaves the file whole.
        with suppress(apsw.BusyError):
            connection.wal_checkpoint()
        connection.execute("BEGIN IMMEDIATE")


def _copy_pages(library: Path, key: RecoveryKey, target: Path) -> None:
    """As they are, but with those of the write-ahead log in their places."""
    log = WriteAheadLog(library, PageCipher(key))
    with closing(PageFile(library)) as file, target.open("wb") as copy:
        for number in range(1, (log.count or file.count) + 1):
            copy.write(log.pages.get(number) or file.read(number))
