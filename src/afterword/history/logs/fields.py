"""Reads the parts that rows of every format have, trusting none of their types."""

import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from afterword.errors import InvalidInput
from afterword.history.logs.events import Gap
from afterword.text.prompts import without_host_markup
from afterword.text.times import parse_time

Row = Mapping[str, Any]

_NAME_CHARACTERS = 4096
_TYPE_CHARACTERS = 80
_STAMPS_KEPT = 16
# Hosts write these under the person's role, at the start of a block. Further in, they are quoted.
_HOST_OPENING = (
    r"(?s)\A(?:<(bash-input|bash-stdout|bash-stderr|hook_prompt|ide_opened_file|ide_selection"
    r"|subagent_notification|teammate-message|turn_aborted|user_instructions|user_shell_command)"
    r"[ >].*?</\1>\s*"
    r"|\[Request interrupted by user[a-z ]*\]\s*)+"
)


class Clock:
    """The time of the latest row that had one. Most rows say nothing, so it parses on demand."""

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


def part(row: Row, field: str) -> Row:
    value = row.get(field)
    return value if isinstance(value, dict) else {}


def name(row: Row, field: str) -> str | None:
    """An id, a type or a path, if it is one that can be stored."""
    value = row.get(field)
    if isinstance(value, str) and 0 < len(value) <= _NAME_CHARACTERS and "\0" not in value:
        return _encodable(value)
    return None


def words(content: object) -> str | None:
    """The text of a string or of a list of blocks, which may be empty. None for other shapes."""
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    if not isinstance(content, list):
        return None
    kept = []
    for block in content:
        if not isinstance(block, dict):
            return None
        if block.get("type") in ("text", "Text"):
            if not isinstance(block.get("text"), str):
                return None
            text = without_host_markup(block["text"]).strip()
            if text.startswith(("<", "[")):
                text = re.sub(_HOST_OPENING, "", text)
            if text:
                kept.append(text)
    return _encodable("\n\n".join(kept))


def unknown(kind: str | None, within: str = "") -> Gap:
    if kind is None:
        return Gap("malformed row", "the row has no type")
    # Anything but an identifier could be somebody's words.
    shown = kind[:_TYPE_CHARACTERS] if re.fullmatch(r"[\w./:@-]+", kind, re.ASCII) else "(unnamed)"
    return Gap("unknown event", f"{within}/{shown}" if within else shown)


def unreadable(kind: str) -> Gap:
    return Gap("malformed row", f"the {kind} row does not have the expected fields")


def _encodable(text: str) -> str:
    """JavaScript hosts cut strings inside surrogate pairs, and UTF-8 cannot hold the halves."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
