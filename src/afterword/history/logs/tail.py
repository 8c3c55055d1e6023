"""Reads the last turns of a log from its end, in a time that does not grow with the log."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from afterword.errors import InvalidInput
from afterword.history.logs.claude_code import ClaudeCodeReader
from afterword.history.logs.codex import CodexReader
from afterword.history.logs.events import Header, Said, TurnStart
from afterword.history.logs.fields import Clock, Row
from afterword.history.logs.reading import first_row
from afterword.text.lines import parse_object

MOST_BYTES = 64 * 1024 * 1024
_BLOCK_BYTES = 256 * 1024


@dataclass
class Tail:
    turns: list[list[Said]] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    """The names of the tools that the last turn called."""
    lines: list[bytes] = field(default_factory=list)

    def mentions(self, word: str) -> bool:
        return any(word.encode() in line for line in self.lines)


def read_tail(path: Path, header: Header, since: float) -> Tail:
    """Whole turns, back to one that began by `since`, as far as `MOST_BYTES` allow.

    They have the keys that `read_log` gives. What cannot be read is left for that to report.
    Raises OSError.
    """
    kind = CodexReader if header.host == "codex" else ClaudeCodeReader
    rows: list[tuple[bytes, Row]] = []
    whole = 0
    with path.open("rb") as file:
        for line in _backwards(file):
            if line is None:
                whole = len(rows)
                break
            with suppress(InvalidInput):
                row: Row = parse_object(line)
                rows.append((line, row))
                if kind.opens_turn(row):
                    whole = len(rows)
                    if _time_of(row) <= since:
                        break
    reader, tail = kind(Clock(datetime.now(UTC))), Tail()
    # A rollout that lost its header begins with some other row, which must not be read twice.
    if kind is CodexReader and (first := first_row(path)).get("type") == "session_meta":
        reader.read(first)
    for line, row in reversed(rows[:whole]):
        for item in reader.read(row):
            if isinstance(item, TurnStart):
                tail.turns.append([])
                tail.tools.clear()
            elif isinstance(item, Said):
                tail.turns[-1].append(item)
        tail.tools += kind.tools_called(row)
        tail.lines.append(line)
    return tail


def _time_of(row: Row) -> float:
    clock = Clock(datetime.now(UTC))
    clock.see(row.get("timestamp"))
    return clock.now().timestamp()


def _backwards(file: IO[bytes]) -> Iterator[bytes | None]:
    """The lines from the last, and then None if the start of the file was reached."""
    position = file.seek(0, os.SEEK_END)
    limit, rest = position - MOST_BYTES, b""
    while position > max(limit, 0):
        # Doubling within a long line keeps the copying linear.
        size = min(position, max(_BLOCK_BYTES, len(rest)))
        position = file.seek(position - size)
        rest, *lines = (file.read(size) + rest).split(b"\n")
        yield from reversed(lines)
    if position == 0:
        yield from (rest, None)
