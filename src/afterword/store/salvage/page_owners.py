"""Assigns the pages of a damaged file to tables and indexes, even if parent pages are lost."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

import apsw

from afterword.errors import LibraryTooNew
from afterword.store import schema
from afterword.store.salvage.btree import BTreeFile, BTreeRecord
from afterword.store.salvage.record_layout import SCHEMA, RecordLayout, Row, layouts_of

Roots = Mapping[str, int]

_USER_VERSION = slice(60, 64)
_SAMPLED_RECORDS = 50


@dataclass
class Tree:
    """The pages found for one table's or index's b-tree."""

    layout: RecordLayout
    pages: list[int] = field(default_factory=list)
    holes: list[int] = field(default_factory=list)
    """Its damaged pages, whose children are unknown."""
    is_rooted: bool = False
    has_unread_cells: bool = False

    @property
    def is_complete(self) -> bool:
        """Whether nothing of it is missing. Only valid once its rows have been read."""
        return self.is_rooted and not (self.holes or self.has_unread_cells)


class PageOwners:
    """The b-tree of every table and index in a damaged file."""

    def __init__(self, file: BTreeFile, snapshot_roots: Iterable[Roots]) -> None:
        """Find the schema version and the trees. Raises LibraryTooNew."""
        self._file = file
        self._assigned: set[int] = set()
        self._subtrees = self._find_subtrees()
        listing = Tree(SCHEMA)
        self._walk(listing, 1, is_root=True)
        if listing.holes:
            self._attach_orphans([listing])
        listed = [
            (x["name"], x["rootpage"], is_authentic) for x, is_authentic in self.rows(listing)
        ]
        roots = {name: root for name, root, is_authentic in listed if is_authentic}
        unverified = {name: root for name, root, is_authentic in listed if not is_authentic}
        self.version = self._detect_version({*roots, *unverified})
        with closing(empty_library(self.version)) as model, closing(empty_library(1)) as first:
            self.trees = {name: Tree(x) for name, x in layouts_of(model, first).items()}
            new = roots_of(model)
            model.execute("VACUUM")
            models = [new, roots_of(model)]
        for name in roots.keys() & self.trees.keys():
            self._walk(self.trees[name], roots[name], is_root=True)
        for guess in (unverified, *snapshot_roots):
            self._try_roots(guess, roots)
        for order in (sorted(x, key=x.__getitem__) for x in models):
            for names in (order, [x for x in order if self._has_stable_root(x)]):
                self._try_roots(self._roots_in_order(names, roots), roots)
        # If every page is authentic, one must be stale, as after a lost write.
        self.has_stale_page = not file.damaged
        self._attach_orphans(
            [x for x in self.trees.values() if self.has_stale_page or not x.is_complete]
        )

    def rows(self, tree: Tree) -> Iterator[tuple[Row, bool]]:
        """Yield each row of the tree, with whether it is authentic."""
        for number in (*tree.pages, *tree.holes):
            for record in self._file.records(self._file.page(number)):
                row = record and tree.layout.row(record)
                is_authentic = bool(record and record.is_authentic and number not in tree.holes)
                tree.has_unread_cells |= not (row and is_authentic)
                if row:
                    yield row, is_authentic

    def _find_subtrees(self) -> dict[int, list[int]]:
        """Map each authentic b-tree page to its children. Free pages are zeroed, so are skipped."""
        pages = map(self._file.page, range(1, self._file.count + 1))
        return {x.number: x.children() for x in pages if x.is_authentic and x.is_btree}

    def _walk(self, tree: Tree, top: int, *, is_root: bool = False) -> None:
        tree.is_rooted |= is_root
        stack = [top]
        while stack:
            if (number := stack.pop()) in self._subtrees and number not in self._assigned:
                tree.pages.append(number)
                stack += reversed(self._subtrees[number])
            else:
                tree.holes.append(0 if number in self._assigned else number)
            self._assigned.add(number)

    def _orphans(self) -> set[int]:
        free = self._subtrees.keys() - self._assigned
        return free - {child for parent in free for child in self._subtrees[parent]}

    def _attach_orphans(self, trees: list[Tree]) -> None:
        """Attach each orphaned subtree to the only tree whose layout its records match."""
        pointed = {x.layout.name: self._children_of_holes(x) for x in trees}
        for orphan in sorted(self._orphans()):
            if sample := self._sample(orphan):
                candidates = [x for x in trees if all(map(x.layout.row, sample))]
                if len(candidates) > 1:
                    candidates = [x for x in candidates if orphan in pointed[x.layout.name]]
                if len(candidates) == 1:
                    self._walk(candidates[0], orphan)

    def _children_of_holes(self, tree: Tree) -> set[int]:
        return {child for hole in tree.holes for child in self._file.page(hole).children()}

    def _try_roots(self, guess: Roots, known: Roots) -> None:
        """Use guessed root pages, unless they contradict the known ones.

        Root pages do not move until the file is rewritten.
        """
        stable = filter(self._has_stable_root, self.trees)
        if any(guess[x] != known[x] for x in stable if x in guess and x in known):
            return
        orphans = self._orphans()
        for name, tree in self.trees.items():
            root = guess.get(name, 0)
            is_available = not tree.is_rooted and root in orphans and root not in self._assigned
            if is_available and all(map(tree.layout.row, self._sample(root))):
                self._walk(tree, root, is_root=True)

    def _roots_in_order(self, names: list[str], known: Roots) -> Roots:
        """Guess the unknown root pages from their known neighbours.

        A new or rewritten file has its roots in a fixed order.
        """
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

    def _has_stable_root(self, name: str) -> bool:
        """False for the parts of a term index, which `doctor --fix` drops and recreates."""
        return not self.trees[self.trees[name].layout.table].layout.is_shadow

    def _sample(self, top: int) -> list[BTreeRecord]:
        def records() -> Iterator[BTreeRecord]:
            stack, seen = [top], set()
            while stack:
                if (number := stack.pop()) in self._subtrees and number not in seen:
                    seen.add(number)
                    stack += self._subtrees[number]
                    page = self._file.page(number)
                    yield from (x for x in self._file.records(page) if x and x.is_authentic)

        return list(islice(records(), _SAMPLED_RECORDS))

    def _detect_version(self, names: set[str]) -> int:
        first, latest = self._file.page(1), len(schema.MIGRATIONS)
        stated = int.from_bytes(first.data[_USER_VERSION])
        if first.is_authentic and stated > latest:
            raise LibraryTooNew("A newer release wrote the library. Upgrade Afterword to mend it.")
        if first.is_authentic and stated:
            return stated

        def count_matching(version: int) -> int:
            with closing(empty_library(version)) as model:
                return len(names & roots_of(model).keys())

        return max(range(1, latest + 1), key=count_matching) if names else latest


def empty_library(version: int) -> apsw.Connection:
    create_tables(connection := apsw.Connection(":memory:"), version)
    return connection


def create_tables(connection: apsw.Connection, version: int) -> None:
    """Create the tables of that format version, without any keys."""
    connection.execute("".join(schema.MIGRATIONS[:version])).fetchall()
    connection.pragma("user_version", version)


def roots_of(connection: apsw.Connection) -> Roots:
    """Return the root page of each table and index."""
    return dict(connection.execute("SELECT name, rootpage FROM sqlite_schema WHERE rootpage"))
