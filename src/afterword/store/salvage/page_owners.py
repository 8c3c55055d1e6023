"""Works out which pages belong to which table or index, also where the way to them is lost."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

import apsw

from afterword.errors import LibraryTooNew
from afterword.store import schema
from afterword.store.salvage.btree import BTreeFile, Record
from afterword.store.salvage.record_layout import SCHEMA, Row, Shape, shapes_of

Roots = Mapping[str, int]

_USER_VERSION = slice(60, 64)
_SAMPLED_RECORDS = 50


@dataclass
class Tree:
    shape: Shape
    pages: list[int] = field(default_factory=list)
    holes: list[int] = field(default_factory=list)
    """Its damaged pages. What lay beneath them is not known."""
    is_rooted: bool = False
    has_unread_cells: bool = False

    @property
    def is_whole(self) -> bool:
        """Known once its rows have been read."""
        return self.is_rooted and not (self.holes or self.has_unread_cells)


class Layout:
    def __init__(self, file: BTreeFile, snapshot_roots: Iterable[Roots]) -> None:
        """Raises LibraryTooNew."""
        self._file = file
        self._taken: set[int] = set()
        self._subtrees = self._find_subtrees()
        listing = Tree(SCHEMA)
        self._walk(listing, 1, is_root=True)
        if listing.holes:
            self._adopt([listing])
        listed = [(x["name"], x["rootpage"], is_sure) for x, is_sure in self.rows(listing)]
        roots = {name: root for name, root, is_sure in listed if is_sure}
        doubtful = {name: root for name, root, is_sure in listed if not is_sure}
        self.version = self._version({*roots, *doubtful})
        with closing(empty_library(self.version)) as model, closing(empty_library(1)) as first:
            self.trees = {name: Tree(x) for name, x in shapes_of(model, first).items()}
            new = roots_of(model)
            model.execute("VACUUM")
            models = [new, roots_of(model)]
        for name in roots.keys() & self.trees.keys():
            self._walk(self.trees[name], roots[name], is_root=True)
        for guess in (doubtful, *snapshot_roots):
            self._try_roots(guess, roots)
        for order in (sorted(x, key=x.__getitem__) for x in models):
            for names in (order, [x for x in order if self._is_lasting(x)]):
                self._try_roots(self._roots_in_order(names, roots), roots)
        # With every page authentic, one is out of date, as after a write that never arrived.
        self.has_stale_page = not file.damaged
        self._adopt([x for x in self.trees.values() if self.has_stale_page or not x.is_whole])

    def rows(self, tree: Tree) -> Iterator[tuple[Row, bool]]:
        """Each with whether it is authentic."""
        for number in (*tree.pages, *tree.holes):
            for record in self._file.records(self._file.page(number)):
                row = record and tree.shape.row(record)
                is_authentic = bool(record and record.is_authentic and number not in tree.holes)
                tree.has_unread_cells |= not (row and is_authentic)
                if row:
                    yield row, is_authentic

    def _find_subtrees(self) -> dict[int, list[int]]:
        """The children of each authentic b-tree page. Free pages are zeroed, and so are none."""
        pages = map(self._file.page, range(1, self._file.count + 1))
        return {x.number: x.children() for x in pages if x.is_authentic and x.is_btree}

    def _walk(self, tree: Tree, top: int, *, is_root: bool = False) -> None:
        tree.is_rooted |= is_root
        waiting = [top]
        while waiting:
            if (number := waiting.pop()) in self._subtrees and number not in self._taken:
                tree.pages.append(number)
                waiting += reversed(self._subtrees[number])
            else:
                tree.holes.append(0 if number in self._taken else number)
            self._taken.add(number)

    def _orphans(self) -> set[int]:
        free = self._subtrees.keys() - self._taken
        return free - {child for parent in free for child in self._subtrees[parent]}

    def _adopt(self, trees: list[Tree]) -> None:
        """Give each subtree that has no parent to the one tree whose records it can hold."""
        pointed = {x.shape.name: self._below_holes(x) for x in trees}
        for orphan in sorted(self._orphans()):
            if sample := self._sample(orphan):
                fitting = [x for x in trees if all(map(x.shape.row, sample))]
                if len(fitting) > 1:
                    fitting = [x for x in fitting if orphan in pointed[x.shape.name]]
                if len(fitting) == 1:
                    self._walk(fitting[0], orphan)

    def _below_holes(self, tree: Tree) -> set[int]:
        return {child for hole in tree.holes for child in self._file.page(hole).children()}

    def _try_roots(self, guess: Roots, known: Roots) -> None:
        """Root pages stay where they are until the file is rewritten."""
        lasting = filter(self._is_lasting, self.trees)
        if any(guess[x] != known[x] for x in lasting if x in guess and x in known):
            return
        orphans = self._orphans()
        for name, tree in self.trees.items():
            root = guess.get(name, 0)
            is_open = not tree.is_rooted and root in orphans and root not in self._taken
            if is_open and all(map(tree.shape.row, self._sample(root))):
                self._walk(tree, root, is_root=True)

    def _roots_in_order(self, names: list[str], known: Roots) -> Roots:
        """A new or rewritten file has its roots in a fixed order, so neighbours place them."""
        orphans, guess = sorted(self._orphans()), dict[str, int]()
        after, run = 0, list[str]()
        for name in (*names, ""):
            if name and name not in known:
                run.append(name)
                continue
            before = known.get(name, self._file.count + 1)
            between = [x for x in orphans if after < x < before]
            if len(between) == len(run):
                guess.update(zip(run, between, strict=True))
            after, run = before, []
        return guess

    def _is_lasting(self, name: str) -> bool:
        """False for the parts of a term index, which `doctor --fix` drops and makes again."""
        return not self.trees[self.trees[name].shape.table].shape.is_shadow

    def _sample(self, top: int) -> list[Record]:
        def records() -> Iterator[Record]:
            waiting, seen = [top], set()
            while waiting:
                if (number := waiting.pop()) in self._subtrees and number not in seen:
                    seen.add(number)
                    waiting += self._subtrees[number]
                    page = self._file.page(number)
                    yield from (x for x in self._file.records(page) if x and x.is_authentic)

        return list(islice(records(), _SAMPLED_RECORDS))

    def _version(self, names: set[str]) -> int:
        first, latest = self._file.page(1), len(schema.MIGRATIONS)
        stated = int.from_bytes(first.data[_USER_VERSION])
        if first.is_authentic and stated > latest:
            raise LibraryTooNew("A newer release wrote the library. Upgrade Afterword to mend it.")
        if first.is_authentic and stated:
            return stated

        def matching(version: int) -> int:
            with closing(empty_library(version)) as model:
                return len(names & roots_of(model).keys())

        return max(range(1, latest + 1), key=matching) if names else latest


def empty_library(version: int) -> apsw.Connection:
    create_tables(connection := apsw.Connection(":memory:"), version)
    return connection


def create_tables(connection: apsw.Connection, version: int) -> None:
    """As that format had them, and without keys."""
    connection.execute("".join(schema.MIGRATIONS[:version])).fetchall()
    connection.pragma("user_version", version)


def roots_of(connection: apsw.Connection) -> Roots:
    return dict(connection.execute("SELECT name, rootpage FROM sqlite_schema WHERE rootpage"))
