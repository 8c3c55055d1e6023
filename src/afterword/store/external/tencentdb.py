"""The facts and messages of a TencentDB `vectors.db`, in either of its layouts.

Its full-text indexes are not used. One layout holds a Chinese sentence as a single word, and the
other as the words of a segmenter that we do not have.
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
from afterword.store.external.readonly_sqlite import MAX_VALUE_BYTES, damaged, incompatible
from afterword.text.date_ranges import BEGINNING, FOREVER, Period
from afterword.text.display import well_formed
from afterword.text.timestamps import parse_time

FACTS, MESSAGES = "l1", "l0"

# Each layer's table, its text, and the columns that may date a row, best first.
_LAYERS = {
    FACTS: (
        "l1_records",
        "content",
        ("timestamp", "timestamp_start", "timestamp_str", "updated_time", "created_time"),
    ),
    MESSAGES: ("l0_conversations", "message_text", ("timestamp", "recorded_at")),
}
_FIRST, _LAST = int(BEGINNING.timestamp()), int(FOREVER.timestamp())


class Address(NamedTuple):
    layer: str
    rowid: int


@dataclass(frozen=True)
class Row:
    id: str
    role: str | None
    """None for a fact."""
    text: str
    time: datetime


@dataclass(frozen=True)
class Tally:
    facts: int = 0
    messages: int = 0
    first: datetime | None = None
    last: datetime | None = None


class Rows:
    """Only `tallies` and `check` look beyond `session_keys` and `period`."""

    def __init__(
        self,
        connection: apsw.Connection,
        path: Path,
        session_keys: Sequence[str] = (),
        period: Period | None = None,
        *,
        users_only: bool = False,
    ) -> None:
        self._connection = connection
        self._path = path
        connection.create_scalar_function("parse_time", _seconds, 1, deterministic=True)
        self._layers = {x: query for x in _LAYERS if (query := self._select(x))}
        if not self._layers:
            raise incompatible(path, "it has neither l1_records nor l0_conversations")
        self._values: dict[str, str | float] = {"keys": json.dumps(list(session_keys))}
        self._wanted = "session_key IN (SELECT value FROM json_each(:keys))"
        self._wanted += f" AND size BETWEEN 1 AND {MAX_VALUE_BYTES} AND record_id NOT NULL"
        if users_only:
            self._wanted += " AND (role IS NULL OR role = 'user')"
        if period:
            self._wanted += " AND time >= :start AND time < :end"
            self._values |= {"start": period.start.timestamp(), "end": period.end.timestamp()}

    def check(self) -> None:
        """Read every page of the two tables."""
        for layer in self._layers:
            if self._connection.execute(f"PRAGMA quick_check({_LAYERS[layer][0]})").get != "ok":
                raise damaged(self._path)

    def tallies(self) -> dict[str, Tally]:
        """Of every source, by session key. No text is read."""
        rows = " UNION ALL ".join(
            f"""SELECT session_key, '{layer}' AS layer, count(*) AS n, min(time) AS first,
                       max(time) AS last
                FROM (SELECT session_key, time FROM ({query}) LIMIT -1) GROUP BY session_key"""
            for layer, query in self._layers.items()
        )
        found = self._connection.execute(
            f"""SELECT CAST(session_key AS TEXT), total(n * (layer = '{FACTS}')), sum(n),
                       min(first), max(last)
                FROM ({rows}) WHERE session_key NOT NULL GROUP BY 1"""
        )
        return {
            key: Tally(int(facts), count - int(facts), _moment(first), _moment(last))
            for key, facts, count, first, last in found
        }

    def holding(self, needles: Sequence[Sequence[str]]) -> tuple[dict[int, list[Address]], int]:
        """The rows that hold a needle, by which they hold (bit n for the nth), and how many
        rows there are in all. Facts come first.

        A needle is the spellings of one word's start. There can be up to 60.
        """
        values, bits = dict(self._values), ["0"]
        for number, spellings in enumerate(needles):
            tests = []
            for spelling in spellings:
                name = f"v{len(values)}"
                values[name] = spelling
                tests.append(_test(name, spelling))
            bits.append(f"(CASE WHEN {' OR '.join(tests)} THEN {1 << number} ELSE 0 END)")
        groups: dict[int, list[Address]] = defaultdict(list)
        size = 0
        for layer, query in self._layers.items():
            found = self._connection.execute(
                f"SELECT {' + '.join(bits)}, n FROM ({query}) WHERE {self._wanted}", values
            )
            rows: list[tuple[int, int]] = list(found)
            size += len(rows)
            for held, rowid in reversed(rows):
                if held:
                    groups[held].append(Address(layer, rowid))
        return groups, size

    def latest(self, most: int) -> Iterator[Address]:
        """So many facts, and so many messages."""
        for layer, query in self._layers.items():
            found = self._connection.execute(
                f"SELECT n FROM ({query}) WHERE {self._wanted} ORDER BY time DESC LIMIT {most:d}",
                self._values,
            )
            yield from (Address(layer, rowid) for (rowid,) in found)

    def with_id(self, prefix: str) -> Iterator[Address]:
        for layer, query in self._layers.items():
            found = self._connection.execute(
                f"SELECT n, record_id FROM ({query}) WHERE {self._wanted}", self._values
            )
            for rowid, record_id in found:
                if _id(layer, record_id).startswith(prefix):
                    yield Address(layer, rowid)

    def get(self, address: Address) -> Row:
        """A row that has no date gets that of the file."""
        found = self._connection.execute(
            f"""SELECT record_id, role, CAST(text AS BLOB), time
                FROM ({self._layers[address.layer]}) WHERE n = :n AND {self._wanted}""",
            self._values | {"n": address.rowid},
        ).get
        if found is None:
            raise damaged(self._path)  # An index names a row that its table does not have.
        record_id, role, data, seconds = found
        text = well_formed(data.decode(self._connection.pragma("encoding"), "replace"))
        time = _moment(seconds) or datetime.fromtimestamp(self._path.stat().st_mtime, UTC)
        return Row(_id(address.layer, record_id), role, text, time)

    def _select(self, layer: str) -> str | None:
        """The layer under the names that both layouts share. None if the file lacks its table."""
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
            raise incompatible(self._path, f"{table} is not a plain table")
        listed = self._connection.execute(f"PRAGMA table_xinfo({table})")
        columns = {name.lower() for _, name, *_, hidden in listed if not hidden}
        needed = {"record_id", "session_key", text, *["role"] * (layer == MESSAGES)}
        if missing := sorted(needed - columns):
            raise incompatible(self._path, f"{table} has no {missing[0]}")
        role = "iif(lower(role) = 'user', 'user', 'assistant')" if layer == MESSAGES else "NULL"
        times = ", ".join([*(_time_of(x) for x in dates if x in columns), "NULL", "NULL"])
        return f"""SELECT _rowid_ AS n, CAST(record_id AS BLOB) AS record_id, session_key,
                          {role} AS role, {text} AS text, octet_length({text}) AS size,
                          coalesce({times}) AS time
                   FROM {table}"""


def _test(name: str, spelling: str) -> str:
    """Whether a word of the text starts so. Only letters and digits get into a pattern."""
    if not re.fullmatch("[a-z0-9]+", spelling):
        return f"instr(lower(text), :{name})" if spelling.isascii() else f"instr(text, :{name})"
    # LIKE is the quick one. The rest keeps "port" out of "import", but not out of "httpPort".
    return f"""(text LIKE '%{spelling}%' AND (' ' || lower(text) GLOB '*[^a-z]{spelling}*'
                OR instr(text, '{spelling.capitalize()}')))"""


def _time_of(column: str) -> str:
    """Seconds since 1970, or NULL. The two usual spellings do not need Python."""
    return f"""CASE
        WHEN typeof({column}) = 'integer' AND {column} BETWEEN 1e11 AND {_LAST}000
            THEN {column} / 1000
        WHEN {column} GLOB '2*Z' THEN unixepoch({column})
        WHEN octet_length({column}) BETWEEN 8 AND 40 THEN parse_time(CAST({column} AS TEXT)) END"""


def _seconds(*values: object) -> float | None:
    with suppress(InvalidInput):
        return parse_time(values[0], "time").timestamp()
    return None


def _moment(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds and _FIRST < seconds < _LAST else None


def _id(layer: str, record_id: bytes) -> str:
    """It begins with the 16 digits by which the file's earlier reader cited the row."""
    return hashlib.sha256(layer.encode() + b"\0" + record_id).hexdigest()[:32]
