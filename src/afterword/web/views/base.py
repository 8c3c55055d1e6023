"""What a view is, and what several of them share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from afterword.api.library import Library
from afterword.records import Hit, Record
from afterword.web.params import RequestParams

Values = dict[str, Any]


@dataclass(frozen=True)
class PageView:
    """A view's loader, with how it is shown and scheduled."""

    load: Callable[[Library, RequestParams], Values]
    section: str | None = None
    """The menu entry that it belongs to. None for a fragment that another view loads."""
    is_slow: bool = False
    preloads_model: bool = False
    """Whether to start loading the embedding model, since a search is likely to follow."""


def hit_of(library: Library, record_id: str) -> Hit:
    return describer(library)(library.show(record_id).record)


def describer(library: Library) -> Callable[[Record], Hit]:
    return lambda record: library.describe([record])[0]
