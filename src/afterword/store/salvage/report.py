"""The report of a salvage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Loss:
    """One kind of data that a salvage could not recover."""

    kind: str
    """A plural noun."""
    count: int | None
    """None if some may be lost, but the number is unknown."""
    ids: tuple[str, ...] = ()
    """The ids or names of the lost items, as far as they are known."""
    advice: str = ""


@dataclass(frozen=True)
class SalvageReport:
    """The result of a salvage."""

    kept: str
    """The path of the copy of the damaged file."""
    damaged_pages: int
    memories: int
    messages: int
    """These two count the records that the library has now, in every project."""
    snapshot: str | None
    """The snapshot that missing rows were recovered from, if any."""
    lost: tuple[Loss, ...]
