"""Parser for Gemini CLI's session logs: a header, then messages among changes to them.

A reply is logged again, under its id, whenever one of its tool calls advances. A compaction logs
the messages that it keeps again under new ids, and then removes the old ones. A copied prompt looks
like any other, so prompts are held back until a later row shows which kind they are.
"""

from collections.abc import Container
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from afterword.history.logs import gemini_text
from afterword.history.logs.calls import BoundedMap
from afterword.history.logs.conversation import Conversation
from afterword.history.logs.events import Item, Rewind, SessionHeader
from afterword.history.logs.fields import (
    Row,
    RowClock,
    malformed_row_gap,
    name_field,
    object_field,
    objects,
    string,
    unknown_type_gap,
)
from afterword.history.logs.gemini_files import HeaderlessLog, SessionDocument, project_folder
from afterword.history.logs.gemini_tools import GeminiTools
from afterword.history.logs.log_source import LogSource
from afterword.history.logs.parser import LogParser, Lookback
from afterword.host_specs.gemini import HOST

_NOTICES = ("info", "warning", "error")
_MAX_IDS = 100_000
_MAX_HELD = 10_000


class _HeldRow(NamedTuple):
    """A prompt, or a reply that the host wrote, which may be part of a copied history."""

    id: str
    time: datetime
    typed: list[str]
    opens_turn: bool = False
    is_copied_reply: bool = False


class GeminiReader(LogParser):
    """Parses a session's rows, in order, into items."""

    def __init__(self, clock: RowClock) -> None:
        super().__init__(clock)
        self._project_hash: str | None = None
        self._conversation = Conversation()
        self._tools = GeminiTools()
        self._held: list[_HeldRow] = []
        self._counts_before: BoundedMap[int] = BoundedMap(_MAX_IDS)
        """By a row's id, how many messages came before it."""
        self._turn_began: datetime | None = None

    @staticmethod
    def recognizes(row: Row) -> bool:
        return bool(name_field(row, "sessionId") and name_field(row, "projectHash"))

    @staticmethod
    def source(path: Path) -> LogSource | None:
        return SessionDocument.at(path) or HeaderlessLog.at(path)

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        is_prompt = row.get("type") == "user" and not gemini_text.has_results(row)
        return is_prompt and bool(gemini_text.typed(row))

    @staticmethod
    def lookback() -> Lookback:
        return _HistoryLookback()

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        # A call is also logged while it is only scheduled.
        calls = (x for x in objects(row.get("toolCalls")) if x.get("status") != "scheduled")
        return [name_field(call, "name") or "" for call in calls]

    def find_folder(self, log: Path) -> str | None:
        return project_folder(log, self._project_hash or "")

    def read(self, row: Row) -> list[Item]:
        self._clock.see(row.get("timestamp"))
        if self.recognizes(row):
            return self._parse_header(row)
        if "$rewindTo" in row:
            items = self._release()
            before = self._counts_before.get(name_field(row, "$rewindTo"))
            count = 0 if before is None else self._conversation.count - before
            return [*items, Rewind(count)] if count else items
        if "$set" in row or "$patch" in row:
            return self._release(self._removed_by(row)) if _replaces_history(row) else []
        kind = name_field(row, "type")
        if kind in _NOTICES:
            return []
        if kind not in ("user", "gemini"):
            operator = next((name[1:] for name in row if name.startswith("$")), None)
            return [unknown_type_gap(kind or operator)]
        key, parts = name_field(row, "id"), gemini_text.parts(row.get("content"))
        if key is None or parts is None:
            return [malformed_row_gap(kind)]
        gaps: list[Item] = [*gemini_text.unknown_parts(parts)]
        return gaps + (self._parse_reply(key, row) if _is_reply(row) else self._hold(key, row))

    def finish(self) -> list[Item]:
        # A log that ends in copies is being compacted right now.
        return self._release(removed=())

    def _parse_header(self, row: Row) -> list[Item]:
        if self._project_hash is not None:
            return []
        self._project_hash, kind = name_field(row, "projectHash"), name_field(row, "kind")
        session = string(row["sessionId"])
        header = SessionHeader(HOST, session, None, is_subagent=kind == "subagent")
        is_known = kind in (None, "main", "subagent")
        return [header] if is_known else [header, unknown_type_gap(kind, "session")]

    def _hold(self, key: str, row: Row) -> list[Item]:
        time = self._clock.now()
        if row["type"] == "user":
            held = _HeldRow(key, time, gemini_text.typed(row), self.opens_turn(row))
        else:
            held = _HeldRow(key, time, [], is_copied_reply=gemini_text.is_copied_reply(row))
        self._held.append(held)
        return self._release() if len(self._held) > _MAX_HELD else []

    def _removed_by(self, change: Row) -> set[str]:
        """Return the ids of the held rows that a new history leaves out."""
        ids = {each.id for each in self._held}
        if isinstance(removed := object_field(change, "$patch").get("removeIds"), list):
            return ids.intersection(map(string, removed))
        kept = objects(object_field(change, "$set").get("messages"))
        return ids.difference(string(each.get("id")) for each in kept)

    def _release(self, removed: Container[str] | None = None) -> list[Item]:
        """Return the held prompts. Of a replaced history, only the `removed` are originals."""
        held, self._held = self._held, []
        has_copies = any(each.is_copied_reply for each in held)
        items: list[Item] = []
        for each in held:
            is_copy = has_copies and removed is not None and each.id not in removed
            if self._is_new(each.id) and not is_copy:
                if each.opens_turn:
                    self._conversation.begin_turn()
                    self._turn_began = each.time
                items += self._conversation.message(each.id, "user", each.typed, each.time)
        return items

    def _parse_reply(self, key: str, row: Row) -> list[Item]:
        items, time, calls = self._release(), self._clock.now(), objects(row.get("toolCalls"))
        if self._counts_before.get(key) is None:
            # A tail may hold a late update of an earlier turn's call, and that turn may be private.
            if calls and self._turn_began and time < self._turn_began:
                return items
            self._is_new(key)
            items += self._conversation.message(key, "assistant", [gemini_text.reply(row)], time)
        for call in calls:
            if (call_id := name_field(call, "id")) is None or "name" not in call:
                items.append(malformed_row_gap("toolCalls"))
                continue
            items += self._conversation.in_turn(self._tools.start(call_id, call))
            if messages := self._tools.advance(call_id, call):
                self._clock.see(call.get("timestamp"))
                items += self._conversation.embedded(call_id, messages, self._clock.now())
        return items

    def _is_new(self, key: str) -> bool:
        """Whether this is the first row with the id. If so, remember its place for a rewind."""
        is_new = self._counts_before.get(key) is None
        if is_new:
            self._counts_before.put(key, self._conversation.count)
        return is_new


class _HistoryLookback(Lookback):
    """Tracks the rows that rewinds name, and whether a row may be a compaction's copy."""

    def __init__(self) -> None:
        self._targets: set[str] = set()
        self._needs_turn = False
        self._is_among_copies = False

    def is_open(self) -> bool:
        return bool(self._targets) or self._needs_turn

    def is_rewound(self, row: Row) -> bool:
        return self.is_open()

    def may_be_copy(self, row: Row) -> bool:
        return self._is_among_copies

    def see(self, row: Row, *, is_kept_turn: bool) -> None:
        if (key := name_field(row, "id")) in self._targets:
            self._targets.remove(key)
            self._needs_turn = True
        self._needs_turn &= not is_kept_turn
        if target := name_field(row, "$rewindTo"):
            self._targets.add(target)
        if _replaces_history(row) or _is_reply(row):
            self._is_among_copies = not _is_reply(row)


def _is_reply(row: Row) -> bool:
    """Whether the model has just written this. What the host writes is in parts, with no model."""
    return row.get("type") == "gemini" and ("model" in row or isinstance(row.get("content"), str))


def _replaces_history(row: Row) -> bool:
    return "removeIds" in object_field(row, "$patch") or "messages" in object_field(row, "$set")
