"""Pagination of long lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from afterword.errors import InvalidInput

_Item = TypeVar("_Item", covariant=True)
_Other = TypeVar("_Other")


@dataclass(frozen=True)
class ResultPage(Generic[_Item]):
    """One page of a list, with the list's total length."""

    items: Sequence[_Item]
    total: int
    number: int
    """1-based."""
    size: int

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    def with_items(self, items: Sequence[_Other]) -> "ResultPage[_Other]":
        """Return the same page with other items."""
        return ResultPage(items, self.total, self.number, self.size)


def paginate(items: Sequence[_Other], page: int, size: int) -> ResultPage[_Other]:
    """Return one page of `items`. A number past the end gives the last page."""
    if page < 1:
        raise InvalidInput(f"There is no page {page}. They are numbered from 1.")
    number = min(page, ResultPage((), len(items), page, size).last)
    return ResultPage(items[(number - 1) * size : number * size], len(items), number, size)
