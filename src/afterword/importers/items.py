"""What the reader of another tool's files yields. Readers parse; they write nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from afterword.runtime import Workspace


@dataclass(frozen=True)
class Found:
    """A memory or a message, in the shape of a line of the native format."""

    place: str
    """Where a person would look for it, such as `MEMORY.md entry 4`. It never quotes the text."""
    row: Mapping[str, Any]
    folder: Path | None = None
    """Its project's folder, if the source says that and it is not the working directory."""
    project: str | None = None
    """Its project's name, if the source knows no folder."""
    past_budget: bool = False
    """Whether a pin or rule stands even past `pinned_bytes`, as its source cannot be trimmed."""
    file: Path | None = None
    """The file of which it is an entry, if a second import is to follow edits. It needs a `ref`."""


@dataclass(frozen=True)
class LeftOut:
    place: str
    reason: str
    outcome: Literal["skipped", "failed", "altered"] = "skipped"


@dataclass(frozen=True)
class Step:
    """What carries over besides records: a switch, an edge, a vault entry or a binding."""

    place: str
    what: str
    run: Callable[[Workspace], int]
    """Returns how many it brought, where True is one. It can raise InvalidInput or Refused."""
    folder: Path | None = None
    project: str | None = None
    brings_records: bool = False
    """Whether they count as imported, like the messages that go the way of a harvest."""


Item = Found | LeftOut | Step


@dataclass(frozen=True)
class Format:
    title: str
    recognizes: Callable[[Path], bool]
    read: Callable[[Path, Workspace], Iterator[Item]]
    """Raises InvalidInput if nothing of the source can be read."""
    usual_places: Callable[[], Iterable[Path]] = tuple
    """Where `setup` looks for it."""
    name: str = ""
    """For `--format`. By default it is made from the title."""
