"""The report of a salvage."""

from dataclasses import dataclass

from afterword.store.ids import ID_BYTES
from afterword.store.tables import SHORT_ID_LENGTH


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

    @property
    def short_ids(self) -> list[str]:
        """`ids`, with each record id shortened for display."""
        return [x[:SHORT_ID_LENGTH] if len(x) == 2 * ID_BYTES else x for x in self.ids]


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
