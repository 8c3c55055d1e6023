"""The record layout of each table and index, read from SQLite's pragmas."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import apsw

from afterword.store.salvage.btree import BTreeRecord

Row = dict[str, Any]
ROWID = "rowid"

_EQUALITY_CONDITION = r"WHERE (\w+) = '([^']*)'$"
_TYPES = {"TEXT": (str,), "BLOB": (bytes,), "INTEGER": (int,), "REAL": (float, int)}


class Column(NamedTuple):
    """A column's name and constraints."""

    name: str
    type: str = ""
    is_required: bool = False
    may_be_absent: bool = False
    """A row lacks the columns that a migration added after it was written."""

    def accepts(self, value: object) -> bool:
        """Whether the value is valid for the column's type and NOT NULL constraint."""
        if value is None:
            return not self.is_required
        return isinstance(value, _TYPES.get(self.type, object))


@dataclass(frozen=True)
class RecordLayout:
    """The record layout of one table or index."""

    name: str
    table: str
    columns: tuple[Column, ...]
    """In the order in which they are stored."""
    has_rowids: bool = False
    alias: str | None = None
    """The INTEGER PRIMARY KEY of its table, which is the rowid."""
    unique: tuple[str, ...] = ()
    is_partial: bool = False
    implied: tuple[tuple[str, str], ...] = ()
    """The column and value that a partial index is limited to."""
    is_shadow: bool = False
    """Whether it is an FTS5 shadow table, or one of SQLite's own."""

    def row(self, record: BTreeRecord) -> Row | None:
        """Convert a record to a row. None if it does not match this layout."""
        stored, absent = self.columns[: len(record.values)], self.columns[len(record.values) :]
        if len(stored) < len(record.values) or not all(x.may_be_absent for x in absent):
            return None
        if self.has_rowids != (record.rowid is not None):
            return None
        row: Row = dict(self.implied)
        for column, value in zip(stored, record.values, strict=True):
            is_alias = self.has_rowids and column.name == self.alias
            if not (value is None if is_alias else column.accepts(value)):
                return None
            row[column.name] = value
        row.pop("", None)  # An expression.
        if self.has_rowids:
            row[self.alias or ROWID] = record.rowid
        return row


SCHEMA = RecordLayout(
    "sqlite_schema",
    "sqlite_schema",
    (
        *(Column(name, "TEXT", is_required=True) for name in ("type", "name", "tbl_name")),
        Column("rootpage", "INTEGER", is_required=True),
        Column("sql", "TEXT"),
    ),
    has_rowids=True,
)


def layouts_of(
    connection: apsw.Connection, first_format: apsw.Connection
) -> dict[str, RecordLayout]:
    """Return the layout of every table and index by name, except `sqlite_schema`."""
    layouts = {}
    tables = """SELECT name, type = 'shadow' OR name LIKE 'sqlite%', wr FROM pragma_table_list
                WHERE schema = 'main' AND type IN ('table', 'shadow') AND name != 'sqlite_schema'"""
    column_query = 'SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_info(?)'
    for table, is_shadow, lacks_rowids in _fetch_all(connection, tables):
        info, columns = _fetch_all(connection, column_query, table), {}
        original = len(_fetch_all(first_format, column_query, table)) or len(info)
        for position, (name, kind, is_required, _, _) in enumerate(info):
            columns[name] = Column(name, kind, bool(is_required), position >= original)
        primary = tuple(name for name, *_, key_position in info if key_position)
        is_alias = len(primary) == 1 and columns[primary[0]].type == "INTEGER" and not lacks_rowids
        alias = primary[0] if is_alias else None
        stored = (
            _index_columns(connection, table, columns, None) if lacks_rowids else columns.values()
        )
        layouts[table] = RecordLayout(
            table, table, (*stored,), not lacks_rowids, alias, primary, is_shadow=bool(is_shadow)
        )
        indexes = 'SELECT name, "unique", partial, origin FROM pragma_index_list(?)'
        for name, is_unique, is_partial, origin in _fetch_all(connection, indexes, table):
            if not (lacks_rowids and origin == "pk"):
                keyed = _fetch_all(connection, "SELECT name FROM pragma_index_info(?)", name)
                query = "SELECT sql FROM sqlite_schema WHERE name = ?"
                definition = connection.execute(query, (name,)).get
                layouts[name] = RecordLayout(
                    name,
                    table,
                    _index_columns(connection, name, columns, alias),
                    unique=tuple(x for (x,) in keyed) if is_unique else (),
                    is_partial=bool(is_partial),
                    implied=(*re.findall(_EQUALITY_CONDITION, definition or ""),),
                )
    return layouts


def _index_columns(
    connection: apsw.Connection, index: str, columns: dict[str, Column], alias: str | None
) -> tuple[Column, ...]:
    special = {-1: Column(alias or ROWID, "INTEGER", is_required=True), -2: Column("")}
    rows = _fetch_all(
        connection, "SELECT cid, name FROM pragma_index_xinfo(?) ORDER BY seqno", index
    )
    return tuple(special.get(number) or columns[name] for number, name in rows)


def _fetch_all(connection: apsw.Connection, query: str, *values: str) -> list[tuple[Any, ...]]:
    return connection.execute(query, values).fetchall()
