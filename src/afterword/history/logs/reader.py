"""Detects a session log's format and parses it, with one item order and gap limit for all hosts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from afterword.history.logs.events import Item, LogGap, LoggedMessage, SessionHeader
from afterword.history.logs.fields import Row, RowClock, name_field, unknown_type_gap
from afterword.history.logs.log_source import LogSource, Rows
from afterword.history.logs.parser import LogParser, all_parsers, source_of
from afterword.host_specs.registry import HOST_SPECS, LOG_SPECS, either

_DETECTION_ROWS = 50
_MAX_BAD_ROWS = 20
_MAX_UNKNOWN_TYPES = 100
_TITLES = [logs.title or HOST_SPECS[host].title for host, logs in LOG_SPECS.items()]
_NOT_A_LOG = LogGap("unsupported format", f"not a {either(_TITLES)} log in UTF-8")


def read_log(path: Path, progress: Callable[[int], None] | None = None) -> Iterator[Item]:
    """Yield the header, if any, and then the conversation. A bad file yields gaps, not errors.

    `progress` is called with the number of the file's bytes read so far.
    """
    return _header_first(_limit_gaps(_items(path, progress)))


def is_log(path: Path) -> bool:
    """Whether the file begins like a host's session log, or is a database of them."""
    source = source_of(path)
    try:
        return source.sessions() is not None or _detect_format(source.rows())[0] is not None
    except OSError:
        return False


def header_of(path: Path) -> SessionHeader | None:
    """Return the log's header, or None if it is unreadable or does not identify its session yet."""
    first = next(read_log(path), None)
    return first if isinstance(first, SessionHeader) else None


def first_row(path: Path) -> Row:
    """Return the log's first row, or an empty one if that is missing or unreadable."""
    with suppress(OSError):
        for _, row in source_of(path).rows():
            return {} if isinstance(row, LogGap) else row
    return {}


def _detect_format(rows: Rows) -> tuple[type[LogParser] | None, list[tuple[int, Row | LogGap]]]:
    """Return the parser for the format, and the rows that were consumed to detect it."""
    first_rows: list[tuple[int, Row | LogGap]] = []
    for number, row in rows:
        if not isinstance(row, LogGap):
            if "text" in row and "sessionId" not in row:
                return None, [(number, _NOT_A_LOG)]
            for parser in all_parsers():
                if parser.recognizes(row):
                    return parser, [*first_rows, (number, row)]
            row = unknown_type_gap(name_field(row, "type"))
        first_rows.append((number, row))
        if len(first_rows) == _DETECTION_ROWS:
            break
    return None, first_rows


def _items(path: Path, progress: Callable[[int], None] | None) -> Iterator[Item]:
    source = source_of(path)
    try:
        rows = source.rows(progress)
        format_, first_rows = _detect_format(rows)
        if format_:
            parser = format_(RowClock(_modification_time(source)))
            yield from _read(parser, chain(first_rows, rows), path)
        elif first_rows:
            yield _why_unrecognized(*first_rows[0])
    except OSError as error:
        yield LogGap("read failure", error.strerror or "the file cannot be read")


def _why_unrecognized(number: int, first: Row | LogGap) -> LogGap:
    if isinstance(first, LogGap) and first.reason in ("torn row", "oversized row", "read failure"):
        return replace(first, line=number)
    return _NOT_A_LOG


def _modification_time(source: LogSource) -> datetime:
    try:
        return datetime.fromtimestamp(source.status().modified, UTC)
    except (ValueError, OverflowError):
        return datetime.now(UTC)


def _read(parser: LogParser, rows: Rows, path: Path) -> Iterator[Item]:
    for number, row in rows:
        for item in [row] if isinstance(row, LogGap) else parser.read(row):
            if isinstance(item, LogGap):
                yield replace(item, line=number)
                if item.reason == "unsupported format":
                    return
            elif isinstance(item, LoggedMessage):
                item.line = number
                yield item
            elif isinstance(item, SessionHeader) and item.cwd is None:
                yield replace(item, cwd=parser.find_folder(path))
            else:
                yield item
    yield from parser.finish()


def _limit_gaps(items: Iterable[Item]) -> Iterator[Item]:
    """Report each unknown type once, and cap the number of unknown types and bad rows."""
    types: set[str] = set()
    bad_rows, has_omitted = 0, False
    for item in items:
        if isinstance(item, LogGap) and item.reason == "unknown event":
            if item.detail in types:
                continue
            if len(types) == _MAX_UNKNOWN_TYPES:
                has_omitted = True
                continue
            types.add(item.detail)
        elif isinstance(item, LogGap) and item.reason in ("malformed row", "oversized row"):
            bad_rows += 1
            if bad_rows > _MAX_BAD_ROWS:
                has_omitted = True
                continue
        yield item
    if has_omitted:
        # Without the count, so that the gap is the same one when the file has grown.
        yield LogGap("malformed row", "more rows could not be read than are listed")


def _header_first(items: Iterator[Item]) -> Iterator[Item]:
    """Buffer gaps until the header, so that the caller knows their session.

    A subagent's log ends after its header.
    """
    buffered: list[Item] = []
    for item in items:
        if isinstance(item, SessionHeader):
            yield item
            if item.is_subagent:
                return
            break
        buffered.append(item)
    yield from buffered
    yield from items
