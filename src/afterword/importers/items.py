"""The importer interface: a `Format`, and the items that its reader yields.

To add an importer, define a `Format` at the top level of a new module in `formats/`. Readers only
parse; they write nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from afterword.runtime.workspace import Workspace


@dataclass(frozen=True)
class ParsedRow:
    """A parsed record, as a row of the native format: a memory, message, edge or setting."""

    position: str
    """The source position, such as `MEMORY.md entry 4`. It never quotes the text."""
    row: Mapping[str, Any]
    folder: Path | None = None
    """The project's folder, if the source gives one. None means the working directory."""
    project: str | None = None
    """The project's name, used if the source gives no folder."""
    may_exceed_budget: bool = False
    """Whether a pin or rule may exceed `pinned_bytes`, because its source cannot be trimmed."""
    file: Path | None = None
    """The file that contains the entry, if a re-import should apply edits. Requires a `ref`."""


@dataclass(frozen=True)
class ImportIssue:
    """A source record that was skipped, failed or was altered, and the reason for the report."""

    position: str
    reason: str
    outcome: Literal["skipped", "failed", "altered"] = "skipped"


@dataclass(frozen=True)
class ImportStep:
    """An import action that is not a row, such as adding a vault entry or binding a source."""

    position: str
    label: str
    run: Callable[[Workspace], int]
    """Returns how many items it imported (True counts as 1). May raise InvalidInput or Refused."""
    folder: Path | None = None
    project: str | None = None
    counts_as_records: bool = False
    """Whether the count is of imported records, such as messages recorded as in a harvest."""


Item = ParsedRow | ImportIssue | ImportStep


@dataclass(frozen=True)
class Format:
    """An import format: how to detect it and how to read it."""

    title: str
    recognizes: Callable[[Path], bool]
    read: Callable[[Path, Workspace], Iterator[Item]]
    """Raises InvalidInput if nothing of the source can be read."""
    default_paths: Callable[[], Iterable[Path]] = tuple
    """Returns the default paths that `setup` checks."""
    name: str = ""
    """The value for `--format`. Defaults to a slug of the title."""
    order: int = 100
    """The position in detection, lowest first, and then by title. The first match is used.

    The default is after the formats with a unique signature and before those for any Markdown.
    """
    session_logs: Literal["ignored", "also", "instead"] = "ignored"
    """Whether session logs at a recognized path are imported too, or in place of this format."""


@dataclass(frozen=True)
class ManualExport:
    """A tool that needs a manual export, with the instructions that `setup` shows."""

    title: str
    """The tool's name, which is also that of its Harness plugin, if it has one."""
    how: str
    file: str
    """The export's file name, as shown in the suggested import command."""
    is_installed: Callable[[], bool] = bool
    redundant_with: str | None = None
    """The title of a format that contains the same data, and so makes the export unnecessary."""
    order: int = 100
    """The position in `setup`'s list, lowest first, and then by title."""
