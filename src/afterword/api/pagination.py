"""Pagination of long lists."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Generic, TypeVar

from afterword.errors import InvalidInput

_Item = TypeVar("_Item", covariant=True)
_Other = TypeVar("_Other")

KEY_LENGTH = 8
"""The characters of an id that are enough for a `PagePosition`."""

_MAX_SHIFT = 500


@dataclass(frozen=True)
class ResultPage(Generic[_Item]):
    """One page of a list, with the list's total length."""

    items: Sequence[_Item]
    total: int
    number: int
    """1-based."""
    size: int
    start: int
    """The number of items before it."""

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    def with_items(self, items: Sequence[_Other]) -> "ResultPage[_Other]":
        """Return the same page with other items."""
        return ResultPage(items, self.total, self.number, self.size, self.start)


@dataclass(frozen=True)
class PagePosition:
    """A position in a list that shrinks while it is read, so that page numbers would skip items."""

    start: int = 0
    after: Set[str] = frozenset()
    """The keys of the items that were shown from `start` on. The page follows those that remain."""


def paginate(items: Sequence[_Other], page: int, size: int) -> ResultPage[_Other]:
    """Return one page of `items`. A number past the end gives the last page."""
    if page < 1:
        raise InvalidInput(f"There is no page {page}. They are numbered from 1.")
    number = min(page, ResultPage((), len(items), page, size, 0).last)
    return _page_at(items, (number - 1) * size, size)


def resume(
    items: Sequence[_Other], cursor: PagePosition, size: int, key: Callable[[_Other], str]
) -> ResultPage[_Other]:
    """Return the page of `items` at a cursor. One past the end gives the last page."""
    start = max(cursor.start, 0)
    if cursor.after:
        # Items that were added or removed elsewhere have shifted those that were shown.
        nearby = range(max(start - _MAX_SHIFT, 0), min(start + _MAX_SHIFT, len(items)))
        start = next((x + 1 for x in reversed(nearby) if key(items[x]) in cursor.after), start)
    return _page_at(items, start if start < len(items) else max(len(items) - size, 0), size)


def _page_at(items: Sequence[_Other], start: int, size: int) -> ResultPage[_Other]:
    return ResultPage(items[start : start + size], len(items), start // size + 1, size, start)
