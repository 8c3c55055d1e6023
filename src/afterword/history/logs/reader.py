"""Tells the formats apart, and holds every one of them to the same order and limits."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import IO

from afterword.history.logs.claude_code import ClaudeCodeReader
from afterword.history.logs.codex import CodexReader
from afterword.history.logs.events import Gap, Header, Item, Said
from afterword.history.logs.fields import Clock, Row, name, unknown
from afterword.history.logs.harness import HarnessReader
from afterword.history.logs.log_file import read_rows

_Reader = HarnessReader | CodexReader | ClaudeCodeReader
_Rows = Iterator[tuple[int, Row | Gap]]

_READERS: tuple[type[_Reader], ...] = (HarnessReader, CodexReader, ClaudeCodeReader)
_OPENING_ROWS = 50
_MAX_BAD_ROWS = 20
_MAX_UNKNOWN_TYPES = 100
_NOT_A_LOG = Gap("unsupported format", "not a Harness, Claude Code or Codex log in UTF-8")


def read_log(path: Path, progress: Callable[[int], None] | None = None) -> Iterator[Item]:
    """The header, if there is one, and then the conversation. A bad file gives gaps, not errors.

    `progress` is given the number of the file's bytes read so far.
    """
    return _header_first(_with_few_gaps(_items(path, progress)))


def is_log(path: Path) -> bool:
    """Whether the file begins like a host's session log."""
    try:
        with _open(path) as file:
            return _recognize(read_rows(file))[0] is not None
    except OSError:
        return False


def header_of(path: Path) -> Header | None:
    """None if the log cannot be read, or does not say yet whose it is."""
    first = next(read_log(path), None)
    return first if isinstance(first, Header) else None


def first_row(path: Path) -> Row:
    """Empty if there is none."""
    with suppress(OSError), _open(path) as file:
        for _, row in read_rows(file):
            return {} if isinstance(row, Gap) else row
    return {}


def _open(path: Path) -> IO[bytes]:
    # Opening a named pipe would wait for a writer.
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "not a regular file, or a folder that cannot be listed")
    return path.open("rb")


def _recognize(rows: _Rows) -> tuple[type[_Reader] | None, list[tuple[int, Row | Gap]]]:
    """The format, and the rows that were used up to find it."""
    opening: list[tuple[int, Row | Gap]] = []
    for number, row in rows:
        if not isinstance(row, Gap):
            if "text" in row and "sessionId" not in row:
                return None, [(number, _NOT_A_LOG)]
            for reader in _READERS:
                if reader.recognizes(row):
                    return reader, [*opening, (number, row)]
            row = unknown(name(row, "type"))
        opening.append((number, row))
        if len(opening) == _OPENING_ROWS:
            break
    return None, opening


def _items(path: Path, progress: Callable[[int], None] | None) -> Iterator[Item]:
    try:
        with _open(path) as file:
            rows = read_rows(file, progress)
            format_, opening = _recognize(rows)
            if format_:
                yield from _read(format_(Clock(_modified(file))), chain(opening, rows))
            elif opening:
                yield _why_unrecognized(*opening[0])
    except OSError as error:
        yield Gap("read failure", error.strerror or "the file cannot be read")


def _why_unrecognized(number: int, first: Row | Gap) -> Gap:
    if isinstance(first, Gap) and first.reason in ("torn row", "oversized row", "read failure"):
        return replace(first, line=number)
    return _NOT_A_LOG


def _modified(file: IO[bytes]) -> datetime:
    try:
        return datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
    except (ValueError, OverflowError):
        return datetime.now(UTC)


def _read(reader: _Reader, rows: _Rows) -> Iterator[Item]:
    for number, row in rows:
        for item in [row] if isinstance(row, Gap) else reader.read(row):
            if isinstance(item, Gap):
                yield replace(item, line=number)
                if item.reason == "unsupported format":
                    return
            elif isinstance(item, Said):
                item.line = number
                yield item
            else:
                yield item
    yield from reader.finish()


def _with_few_gaps(items: Iterable[Item]) -> Iterator[Item]:
    types: set[str] = set()
    bad_rows, left_out = 0, False
    for item in items:
        if isinstance(item, Gap) and item.reason == "unknown event":
            if item.detail in types:
                continue
            if len(types) == _MAX_UNKNOWN_TYPES:
                left_out = True
                continue
            types.add(item.detail)
        elif isinstance(item, Gap) and item.reason in ("malformed row", "oversized row"):
            bad_rows += 1
            if bad_rows > _MAX_BAD_ROWS:
                left_out = True
                continue
        yield item
    if left_out:
        # Without the count, so that the gap is the same one when the file has grown.
        yield Gap("malformed row", "more rows could not be read than are listed")


def _header_first(items: Iterator[Item]) -> Iterator[Item]:
    """Gaps wait for the header, so that the caller knows whose they are."""
    waiting: list[Item] = []
    for item in items:
        if isinstance(item, Header):
            yield item
            if item.is_subagent:
                return
            break
        waiting.append(item)
    yield from waiting
    yield from items
