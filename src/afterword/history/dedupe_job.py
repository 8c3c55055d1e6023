"""Runs the folding of duplicates over the whole library, away from any turn."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from afterword.errors import LibraryBusy
from afterword.memory import dedupe
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import HOUSEKEEPER, Author, Caller, Scope
from afterword.runtime import Runtime
from afterword.settings import Settings
from afterword.store.revision_log import Stamp
from afterword.store.visibility import Visibility

# It only rearranges what the person confirmed, and only they may take that back.
_CALLER = Caller(Author.PERSON, HOUSEKEEPER)
# Short transactions, so that a running host can write in between.
_CAPSULES_PER_WRITE = 50


def fold_duplicates(runtime: Runtime) -> None:
    """Fold and propose in the personal scope and every project, where memory is on."""
    if not runtime.database.exists():
        return
    layers = runtime.layers()
    with runtime.database.read() as tables:
        scopes = {x: layers.resolve(tables.switches.of(x)) for x in [None, *tables.projects.ids()]}
    # The caller's own work is done, and the next pass catches up.
    with suppress(LibraryBusy):
        for project, settings in scopes.items():
            if settings.mode == "on":
                only = Scope.PROJECT if project else Scope.PERSONAL
                _Pass(runtime, Visibility(project, only=only, all_tasks=True), settings).run()


class _Pass:
    """Searches while reading, and takes the write lock only if there is something to do."""

    def __init__(self, runtime: Runtime, view: Visibility, settings: Settings) -> None:
        self._database = runtime.database
        self._view = view
        self._settings = settings

    def run(self) -> None:
        with self._reading() as read_txn:
            has_proposals = bool(dedupe.waiting_merges(read_txn))
        if has_proposals:
            with self._changing() as write_txn:
                dedupe.withdraw_outdated(write_txn)
        while self._fold():
            pass
        with self._reading() as read_txn:
            pairs = dedupe.near_duplicates(read_txn)
        for pair in pairs:
            with self._changing() as write_txn:
                dedupe.propose(write_txn, pair)

    def _fold(self) -> int:
        with self._reading() as read_txn:
            sets = dedupe.duplicates(read_txn)
        folded = 0
        for start in range(0, len(sets), _CAPSULES_PER_WRITE):
            with self._changing() as write_txn:
                for ids in sets[start : start + _CAPSULES_PER_WRITE]:
                    # A change of its own for each, so that each can be undone alone.
                    folded += dedupe.fold(replace(write_txn, stamp=Stamp(_CALLER.author)), ids)
        return folded

    @contextmanager
    def _reading(self) -> Iterator[ReadTransaction]:
        with self._database.read() as tables:
            yield ReadTransaction(tables, self._view, _CALLER, self._settings)

    @contextmanager
    def _changing(self) -> Iterator[WriteTransaction]:
        with self._database.write() as tables:
            yield WriteTransaction(
                tables, self._view, _CALLER, self._settings, Stamp(_CALLER.author)
            )
