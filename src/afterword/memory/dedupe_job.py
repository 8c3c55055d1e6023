"""Background job that deduplicates memories across the whole library."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from afterword.errors import LibraryBusy
from afterword.memory import dedupe
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import SYSTEM_HOST, Author, Caller, Scope
from afterword.settings import Settings, SettingsLayers
from afterword.store.database import Database
from afterword.store.revision_log import ChangeStamp
from afterword.store.visibility import Visibility

# The job only rearranges what the person confirmed, and only they may undo that.
_CALLER = Caller(Author.PERSON, SYSTEM_HOST)
# Short transactions, so that a running host can write in between.
_CAPSULES_PER_WRITE = 50


def deduplicate_library(database: Database, load_layers: Callable[[], SettingsLayers]) -> None:
    """Merge duplicates and propose merges of near duplicates, in each scope where memory is on."""
    if not database.exists():
        return
    layers = load_layers()
    with database.read() as tables:
        scopes = {
            x: layers.resolve(tables.project_settings.of(x)) for x in [None, *tables.projects.ids()]
        }
    # A busy library is no error here: the caller's work is done, and the next pass catches up.
    with suppress(LibraryBusy):
        for project, settings in scopes.items():
            if settings.mode == "on":
                only = Scope.PROJECT if project else Scope.PERSONAL
                _Pass(database, Visibility(project, only=only, all_tasks=True), settings).run()


class _Pass:
    """One scope's pass. It searches in read transactions, and locks only to make a change."""

    def __init__(self, database: Database, view: Visibility, settings: Settings) -> None:
        self._database = database
        self._view = view
        self._settings = settings

    def run(self) -> None:
        with self._read() as read_txn:
            has_proposals = bool(dedupe.pending_merges(read_txn))
        if has_proposals:
            with self._write() as write_txn:
                dedupe.withdraw_outdated(write_txn)
        while self._merge_duplicates():
            pass
        with self._read() as read_txn:
            pairs = dedupe.near_duplicates(read_txn)
        for pair in pairs:
            with self._write() as write_txn:
                dedupe.propose(write_txn, pair)

    def _merge_duplicates(self) -> int:
        with self._read() as read_txn:
            groups = dedupe.duplicate_groups(read_txn)
        merged = 0
        for start in range(0, len(groups), _CAPSULES_PER_WRITE):
            with self._write() as write_txn:
                for ids in groups[start : start + _CAPSULES_PER_WRITE]:
                    # One change per group, so that each can be undone separately.
                    merged += dedupe.make_capsule(
                        replace(write_txn, stamp=ChangeStamp(_CALLER.author)), ids
                    )
        return merged

    @contextmanager
    def _read(self) -> Iterator[ReadTransaction]:
        with self._database.read() as tables:
            yield ReadTransaction(tables, self._view, _CALLER, self._settings)

    @contextmanager
    def _write(self) -> Iterator[WriteTransaction]:
        with self._database.write() as tables:
            yield WriteTransaction(
                tables, self._view, _CALLER, self._settings, ChangeStamp(_CALLER.author)
            )
