"""Command output: JSON for programs, tables and text for people."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from datetime import datetime
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

from afterword.cli.wording import UNREVIEWED, labelled_parts, to_person, trust_label
from afterword.host_specs.shell_caller import shell_caller
from afterword.records import Excerpt, Hit, Progress, Record, Scope, Trust, as_dict
from afterword.text.escaping import escape_controls
from afterword.text.secrets import redact
from afterword.text.titles import starts_with_title, truncate

if TYPE_CHECKING:
    from rich.console import Console

HIT_HEADINGS = ("Id", "Date", "Trust", "Kind")

_EXCERPT_LENGTH = 240
_MIN_PART_LENGTH = 150
_STYLES = {
    "confirmed": "green",
    "ok": "green",
    UNREVIEWED: "yellow",
    "history": "blue",
    **dict.fromkeys(("locked", "corrupt", "missing", "incompatible", "unsafe path"), "red"),
    **dict.fromkeys(("timeout", "failed", "unknown"), "red"),
}
_PIPE_WIDTH = 200
_MIN_WRAP_WIDTH = 20
_GAP = "  "


def print_json(result: object) -> None:
    # JSON escapes most control characters by itself. The rest are escaped in the same way.
    print(escape_controls(json.dumps(result, ensure_ascii=False, indent=2, default=_json_default)))


def record_json(record: Record) -> dict[str, Any]:
    """Return a record's fields, redacting secrets that rules added since it was stored detect."""
    fields = as_dict(record)
    if isinstance(record, Excerpt):
        fields |= {"text": record.text, "parts": [(x.role, redact(x.text)) for x in record.parts]}
    return fields | {name: redact(fields[name]) for name in fields.keys() & {"title", "text"}}


def say(*lines: str | None) -> None:
    """Print lines to stdout, skipping None and escaping control characters in stored text."""
    print(escape_controls("\n".join(line for line in lines if line is not None)))


def warn(message: str) -> None:
    """Print to stderr, escaping control characters."""
    print(escape_controls(message), file=sys.stderr)


def for_reader(message: str) -> str:
    """Word one of the library's messages for whoever runs this command."""
    return message if shell_caller("cli").is_agent else to_person(message)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, wrap: int = -1) -> None:
    """Print a table. Only column `wrap` wraps, and a header of empty headings is omitted."""
    # Rich's own table measures and renders each cell several times, which takes 0.3 ms a row.
    from rich.cells import cell_len
    from rich.segment import Segment, Segments
    from rich.text import Text

    console, wrap = _console(), wrap % len(headings)
    styled = [[(x, "bold") for x in headings]] if any(headings) else []
    styled += ([(escape_controls(x), _STYLES.get(x, "")) for x in row] for row in rows)
    cells = [[text.expandtabs().split("\n") for text, _ in row] for row in styled]
    widths = [max(map(cell_len, chain(*column))) for column in zip(*cells, strict=True)]
    if not widths:
        return
    room = console.width - sum(widths) + widths[wrap] - len(_GAP) * (len(widths) - 1)
    widths[wrap] = min(widths[wrap], max(room, _MIN_WRAP_WIDTH))
    segments = []
    for row, lines_by_column in zip(styled, cells, strict=True):
        if max(map(cell_len, lines_by_column[wrap])) > widths[wrap]:
            wrapped = Text(row[wrap][0]).wrap(console, widths[wrap], overflow="fold")
            lines_by_column[wrap] = [line.plain.rstrip() for line in wrapped]
        for line in zip_longest(*lines_by_column, fillvalue=""):
            for text, width, (_, style) in zip(line, widths, row, strict=True):
                segments.append(Segment(text, console.get_style(style) if style else None))
                segments.append(Segment(" " * (width - cell_len(text)) + _GAP))
            segments.append(Segment.line())
    with console.capture() as captured:
        console.print(Segments(segments), crop=False)
    print("\n".join(line.rstrip() for line in captured.get().split("\n")), end="")


def hit_cells(
    hit: Hit, *, with_text: bool = True, why: bool = False, for_agent: bool = False
) -> list[str]:
    """Return a hit's table row. With `why`, include each retriever's share of the score."""
    labels = ["personal", *hit.marks] if hit.scope is Scope.PERSONAL else list(hit.marks)
    # Each part is shortened by itself, or a long question would push out its answer.
    texts = [hit.text] if for_agent else labelled_parts(hit)
    length = max(_EXCERPT_LENGTH // len(texts), _MIN_PART_LENGTH)
    lines = [truncate(text, length) for text in texts] if with_text else []
    if not (with_text and starts_with_title(hit.text, hit.title)):
        lines.insert(0, hit.title)
    if labels and len(texts) > 1 and with_text:
        # After the first part, they would read as words of it.
        lines.append(f"({', '.join(labels)})")
    elif labels:
        lines[0] += f" ({', '.join(labels)})"
    if hit.trust is Trust.EXTERNAL and hit.ref:
        lines.append(hit.ref)
    if why:
        parts = ", ".join(f"{retriever} {part:+.2f}" for retriever, part in hit.why.items())
        lines.append(f"score {hit.score:.2f}: {parts}")
    trust = hit.trust if for_agent else trust_label(hit.trust)
    return [hit.short_id, hit.date, trust, hit.kind, "\n".join(lines)]


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    """Yield a callback that draws a progress bar for each stage, or None if stderr is no TTY."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as rich_progress
    from rich.console import Console

    with ExitStack() as stack:
        bars = rich_progress.Progress(console=Console(stderr=True))
        tasks: dict[str, rich_progress.TaskID] = {}

        def advance(stage: str, done: int, total: int) -> None:
            if not tasks:
                # Only now, since a live display would erase a prompt.
                stack.enter_context(bars)
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total or None)

        yield advance


def _console() -> "Console":
    from rich.console import Console  # Slow to import, and JSON needs none of it.

    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def _json_default(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value) and not isinstance(value, type):
        return as_dict(value)
    raise TypeError(type(value).__name__)
