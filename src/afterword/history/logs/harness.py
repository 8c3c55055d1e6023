"""DeepSeek Harness events, live or in a session log."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from afterword.history.logs.events import Gap, Header, Item, Role, Said, TurnStart
from afterword.history.logs.fields import Clock, Row, name, part, unknown, unreadable, words
from afterword.history.logs.known_types import HARNESS_BOOKKEEPING

_FORMATS = (0, 3, 4)


def harness_items(event: Mapping[str, Any]) -> list[Item]:
    """What one event says. The caller leaves out the events of a subagent's session."""
    return _items(event, Clock(datetime.now(UTC)))


class HarnessReader:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._has_header = False

    @staticmethod
    def recognizes(row: Row) -> bool:
        is_header = row.get("type") == "session" and "version" in row and "id" in row
        return is_header or ("type" in row and "seq" in row and "data" in row)

    def read(self, row: Row) -> list[Item]:
        if self._has_header:
            return _items(row, self._clock)
        session = name(row, "id")
        if row.get("type") != "session" or session is None:
            # Only the header tells the person's words from a subagent's task.
            return [Gap("unsupported format", "the Harness log has no readable header")]
        self._has_header = True
        self._clock.see(row.get("createdAt"))
        is_subagent = row.get("origin") == "subagent"
        header = Header("dsh", session, name(row, "cwd"), is_subagent, name(row, "parentSession"))
        version = row.get("version")
        if version in _FORMATS:
            return [header]
        number = f"{version}"[:10] if isinstance(version, int) else "(unnumbered)"
        known = ", ".join(map(str, _FORMATS))
        return [header, Gap("unsupported format", f"Harness format {number}; {known} can be read")]

    def finish(self) -> list[Item]:
        return []


def _items(event: Row, clock: Clock) -> list[Item]:
    clock.see(event.get("time"))
    kind = name(event, "type")
    if kind in HARNESS_BOOKKEEPING:
        return []
    if kind == "turn/start":
        return [TurnStart()]
    data = part(event, "data")
    if kind == "assistant/message":
        return _said(event, part(data, "message"), "assistant", clock)
    if kind == "user/message":
        source = name(part(data, "source"), "kind")
        if source is None:
            return [unreadable(kind)]
        return _said(event, data, "user", clock) if source == "user" else []
    return [unknown(kind)]


def _said(event: Row, message: Row, role: Role, clock: Clock) -> list[Item]:
    text = words(message.get("content"))
    if text is None:
        return [unreadable(event["type"])]
    if not text:
        return []
    time = clock.now()
    # Not `seq`, which a migration renumbers.
    return [Said(name(message, "id") or time.isoformat(), role, text, time)]
