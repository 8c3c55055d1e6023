"""Reads the facts and messages of a TencentDB `vectors.db`, in either of its layouts.

Its full-text indexes are not used. One layout indexes a Chinese sentence as a single token, and the
other uses a word segmenter that we do not have.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import apsw

from afterword.errors import InvalidInput
from afterword.store.external.readonly_sqlite import (
    MAX_VALUE_BYTES,
    corrupt_error,
    incompatible_error,
)
from afterword.text.date_formats import parse_time
from afterword.text.date_ranges import BEGINNING, FOREVER, DateRange
from afterword.text.escaping import replace_invalid_characters

FACTS, MESSAGES = "l1", "l0"

# Each layer's table, its text column, and its possible time columns, best first.
_LAYERS = {
    FACTS: (
        "l1_records",
        "content",
        ("timestamp", "timestamp_start", "timestamp_str", "updated_time", "created_time"),
    ),
    MESSAGES: ("l0_conversations", "message_text", ("timestamp", "recorded_at")),
}
_MIN_TIME, _MAX_TIME = int(BEGINNING.timestamp()), int(FOREVER.timestamp())


class RowAddress(NamedTuple):
    """The location of a row: its layer (facts or messages) and its rowid."""

    layer: str
    rowid: int


@dataclass(frozen=True)
class TencentDBRow:
    """A fact or a message."""

    id: str
    role: str | None
    """None for a fact."""
    text: str
    time: datetime


@dataclass(frozen=True)
class SourceStats:
    """One source's row counts and date range."""

    facts: int = 0
    messages: int = 0
    first: datetime | None = None
    last: datetime | None = None


class TencentDBReader:
    """Queries on one database. Only `source_stats` and `check` ignore the filters."""

    def __init__(
        self,
        connection: apsw.Connection,
        path: Path,
        session_keys: Sequence[str] = (),
        date_range: DateRange | None = None,
        *,
        users_only: bool = False,
    ) -> None:
        self._connection = connection
        self._path = path
        connection.create_scalar_function("parse_time", _parse_seconds, 1, deterministic=True)
        self._layers = {x: query for x in _LAYERS if (query := self._layer_query(x))}
        if not self._layers:
            raise incompatible_error(path, "it has neither l1_records nor l0_conversations")
        self._values: dict[str, str | float] = {"keys": json.dumps(list(session_keys))}
        self._filter = "session_key IN (SELECT value FROM json_each(:keys))"
        self._filter += f" AND size BETWEEN 1 AND {MAX_VALUE_BYTES} AND record_id NOT NULL"
        if users_only:
            self._filter += " AND (role IS NULL OR role = 'user')"
        if date_range:
            self._filter += " AND time >= :start AND time < :end"
            self._values |= {
                "start": date_range.start.timestamp(),
                "end": date_range.end.timestamp(),
            }

    def check(self) -> None:
        """Read every page of the two tables."""
        for layer in self._layers:
            if self._connection.execute(f"PRAGMA quick_check({_LAYERS[layer][0]})").get != "ok":
                raise corrupt_error(self._path)

    def source_stats(self) -> dict[str, SourceStats]:
        """Return the counts and date range of every source, by session key. No text is read."""
        rows = " UNION ALL ".join(
            f"""SELECT session_key, '{layer}' AS layer, count(*) AS n, min(time) AS first,
                       max(time) AS last
                FROM (SELECT session_key, time FROM ({query}) LIMIT -1) GROUP BY session_key"""
            for layer, query in self._layers.items()
        )
        result = self._connection.execute(
            f"""SELECT CAST(session_key AS TEXT), total(n) FILTER (WHERE layer = '{FACTS}'),
                       sum(n), min(first), max(last)
                FROM ({rows}) WHERE session_key NOT NULL GROUP BY 1"""
        )
        return {
            key: SourceStats(
                int(facts), count - int(facts), _to_datetime(first), _to_datetime(last)
            )
            for key, facts, count, first, last in result
        }

    def match_prefixes(
        self, prefixes: Sequence[Sequence[str]]
    ) -> tuple[dict[int, list[RowAddress]], int]:
        """Scan for word prefixes. Returns the matching rows by bit mask, and the total row count.

        Bit n of a mask is set if the row matches the nth prefix. Each prefix is given as its
        spelling variants, and there can be up to 60. Facts come first.
        """
        values, bits = dict(self._values), ["0"]
        for number, variants in enumerate(prefixes):
            conditions = []
            for variant in variants:
                name = f"v{len(values)}"
                values[name] = variant
                conditions.append(_prefix_condition(name, variant))
            bits.append(f"(CASE WHEN {' OR '.join(conditions)} THEN {1 << number} ELSE 0 END)")
        groups: dict[int, list[RowAddress]] = defaultdict(list)
        size = 0
        for layer, query in self._layers.items():
            result = self._connection.execute(
                f"SELECT {' + '.join(bits)}, n FROM ({query}) WHERE {self._filter}", values
            )
            rows: list[tuple[int, int]] = list(result)
            size += len(rows)
            for mask, rowid in reversed(rows):
                if mask:
                    groups[mask].append(RowAddress(layer, rowid))
        return groups, size

    def latest(self, limit: int) -> Iterator[RowAddress]:
        """Yield the newest `limit` facts, and the newest `limit` messages."""
        for layer, query in self._layers.items():
            result = self._connection.execute(
                f"SELECT n FROM ({query}) WHERE {self._filter} ORDER BY time DESC LIMIT {limit:d}",
                self._values,
            )
            yield from (RowAddress(layer, rowid) for (rowid,) in result)

    def with_id(self, prefix: str) -> Iterator[RowAddress]:
        for layer, query in self._layers.items():
            result = self._connection.execute(
                f"SELECT n, record_id FROM ({query}) WHERE {self._filter}", self._values
            )
            for rowid, record_id in result:
                if _row_id(layer, record_id).startswith(prefix):
                    yield RowAddress(layer, rowid)

    def get(self, address: RowAddress) -> TencentDBRow:
        """Read a row. One without a date gets the file's modification time."""
        result = self._connection.execute(
            f"""SELECT record_id, role, CAST(text AS BLOB), time
                FROM ({self._layers[address.layer]}) WHERE n = :n AND {self._filter}""",
            self._values | {"n": address.rowid},
        ).get
        if result is None:
            raise corrupt_error(self._path)  # An index names a row that its table does not have.
        record_id, role, data, seconds = result
        text = replace_invalid_characters(
            data.decode(self._connection.pragma("encoding"), "replace")
        )
        time = _to_datetime(seconds) or datetime.fromtimestamp(self._path.stat().st_mtime, UTC)
        return TencentDBRow(_row_id(address.layer, record_id), role, text, time)

    def _layer_query(self, layer: str) -> str | None:
        """Return a query for the layer with the same columns in both layouts.

        None if the file lacks the layer's table.
        """
        table, text, dates = _LAYERS[layer]
        is_stored = self._connection.execute(
            """SELECT type = 'table' AND rootpage > 0 FROM sqlite_schema
               WHERE lower(name) = ? AND type != 'trigger'""",
            (table,),
        ).get
        if is_stored is None:
            return None
        # A view, a virtual table or a computed column would run the file's own code.
        if not is_stored:
            raise incompatible_error(self._path, f"{table} is not a plain table")
        listed = self._connection.execute(f"PRAGMA table_xinfo({table})")
        columns = {name.lower() for _, name, *_, hidden in listed if not hidden}
        needed = {"record_id", "session_key", text, *(["role"] if layer == MESSAGES else [])}
        if missing := sorted(needed - columns):
            raise incompatible_error(self._path, f"{table} has no {missing[0]}")
        role = "iif(lower(role) = 'user', 'user', 'assistant')" if layer == MESSAGES else "NULL"
        times = ", ".join([*(_timestamp_sql(x) for x in dates if x in columns), "NULL", "NULL"])
        return f"""SELECT _rowid_ AS n, CAST(record_id AS BLOB) AS record_id, session_key,
                          {role} AS role, {text} AS text, octet_length({text}) AS size,
                          coalesce({times}) AS time
                   FROM {table}"""


def _prefix_condition(name: str, variant: str) -> str:
    """Return SQL for whether a word of the text starts with `variant`.

    Only letters and digits are put into a pattern.
    """
    if not re.fullmatch("[a-z0-9]+", variant):
        return f"instr(lower(text), :{name})" if variant.isascii() else f"instr(text, :{name})"
    # LIKE is the fast prefilter. The rest stops "port" from matching "import", but not "httpPort".
    return f"""(text LIKE '%{variant}%' AND (' ' || lower(text) GLOB '*[^a-z]{variant}*'
                OR instr(text, '{variant.capitalize()}')))"""


def _timestamp_sql(column: str) -> str:
    """Return SQL for the column as Unix seconds, or NULL. The two usual formats avoid Python."""
    return f"""CASE
        WHEN typeof({column}) = 'integer' AND {column} BETWEEN 1e11 AND {_MAX_TIME}000
            THEN {column} / 1000
        WHEN {column} GLOB '2*Z' THEN unixepoch({column})
        WHEN octet_length({column}) BETWEEN 8 AND 40 THEN parse_time(CAST({column} AS TEXT)) END"""


def _parse_seconds(*values: object) -> float | None:
    with suppress(InvalidInput):
        return parse_time(values[0], "time").timestamp()
    return None


def _to_datetime(seconds: float | None) -> datetime | None:
    return (
        datetime.fromtimestamp(seconds, UTC)
        if seconds and _MIN_TIME < seconds < _MAX_TIME
        else None
    )


def _row_id(layer: str, record_id: bytes) -> str:
    """Return a row's id. Its first 16 digits are those that the file's earlier reader cited."""
    return hashlib.sha256(layer.encode() + b"\0" + record_id).hexdigest()[:32]
