"""Scans the large tables for a value, mostly before the write lock is taken."""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.tables import Tables
from afterword.text.value_matcher import ValueMatcher

LargeTable = Literal["bodies", "messages", "excerpts", "passages"]

_TEXT_COLUMNS: dict[LargeTable, str] = {
    "bodies": "body",
    "messages": "text, speaker, ref, metadata",
    "excerpts": "parts, branch, folder",
    "passages": "title, text, labels",
}


@dataclass(frozen=True)
class Prescan:
    """The rows that an earlier transaction found not to contain a value."""

    clean: Mapping[LargeTable, frozenset[int]]
    generation: Hashable
    session_changes: frozenset[tuple[int, int]]

    @classmethod
    def of(cls, tables: Tables, matcher: ValueMatcher) -> "Prescan":
        clean = {
            table: _rowids(tables, table).difference(matching_rows(tables, table, matcher))
            for table in _TEXT_COLUMNS
        }
        return cls(clean, tables.generation(), _session_changes(tables))

    def still_clean(self, tables: Tables, table: LargeTable) -> frozenset[int]:
        if self.generation != tables.generation():
            return frozenset()
        if table != "messages":
            return self.clean[table]
        # Only a message can gain text in place, when its session log is read again.
        changed = {n for n, _ in _session_changes(tables) - self.session_changes}
        return frozenset(x for x in self.clean[table] if x >> SESSION_SHIFT not in changed)


def matching_rows(
    tables: Tables, table: LargeTable, matcher: ValueMatcher, prescan: Prescan | None = None
) -> list[int]:
    """Return the rowids whose text contains a match. `prescan` must be for the same value."""
    query, execute = f"SELECT rowid, {_TEXT_COLUMNS[table]} FROM {table}", tables.connection.execute
    if prescan is None:
        return matching_keys(execute(query), matcher)
    rest = json.dumps(sorted(_rowids(tables, table) - prescan.still_clean(tables, table)))
    rows = execute(f"{query} WHERE rowid IN (SELECT value FROM json_each(?))", (rest,))
    return matching_keys(rows, matcher)


def matching_keys(rows: Iterable[Any], matcher: ValueMatcher) -> list[int]:
    """Return the first column of each row whose other columns contain a match."""
    return [key for key, *texts in rows if matcher.matches("\0".join(filter(None, texts)))]


def _rowids(tables: Tables, table: LargeTable) -> frozenset[int]:
    query = f"SELECT json_group_array(rowid) FROM {table}"
    return frozenset(json.loads(tables.connection.execute(query).get))


def _session_changes(tables: Tables) -> frozenset[tuple[int, int]]:
    return frozenset(tables.connection.execute("SELECT n, changes FROM sessions"))
