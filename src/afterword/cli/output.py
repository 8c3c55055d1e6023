"""Command output: JSON for programs, tables and text for people."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from afterword.records import Excerpt, Hit, Progress, Record, Scope, Trust
from afterword.text.escaping import escape_controls
from afterword.text.secrets import redact
from afterword.text.titles import starts_with_title, truncate

if TYPE_CHECKING:
    from rich.console import Console

HIT_HEADINGS = ("Id", "Date", "Trust", "Kind")

_EXCERPT_LENGTH = 240
_STYLES = {
    "confirmed": "green",
    "ok": "green",
    "agent": "yellow",
    "pending": "magenta",
    "history": "blue",
    **dict.fromkeys(("locked", "corrupt", "missing", "incompatible", "unsafe path"), "red"),
    **dict.fromkeys(("timeout", "failed", "unknown"), "red"),
}
_PIPE_WIDTH = 200


def print_json(result: object) -> None:
    # JSON escapes most control characters by itself. The rest are escaped in the same way.
    print(escape_controls(json.dumps(result, ensure_ascii=False, indent=2, default=_json_default)))


def record_json(record: Record) -> dict[str, Any]:
    """Return a record's fields, redacting secrets that rules added since it was stored detect."""
    fields = asdict(record)
    if isinstance(record, Excerpt):
        fields |= {"text": record.text, "parts": [(x.role, redact(x.text)) for x in record.parts]}
    return fields | {name: redact(fields[name]) for name in fields.keys() & {"title", "text"}}


def say(*lines: str | None) -> None:
    """Print lines to stdout, skipping None and escaping control characters in stored text."""
    print(escape_controls("\n".join(line for line in lines if line is not None)))


def warn(message: str) -> None:
    """Print to stderr, escaping control characters."""
    print(escape_controls(message), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, wrap: int = -1) -> None:
    """Print a table. Only column `wrap` wraps, and a header of empty headings is omitted."""
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=any(headings), header_style="bold")
    for number, heading in enumerate(headings):
        wraps = number == wrap % len(headings)
        table.add_column(heading, no_wrap=not wraps, overflow="fold")
    for row in rows:
        # As Text, so that brackets in a memory are not read as markup.
        table.add_row(*(Text(escape_controls(cell), _STYLES.get(cell, "")) for cell in row))
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().split("\n")), end="")


def hit_cells(hit: Hit, *, with_text: bool = True, why: bool = False) -> list[str]:
    """Return a hit's table row. With `why`, include each retriever's share of the score."""
    labels = ["personal", *hit.marks] if hit.scope is Scope.PERSONAL else list(hit.marks)
    lines = [truncate(hit.text, _EXCERPT_LENGTH)] if with_text else []
    if not (with_text and starts_with_title(hit.text, hit.title)):
        lines.insert(0, hit.title)
    lines[0] += f" ({', '.join(labels)})" if labels else ""
    if hit.trust is Trust.EXTERNAL and hit.ref:
        lines.append(hit.ref)
    if why:
        parts = ", ".join(f"{retriever} {part:+.2f}" for retriever, part in hit.why.items())
        lines.append(f"score {hit.score:.2f}: {parts}")
    return [hit.short_id, hit.date, hit.trust, hit.kind, "\n".join(lines)]


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    """Yield a callback that draws a progress bar for each stage, or None if stderr is no TTY."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as rich_progress
    from rich.console import Console

    with rich_progress.Progress(console=Console(stderr=True)) as bars:
        tasks: dict[str, rich_progress.TaskID] = {}

        def advance(stage: str, done: int, total: int) -> None:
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
        return asdict(value)
    raise TypeError(type(value).__name__)
