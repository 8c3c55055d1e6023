"""The base classes of a session log's parser, and the lookup of the one that a host names."""

import importlib
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path

from afterword.history.logs.events import Item
from afterword.history.logs.fields import Row, RowClock
from afterword.history.logs.log_source import LogSource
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

    def may_be_copy(self, row: Row) -> bool:
        """Whether the row may repeat an earlier prompt, so that reading cannot begin at it."""
        return False

    def see(self, row: Row, *, is_kept_turn: bool) -> None:
        """Take the next row, going backwards."""


class LogParser(ABC):
    """Parses the rows of one format of session log, in order, into items.

    From `opens_turn` on, the methods serve `tail.py`, so only a host with hooks needs them.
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

    @staticmethod
    def source(path: Path) -> LogSource | None:
        """Return the source of a log that this host stores other than as a JSONL file."""
        return None

    def find_folder(self, log: Path) -> str | None:
        """Return where the session began, if its header does not say."""
        return None

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        """Whether reading can begin at this row and give the same keys."""
        return False

    @staticmethod
    def ends_turn(row: Row) -> bool:
        """Whether the row shows that its turn is logged in full. See `LogSpec.lags_at_stop`."""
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


def source_of(path: Path) -> LogSource:
    """Return the source of the log at `path`, which need not exist."""
    return next(filter(None, (x.source(path) for x in all_parsers())), None) or LogSource(path)
