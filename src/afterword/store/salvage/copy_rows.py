"""Copies each table's rows, and recovers missing ones from damaged pages, indexes or a snapshot.

It is generic over the tables' layouts, except for the tables that are named at the top.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import apsw

from afterword.store.revision_log import ERASING
from afterword.store.salvage.page_owners import Layout, Tree
from afterword.store.salvage.record_layout import ROWID, Row, Shape
from afterword.store.salvage.verification import PROOFS

_REBUILT = {"mentions", "forks", "excerpts", "passages", "pages", "files_read", "session_notes"}
_REBUILT |= {"rejections", "rejections_read"}
# An older row would send a message again, or sync with a remote that the person has left.
_NEVER_FROM_SNAPSHOT = {"outbox", "remote", "memories"}
# A wrong row does less harm here than none.
_KEEP_UNVERIFIED = {"keys", "marks", "tombstones"}


@dataclass
class Gap:
    """The rows that a table is missing, and what is known of them."""

    missing: dict[object, Row] = field(default_factory=dict)
    """By row key, the columns of each missing row that the indexes contain."""
    is_counted: bool = False
    """Whether a full index is intact, so that `missing` lists every missing row."""
    unproven: list[Row] = field(default_factory=list)
    """The rows that were read from damaged pages, and are not verified."""
    from_snapshot: int = 0


def is_rebuilt(table: str) -> bool:
    """Whether the library regenerates the table's rows by itself."""
    return table in _REBUILT or table.endswith("_vectors") or table.startswith("remote_")


def insert(connection: apsw.Connection, table: str, row: Row) -> bool:
    """Insert a row, and return False if SQLite rejects it."""
    names, placeholders = ", ".join(f'"{x}"' for x in row), ", ".join("?" * len(row))
    with suppress(apsw.ConstraintError, apsw.MismatchError, apsw.SQLError):
        connection.execute(
            f"INSERT INTO {table} ({names}) VALUES ({placeholders})", tuple(row.values())
        )
        return True
    return False


def select(connection: apsw.Connection, query: str, *values: object) -> Iterator[Row]:
    cursor, names = connection.execute(query, values), None
    for row in cursor:
        names = names or [name for name, _ in cursor.get_description()]
        yield dict(zip(names, row, strict=True))


class Copier:
    """Copies the rows of a damaged file into a draft library, and tracks what is missing."""

    def __init__(self, owners: Layout, draft: apsw.Connection) -> None:
        self._owners = owners
        self._draft = draft
        self.gaps: dict[str, Gap] = {}

    def tables(self) -> list[str]:
        shapes = (x.shape for x in self._owners.trees.values())
        return [x.name for x in shapes if x.name == x.table and not x.is_shadow]

    def copy(self, table: str) -> None:
        """Copy a table's authentic rows, and record any that are missing."""
        tree, gap = self._owners.trees[table], Gap()
        for row, is_authentic in self._owners.rows(tree):
            if is_authentic:
                insert(self._draft, table, row)
            else:
                gap.unproven.append(row)
        if self._owners.has_stale_page or not tree.is_whole:
            self._read_indexes(tree.shape, gap)
            if gap.missing or not (tree.is_whole or gap.is_counted):
                self.gaps[table] = gap

    def fill(self, snapshot: apsw.Connection | None) -> None:
        """Recover the missing rows of all tables, as far as possible."""
        # In that order, since each table's verification depends on the tables before it.
        for table in dict.fromkeys([*PROOFS, *self.gaps]):
            if table in self.gaps and not is_rebuilt(table):
                self._fill(self._owners.trees[table].shape, self.gaps[table], snapshot)

    def _fill(self, shape: Shape, gap: Gap, snapshot: apsw.Connection | None) -> None:
        verify, table = PROOFS.get(shape.name), shape.name

        def try_insert(row: Row | None) -> bool:
            if not (row and insert(self._draft, table, row)):
                return False
            gap.missing.pop(_row_key(shape, row), None)
            return True

        for row in self._snapshot_rows(shape, gap, snapshot) if snapshot else ():
            gap.from_snapshot += try_insert(verify(self._draft, row, None) if verify else row)
        for row in gap.unproven:
            indexed = gap.missing.get(_row_key(shape, row))
            if (indexed or not gap.is_counted) and (indexed or {}).items() <= row.items():
                if verify:
                    try_insert(verify(self._draft, row, gap.unproven))
                elif table in _KEEP_UNVERIFIED:
                    try_insert(row)
        for row in list(gap.missing.values()):
            if all(x.name in row for x in shape.columns):
                try_insert(row)

    def _snapshot_rows(self, shape: Shape, gap: Gap, snapshot: apsw.Connection) -> Iterator[Row]:
        """Yield the snapshot's rows that the table still had, updated with the indexed values."""
        table = shape.name
        snapshot_columns = {
            x for (x,) in snapshot.execute("SELECT name FROM pragma_table_info(?)", (table,))
        }
        names = ", ".join(f'"{x.name}"' for x in shape.columns if x.name in snapshot_columns)
        if not names or table in _NEVER_FROM_SNAPSHOT:
            return
        keys = [x.shape.unique for x in self._indexes(table)] + [shape.unique, (ROWID,)]
        for indexed in list(gap.missing.values()):
            key = next(x for x in keys if x and indexed.keys() >= {*x})
            condition = " AND ".join(f'"{x}" = ?' for x in key)
            query = f"SELECT {names} FROM {table} WHERE {condition}"
            for row in select(snapshot, query, *(indexed[x] for x in key)):
                # Unlike an id, a rowid may have been reused since.
                texts = (x for x in indexed if isinstance(indexed[x], str))
                if key not in ((ROWID,), (shape.alias,)) or all(
                    row.get(x) == indexed[x] for x in texts
                ):
                    yield row | indexed
        # No index says what was deleted since. Tables without rowids contain hashes, and no text.
        if not gap.is_counted and (
            table in PROOFS or not shape.has_rowids or not self._has_erased_since(snapshot)
        ):
            existing = (
                {(*x,) for x in self._draft.execute(f"SELECT {names} FROM {table}")}
                if not shape.unique
                else ()
            )
            rows = select(snapshot, f"SELECT {names} FROM {table}")
            yield from (x for x in rows if (*x.values(),) not in existing)

    def _has_erased_since(self, snapshot: apsw.Connection) -> bool:
        query = f"SELECT id FROM log WHERE action IN {ERASING}"
        return not {*self._draft.execute(query)} <= {*snapshot.execute(query)}

    def _read_indexes(self, shape: Shape, gap: Gap) -> None:
        if is_rebuilt(shape.name):
            return
        present = {
            *self._draft.execute(f"SELECT {', '.join(_key_columns(shape))} FROM {shape.name}")
        }
        for index in self._indexes(shape.name):
            for row, is_authentic in self._owners.rows(index):
                if is_authentic and (row_key := _row_key(shape, row)) not in present:
                    gap.missing.setdefault(row_key, {}).update(row)
            gap.is_counted |= index.is_whole and not index.shape.is_partial

    def _indexes(self, table: str) -> list[Tree]:
        return [x for x in self._owners.trees.values() if x.shape.table == table != x.shape.name]


def _key_columns(shape: Shape) -> tuple[str, ...]:
    return (shape.alias or ROWID,) if shape.has_rowids else shape.unique


def _row_key(shape: Shape, row: Row) -> tuple[object, ...]:
    return tuple(map(row.get, _key_columns(shape)))
