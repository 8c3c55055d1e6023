"""The base classes of a session log's parser, and the lookup of the one that a host names."""

import importlib
from abc import ABC, abstractmethod
from functools import cache

from afterword.history.logs.events import Item
from afterword.history.logs.fields import Row, RowClock
from afterword.host_specs.registry import LOG_SPECS


class Lookback:
    """Tracks, while reading backwards, whether a rewind may reach beyond the rows seen so far.

    This base class suits a format that has no rewinds.
    """

    def is_open(self) -> bool:
        return False

    def is_rewound(self, row: Row) -> bool:
        """Whether the turn that this row opens was replaced by a later one."""
        return False

    def see(self, row: Row, *, is_kept_turn: bool) -> None:
        """Take the next row, going backwards."""


class LogParser(ABC):
    """Parses the rows of one format of session log, in order, into items.

    The methods that are not abstract serve `tail.py`, so only a host with hooks needs them.
    """

    is_tried_last = False
    """Whether `recognizes` is so lenient that it may accept another format's row."""
    header_type: str | None = None
    """The `type` of a first row that must be read before any row that opens a turn."""

    def __init__(self, clock: RowClock) -> None:
        self._clock = clock

    @staticmethod
    @abstractmethod
    def recognizes(row: Row) -> bool:
        """Whether the row is in this format."""

    @abstractmethod
    def read(self, row: Row) -> list[Item]:
        """Parse the next row."""

    @abstractmethod
    def finish(self) -> list[Item]:
        """Return the items that waited for the end of the log."""

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        """Whether reading can begin at this row and give the same keys."""
        return False

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        return []

    @staticmethod
    def lookback() -> Lookback:
        return Lookback()


@cache
def parser_of(host: str) -> type[LogParser]:
    """Import the parser that the host's spec names."""
    module, _, name = LOG_SPECS[host].parser.partition(":")
    parser: type[LogParser] = getattr(importlib.import_module(module), name)
    return parser


@cache
def all_parsers() -> tuple[type[LogParser], ...]:
    """Return every host's parser, in the order in which to try them on an unknown log."""
    return tuple(sorted(map(parser_of, LOG_SPECS), key=lambda parser: parser.is_tried_last))
