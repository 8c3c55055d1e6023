"""Copies each table's rows, and recovers missing ones from damaged pages, indexes or a snapshot.

It is generic over the tables' layouts, except for the tables that are named at the top.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import apsw

from afterword.store.revision_log import ERASING
from afterword.store.salvage.page_owners import PageOwners, Tree
from afterword.store.salvage.record_layout import ROWID, RecordLayout, Row
from afterword.store.salvage.verification import VERIFIERS

_REBUILT = {"mentions", "forks", "excerpts", "passages", "pages", "files_read", "session_notes"}
_REBUILT |= {"rejections", "rejections_read", "index_state"}
# An older row would send a message again, or sync with a remote that the person has left.
_NEVER_FROM_SNAPSHOT = {"outbox", "remote", "memories"}
# A purge may have erased it since.
_NEVER_FROM_SNAPSHOT |= {"sent", "sent_sources"}
# A wrong row does less harm here than none.
_KEEP_UNVERIFIED = {"keys", "marks", "tombstones"}


@dataclass
class MissingRows:
    """The rows that a table is missing, and what is known of them."""

    missing: dict[object, Row] = field(default_factory=dict)
    """By row key, the columns of each missing row that the indexes contain."""
    is_exhaustive: bool = False
    """Whether a full index is intact, so that `missing` lists every missing row."""
    unverified: list[Row] = field(default_factory=list)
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


class RowCopier:
    """Copies the rows of a damaged file into a draft library, and tracks what is missing."""

    def __init__(self, owners: PageOwners, draft: apsw.Connection) -> None:
        self._owners = owners
        self._draft = draft
        self.gaps: dict[str, MissingRows] = {}

    def tables(self) -> list[str]:
        layouts = (x.layout for x in self._owners.trees.values())
        return [x.name for x in layouts if x.name == x.table and not x.is_shadow]

    def copy(self, table: str) -> None:
        """Copy a table's authentic rows, and record any that are missing."""
        tree, gap = self._owners.trees[table], MissingRows()
        for row, is_authentic in self._owners.rows(tree):
            if is_authentic:
                insert(self._draft, table, row)
            else:
                gap.unverified.append(row)
        if self._owners.has_stale_page or not tree.is_complete:
            self._read_indexes(tree.layout, gap)
            if gap.missing or not (tree.is_complete or gap.is_exhaustive):
                self.gaps[table] = gap

    def fill(self, snapshot: apsw.Connection | None) -> None:
        """Recover the missing rows of all tables, as far as possible."""
        # In that order, since each table's verification depends on the tables before it.
        for table in dict.fromkeys([*VERIFIERS, *self.gaps]):
            if table in self.gaps and not is_rebuilt(table):
                self._fill(self._owners.trees[table].layout, self.gaps[table], snapshot)

    def _fill(
        self, layout: RecordLayout, gap: MissingRows, snapshot: apsw.Connection | None
    ) -> None:
        verify, table = VERIFIERS.get(layout.name), layout.name

        def try_insert(row: Row | None) -> bool:
            if not (row and insert(self._draft, table, row)):
                return False
            gap.missing.pop(_row_key(layout, row), None)
            return True

        for row in self._snapshot_rows(layout, gap, snapshot) if snapshot else ():
            gap.from_snapshot += try_insert(verify(self._draft, row, None) if verify else row)
        for row in gap.unverified:
            indexed = gap.missing.get(_row_key(layout, row))
            if (indexed or not gap.is_exhaustive) and (indexed or {}).items() <= row.items():
                if verify:
                    try_insert(verify(self._draft, row, gap.unverified))
                elif table in _KEEP_UNVERIFIED:
                    try_insert(row)
        for row in list(gap.missing.values()):
            if all(x.name in row for x in layout.columns):
                try_insert(row)

    def _snapshot_rows(
        self, layout: RecordLayout, gap: MissingRows, snapshot: apsw.Connection
    ) -> Iterator[Row]:
        """Yield the snapshot's rows that the table still had, updated with the indexed values."""
        table = layout.name
        snapshot_columns = {
            x for (x,) in snapshot.execute("SELECT name FROM pragma_table_info(?)", (table,))
        }
        names = ", ".join(f'"{x.name}"' for x in layout.columns if x.name in snapshot_columns)
        if not names or table in _NEVER_FROM_SNAPSHOT:
            return
        keys = [x.layout.unique for x in self._indexes(table)] + [layout.unique, (ROWID,)]
        for indexed in list(gap.missing.values()):
            key = next(x for x in keys if x and indexed.keys() >= {*x})
            condition = " AND ".join(f'"{x}" = ?' for x in key)
            query = f"SELECT {names} FROM {table} WHERE {condition}"
            for row in select(snapshot, query, *(indexed[x] for x in key)):
                # Unlike an id, a rowid may have been reused since.
                texts = (x for x in indexed if isinstance(indexed[x], str))
                if key not in ((ROWID,), (layout.alias,)) or all(
                    row.get(x) == indexed[x] for x in texts
                ):
                    yield row | indexed
        # No index says what was deleted since. Tables without rowids contain hashes, and no text.
        if not gap.is_exhaustive and (
            table in VERIFIERS or not layout.has_rowids or not self._has_erased_since(snapshot)
        ):
            existing = (
                {(*x,) for x in self._draft.execute(f"SELECT {names} FROM {table}")}
                if not layout.unique
                else ()
            )
            rows = select(snapshot, f"SELECT {names} FROM {table}")
            yield from (x for x in rows if (*x.values(),) not in existing)

    def _has_erased_since(self, snapshot: apsw.Connection) -> bool:
        query = f"SELECT id FROM log WHERE action IN {ERASING}"
        return not {*self._draft.execute(query)} <= {*snapshot.execute(query)}

    def _read_indexes(self, layout: RecordLayout, gap: MissingRows) -> None:
        if is_rebuilt(layout.name):
            return
        present = {
            *self._draft.execute(f"SELECT {', '.join(_key_columns(layout))} FROM {layout.name}")
        }
        for index in self._indexes(layout.name):
            for row, is_authentic in self._owners.rows(index):
                if is_authentic and (row_key := _row_key(layout, row)) not in present:
                    gap.missing.setdefault(row_key, {}).update(row)
            gap.is_exhaustive |= index.is_complete and not index.layout.is_partial

    def _indexes(self, table: str) -> list[Tree]:
        return [x for x in self._owners.trees.values() if x.layout.table == table != x.layout.name]


def _key_columns(layout: RecordLayout) -> tuple[str, ...]:
    return (layout.alias or ROWID,) if layout.has_rowids else layout.unique


def _row_key(layout: RecordLayout, row: Row) -> tuple[object, ...]:
    return tuple(map(row.get, _key_columns(layout)))
