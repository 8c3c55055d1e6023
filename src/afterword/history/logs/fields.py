"""Defensive accessors for the fields of a session log's JSON rows, whose types are untrusted."""

import json
import re
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from afterword.errors import InvalidInput
from afterword.history.logs.events import LogGap, Role
from afterword.text.date_formats import parse_time
from afterword.text.host_text import without_host_markup
from afterword.text.private_words import private_word_hashes
from afterword.text.prompt_directives import storable_text

Row = Mapping[str, Any]

_NAME_CHARACTERS = 4096
_TYPE_CHARACTERS = 80
_STAMPS_KEPT = 16


class RowClock:
    """Tracks the latest valid row timestamp. Parses lazily, since most rows have no message."""

    def __init__(self, start: datetime) -> None:
        self._time = start
        self._stamps: deque[object] = deque(maxlen=_STAMPS_KEPT)

    def see(self, stamp: object) -> None:
        if stamp:
            self._stamps.append(stamp)

    def now(self) -> datetime:
        while self._stamps:
            with suppress(InvalidInput):
                self._time = parse_time(self._stamps.pop(), "the time")
                self._stamps.clear()
        return self._time


def object_field(row: Row, field: str) -> Row:
    """Return a field that is an object, or else an empty one."""
    value = row.get(field)
    return value if isinstance(value, dict) else {}


def name_field(row: Row, field: str) -> str | None:
    """Return a field that is a storable id, type or path, or else None."""
    value = row.get(field)
    if isinstance(value, str) and 0 < len(value) <= _NAME_CHARACTERS and "\0" not in value:
        return value if value.isascii() else replace_surrogates(value)
    return None


def objects(value: object) -> list[Row]:
    """Return the objects in a list. Empty for any other value."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    """Return a string made valid for UTF-8, or "" for any other value."""
    return replace_surrogates(value) if isinstance(value, str) else ""


def json_object(value: object) -> Row | None:
    """Return an object given directly or as JSON text, such as a call's arguments, or else None."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, dict) else None


def texts(content: object) -> list[str] | None:
    """Return the texts in a string or a list of content blocks. None for other shapes."""
    if isinstance(content, str):
        return [content]
    if not isinstance(content, list):
        return None
    found = []
    for block in content:
        if not isinstance(block, dict):
            return None
        if block.get("type") in ("text", "Text"):
            if not isinstance(block.get("text"), str):
                return None
            found.append(block["text"])
    return found


def message_text(blocks: Iterable[str], role: Role) -> str:
    """Join the blocks into a message's text, without host markup or private parts. May be ""."""
    clean = storable_text if role == "user" else without_host_markup
    return replace_surrogates("\n\n".join(filter(None, (clean(text).strip() for text in blocks))))


def private_words(blocks: Iterable[str], role: Role) -> frozenset[str]:
    """Return the hashes of the words that the person put in `<private>` tags."""
    return (
        frozenset[str]().union(*map(private_word_hashes, blocks)) if role == "user" else frozenset()
    )


def type_names(listed: str) -> frozenset[str]:
    """Split a parser's list of known row types. Any other type is reported as a gap."""
    return frozenset(listed.split())


def unknown_type_gap(kind: str | None, within: str = "") -> LogGap:
    """Return the gap for a row of an unknown or missing type."""
    if kind is None:
        return LogGap("malformed row", "the row has no type")
    # Anything but an identifier could be conversation text.
    shown = kind[:_TYPE_CHARACTERS] if re.fullmatch(r"[\w./:@-]+", kind, re.ASCII) else "(unnamed)"
    return LogGap("unknown event", f"{within}/{shown}" if within else shown)


def malformed_row_gap(kind: str) -> LogGap:
    """Return the gap for a row that lacks the fields of its type."""
    return LogGap("malformed row", f"the {kind} row does not have the expected fields")


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode.

    JavaScript hosts produce them by cutting strings inside surrogate pairs.
    """
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text
