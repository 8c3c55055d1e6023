"""Copies every table's rows, and fills its gaps from the damaged pages, indexes and a snapshot.

It knows the tables by their shapes alone, except for those that are named at the top.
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
_NEVER_OLDER = {"outbox", "remote", "memories"}
# A wrong row does less harm here than none.
_EVEN_UNPROVEN = {"keys", "marks", "tombstones"}


@dataclass
class Gap:
    """What a table lacks."""

    missing: dict[object, Row] = field(default_factory=dict)
    """As much of each row as the indexes hold."""
    is_counted: bool = False
    """Whether an index of all its rows is whole, so that no other row is missing."""
    unproven: list[Row] = field(default_factory=list)
    from_snapshot: int = 0


def is_rebuilt(table: str) -> bool:
    """Whether the library makes its rows again by itself."""
    return table in _REBUILT or table.endswith("_vectors") or table.startswith("remote_")


def insert(connection: apsw.Connection, table: str, row: Row) -> bool:
    names, marks = ", ".join(f'"{x}"' for x in row), ", ".join("?" * len(row))
    with suppress(apsw.ConstraintError, apsw.MismatchError, apsw.SQLError):
        connection.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", tuple(row.values()))
        return True
    return False


def select(connection: apsw.Connection, query: str, *values: object) -> Iterator[Row]:
    cursor, names = connection.execute(query, values), None
    for row in cursor:
        names = names or [name for name, _ in cursor.get_description()]
        yield dict(zip(names, row, strict=True))


class Copier:
    def __init__(self, layout: Layout, draft: apsw.Connection) -> None:
        self._layout = layout
        self._draft = draft
        self.gaps: dict[str, Gap] = {}

    def tables(self) -> list[str]:
        shapes = (x.shape for x in self._layout.trees.values())
        return [x.name for x in shapes if x.name == x.table and not x.is_shadow]

    def copy(self, table: str) -> None:
        tree, gap = self._layout.trees[table], Gap()
        for row, is_authentic in self._layout.rows(tree):
            if is_authentic:
                insert(self._draft, table, row)
            else:
                gap.unproven.append(row)
        if self._layout.has_stale_page or not tree.is_whole:
            self._read_indexes(tree.shape, gap)
            if gap.missing or not (tree.is_whole or gap.is_counted):
                self.gaps[table] = gap

    def fill(self, snapshot: apsw.Connection | None) -> None:
        # In that order, since each table's proof rests on those before it.
        for table in dict.fromkeys([*PROOFS, *self.gaps]):
            if table in self.gaps and not is_rebuilt(table):
                self._fill(self._layout.trees[table].shape, self.gaps[table], snapshot)

    def _fill(self, shape: Shape, gap: Gap, snapshot: apsw.Connection | None) -> None:
        prove, table = PROOFS.get(shape.name), shape.name

        def take(row: Row | None) -> bool:
            if not (row and insert(self._draft, table, row)):
                return False
            gap.missing.pop(_identity(shape, row), None)
            return True

        for row in self._older(shape, gap, snapshot) if snapshot else ():
            gap.from_snapshot += take(prove(self._draft, row, None) if prove else row)
        for row in gap.unproven:
            listed = gap.missing.get(_identity(shape, row))
            if (listed or not gap.is_counted) and (listed or {}).items() <= row.items():
                if prove:
                    take(prove(self._draft, row, gap.unproven))
                elif table in _EVEN_UNPROVEN:
                    take(row)
        for row in list(gap.missing.values()):
            if all(x.name in row for x in shape.columns):
                take(row)

    def _older(self, shape: Shape, gap: Gap, snapshot: apsw.Connection) -> Iterator[Row]:
        """The snapshot's rows that the table still had, with the values that the indexes give."""
        table = shape.name
        theirs = {x for (x,) in snapshot.execute("SELECT name FROM pragma_table_info(?)", (table,))}
        names = ", ".join(f'"{x.name}"' for x in shape.columns if x.name in theirs)
        if not names or table in _NEVER_OLDER:
            return
        keys = [x.shape.unique for x in self._indexes(table)] + [shape.unique, (ROWID,)]
        for listed in list(gap.missing.values()):
            key = next(x for x in keys if x and listed.keys() >= {*x})
            wanted = " AND ".join(f'"{x}" = ?' for x in key)
            query = f"SELECT {names} FROM {table} WHERE {wanted}"
            for row in select(snapshot, query, *(listed[x] for x in key)):
                # Unlike an id, a row's number can have been given to another since.
                texts = (x for x in listed if isinstance(listed[x], str))
                if key not in ((ROWID,), (shape.alias,)) or all(
                    row.get(x) == listed[x] for x in texts
                ):
                    yield row | listed
        # No index says what was deleted since. Tables without rowids hold hashes, and no text.
        if not gap.is_counted and (
            table in PROOFS or not shape.has_rowids or not self._has_erased_since(snapshot)
        ):
            ours = (
                {(*x,) for x in self._draft.execute(f"SELECT {names} FROM {table}")}
                if not shape.unique
                else ()
            )
            rows = select(snapshot, f"SELECT {names} FROM {table}")
            yield from (x for x in rows if (*x.values(),) not in ours)

    def _has_erased_since(self, snapshot: apsw.Connection) -> bool:
        query = f"SELECT id FROM log WHERE action IN {ERASING}"
        return not {*self._draft.execute(query)} <= {*snapshot.execute(query)}

    def _read_indexes(self, shape: Shape, gap: Gap) -> None:
        if is_rebuilt(shape.name):
            return
        present = {*self._draft.execute(f"SELECT {', '.join(_key(shape))} FROM {shape.name}")}
        for index in self._indexes(shape.name):
            for row, is_authentic in self._layout.rows(index):
                if is_authentic and (identity := _identity(shape, row)) not in present:
                    gap.missing.setdefault(identity, {}).update(row)
            gap.is_counted |= index.is_whole and not index.shape.is_partial

    def _indexes(self, table: str) -> list[Tree]:
        return [x for x in self._layout.trees.values() if x.shape.table == table != x.shape.name]


def _key(shape: Shape) -> tuple[str, ...]:
    return (shape.alias or ROWID,) if shape.has_rowids else shape.unique


def _identity(shape: Shape, row: Row) -> tuple[object, ...]:
    return tuple(map(row.get, _key(shape)))
