"""Reads the last turns of a session log backwards, in time independent of the log's length."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from afterword.errors import InvalidInput
from afterword.history.logs.events import Item, LogGap, SessionHeader, TurnStart
from afterword.history.logs.fields import Row, RowClock
from afterword.history.logs.parser import parser_of
from afterword.history.logs.reader import first_row
from afterword.text.jsonl import parse_row

MAX_TAIL_BYTES = 64 * 1024 * 1024
_BLOCK_BYTES = 256 * 1024


@dataclass
class Tail:
    """The last turns of a session log, parsed and as raw lines."""

    turns: list[list[Item]] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    """The names of the tools that the last turn called."""
    lines: list[bytes] = field(default_factory=list)

    def mentions(self, word: str) -> bool:
        return any(word.encode() in line for line in self.lines)


def read_tail(path: Path, header: SessionHeader, since: float) -> Tail:
    """Read whole turns back to one that began by `since`, as far as `MAX_TAIL_BYTES` allow.

    Earlier turns are included if these rewind them. Messages get the same keys as from `read_log`,
    which is also left to report unreadable rows. Raises OSError.
    """
    format_ = parser_of(header.host)
    lookback = format_.lookback()
    rows: list[tuple[bytes, Row]] = []
    whole_turn_rows, is_early_enough = 0, False
    with path.open("rb") as file:
        for line in _reverse_lines(file):
            if line is None:
                whole_turn_rows = whole_turn_rows if is_early_enough else len(rows)
                break
            with suppress(InvalidInput):
                row: Row = parse_row(line)
                rows.append((line, row))
                is_kept = format_.opens_turn(row) and (
                    not is_early_enough or lookback.is_rewound(row)
                )
                lookback.see(row, is_kept_turn=is_kept)
                if is_kept:
                    whole_turn_rows = len(rows)
                    is_early_enough |= _time_of(row) <= since
                if is_early_enough and not lookback.is_open():
                    break
    parser, tail = format_(RowClock(datetime.now(UTC))), Tail()
    # A log that lost its header begins with some other row, which must not be read twice.
    if format_.header_type and (first := first_row(path)).get("type") == format_.header_type:
        parser.read(first)
    for line, row in reversed(rows[:whole_turn_rows]):
        for item in parser.read(row):
            if isinstance(item, TurnStart):
                tail.turns.append([])
                tail.tools.clear()
            elif tail.turns and not isinstance(item, LogGap):
                tail.turns[-1].append(item)
        tail.tools += format_.tools_called(row)
        tail.lines.append(line)
    return tail


def _time_of(row: Row) -> float:
    clock = RowClock(datetime.now(UTC))
    clock.see(row.get("timestamp"))
    return clock.now().timestamp()


def _reverse_lines(file: IO[bytes]) -> Iterator[bytes | None]:
    """Yield the lines in reverse, and then None if the start of the file was reached."""
    position = file.seek(0, os.SEEK_END)
    limit, rest = position - MAX_TAIL_BYTES, b""
    while position > max(limit, 0):
        # Doubling within a long line keeps the copying linear.
        size = min(position, max(_BLOCK_BYTES, len(rest)))
        position = file.seek(position - size)
        rest, *lines = (file.read(size) + rest).split(b"\n")
        yield from reversed(lines)
    if position == 0:
        yield from (rest, None)
