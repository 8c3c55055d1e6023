"""Reads the last turns of a session log backwards, in time independent of the log's length."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.history.logs.events import Item, LogGap, SessionHeader, TurnStart
from afterword.history.logs.fields import Row, RowClock
from afterword.history.logs.parser import parser_of, source_of
from afterword.history.logs.reader import first_row
from afterword.text.jsonl import parse_row

MAX_TAIL_BYTES = 64 * 1024 * 1024


@dataclass
class Tail:
    """The last turns of a session log, parsed and as raw lines."""

    turns: list[list[Item]] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    """The names of the tools that the last turn called."""
    lines: list[bytes] = field(default_factory=list)
    is_whole: bool = False
    """Whether these are all of the log's turns."""
    has_ended: bool = False
    """Whether a row after the last turn's messages shows that it is logged in full."""

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            if isinstance(item, TurnStart):
                self.turns.append([])
                self.tools.clear()
            elif self.turns and not isinstance(item, LogGap):
                self.turns[-1].append(item)
                self.has_ended = False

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
    whole_turn_rows, is_early_enough, is_whole = 0, False, False
    for line in source_of(path).reverse_lines(MAX_TAIL_BYTES):
        if line is None:
            is_whole = not is_early_enough
            whole_turn_rows = len(rows) if is_whole else whole_turn_rows
            break
        with suppress(InvalidInput):
            row: Row = parse_row(line)
            rows.append((line, row))
            can_begin = format_.opens_turn(row) and not lookback.may_be_copy(row)
            is_kept = can_begin and (not is_early_enough or lookback.is_rewound(row))
            lookback.see(row, is_kept_turn=is_kept)
            if is_kept:
                whole_turn_rows = len(rows)
                is_early_enough |= _time_of(row) <= since
            if is_early_enough and not lookback.is_open():
                break
    parser, tail = format_(RowClock(datetime.now(UTC))), Tail(is_whole=is_whole)
    # A log that lost its header begins with some other row, which must not be read twice.
    if format_.header_type and (first := first_row(path)).get("type") == format_.header_type:
        parser.read(first)
    for line, row in reversed(rows[:whole_turn_rows]):
        tail.add(parser.read(row))
        tail.has_ended |= format_.ends_turn(row)
        tail.tools += format_.tools_called(row)
        tail.lines.append(line)
    tail.add(parser.finish())
    return tail


def _time_of(row: Row) -> float:
    clock = RowClock(datetime.now(UTC))
    clock.see(row.get("timestamp"))
    return clock.now().timestamp()
