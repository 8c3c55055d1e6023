"""Parsers for the hosts' session logs. They do not depend on the library."""

from afterword.history.logs.discovery import find_logs, log_folders
from afterword.history.logs.events import (
    Call,
    Item,
    LogGap,
    LoggedMessage,
    Misparsed,
    Rewind,
    SessionHeader,
    TurnStart,
)
from afterword.history.logs.harness import harness_items
from afterword.history.logs.reader import is_log, read_log

__all__ = [
    "Call",
    "Item",
    "LogGap",
    "LoggedMessage",
    "Misparsed",
    "Rewind",
    "SessionHeader",
    "TurnStart",
    "find_logs",
    "harness_items",
    "is_log",
    "log_folders",
    "read_log",
]
