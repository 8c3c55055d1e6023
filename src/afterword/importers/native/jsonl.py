"""Reads a JSON Lines file, such as one in the native format, as one row per line."""

from collections.abc import Iterator
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers.items import ImportIssue, ParsedRow
from afterword.records import Progress
from afterword.text.jsonl import is_blank, parse_object, read_lines

_PROGRESS_INTERVAL_LINES = 500


def read(path: Path, progress: Progress | None = None) -> Iterator[ParsedRow | ImportIssue]:
    with path.open("rb") as stream:
        size = path.stat().st_size
        for number, line in enumerate(read_lines(stream), 1):
            if is_blank(line):
                continue
            try:
                yield ParsedRow(f"line {number}", parse_object(line))
            except InvalidInput as error:
                yield ImportIssue(f"line {number}", str(error), "failed")
            if progress and size and not number % _PROGRESS_INTERVAL_LINES:
                progress("Importing", stream.tell(), size)
        if progress and size:
            progress("Importing", size, size)
