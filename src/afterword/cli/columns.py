"""Prints search results as columns without Rich, which is slow to import."""

import os
import sys
from collections.abc import Iterator, Sequence
from itertools import accumulate
from unicodedata import east_asian_width

from afterword.cli.output import say
from afterword.text.escaping import escape_controls

_MIN_TEXT_WIDTH = 60
_DEFAULT_WIDTH = 80
_GAP = "  "
_INDENT = "    "


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    """Print a heading and rows. In a terminal the last column wraps, below its row if need be."""
    rows = [[escape_controls(cell).expandtabs() for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*(x[:-1] for x in rows), strict=True)]
    margin, columns = sum(widths) + len(_GAP) * len(widths), _terminal_width()
    is_narrow = columns is not None and columns - margin < _MIN_TEXT_WIDTH
    indent = _INDENT if is_narrow else " " * margin
    for number, (*cells, text) in enumerate(rows):
        start = "".join(
            x + " " * (n - _width(x)) + _GAP for x, n in zip(cells, widths, strict=True)
        )
        lines = text.split("\n")
        if columns:
            lines = [x for line in lines for x in _wrap(line, max(columns - len(indent), 2))]
        if is_narrow:
            say(start.rstrip(), *(indent + x for x in lines if number))
        else:
            say(start + f"\n{indent}".join(lines))


def _terminal_width() -> int | None:
    if not sys.stdout.isatty():
        return None
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or _DEFAULT_WIDTH
    except OSError:
        return _DEFAULT_WIDTH


def _wrap(line: str, width: int) -> Iterator[str]:
    """Break at spaces where there are any. `textwrap` takes no account of wide characters."""
    while _width(line) > width:
        fitting = sum(end <= width for end in accumulate(map(_width, line)))
        space = line.rfind(" ", 1, fitting + 1)
        cut = space if space > 0 else fitting
        yield line[:cut]
        line = line[cut:].lstrip(" ")
    yield line


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
