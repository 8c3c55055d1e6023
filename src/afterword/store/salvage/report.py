"""What a salvage says of itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Loss:
    kind: str
    """A plural noun."""
    count: int | None
    """None if there may be some, and nothing says how many."""
    ids: tuple[str, ...] = ()
    """Those that are known."""
    advice: str = ""


@dataclass(frozen=True)
class Salvaged:
    kept: str
    """The damaged file."""
    damaged_pages: int
    memories: int
    messages: int
    """These two count what the library holds now, in every project."""
    snapshot: str | None
    """The copy that filled gaps, if one did."""
    lost: tuple[Loss, ...]
