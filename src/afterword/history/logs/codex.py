"""Codex rollouts: the older form with message events, and the newer one with completed items.

Keys use neither a row's time, which a fork stamps anew, nor an item's id, which the older form
lacks. They count repeats within the turn, or within the session where turns have no unique id.
"""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta

from afterword.history.logs.events import Gap, Header, Item, Role, Said, TurnStart
from afterword.history.logs.fields import Clock, Row, name, part, unknown, unreadable, words
from afterword.history.logs.keys import Repeats, digest
from afterword.history.logs.known_types import CODEX_EVENTS, CODEX_ITEMS, CODEX_ROWS

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_EVENT_ROLES: dict[str | None, Role] = {"user_message": "user", "agent_message": "assistant"}
_ITEM_ROLES: dict[str | None, Role] = {"UserMessage": "user", "AgentMessage": "assistant"}
# The editor extension puts open files and selections ahead of this heading.
_REQUEST_HEADING = "## My request for Codex:"


def is_subagent_source(source: object) -> bool:
    return isinstance(source, dict) and ("subagent" in source or "internal" in source)


def request_in(prompt: str) -> str:
    is_wrapped = prompt.startswith("# ") and _REQUEST_HEADING in prompt
    return prompt.partition(_REQUEST_HEADING)[2].strip() if is_wrapped else prompt


class CodexReader:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._has_header = False
        self._forked_at: datetime | None = None
        self._has_messages = False
        self._has_replies = False
        self._turn: str | None = None
        self._turn_is_open = False
        self._turn_is_new = True
        self._repeats = Repeats()
        # Messages of this turn seen in one form only, by (is an item, digest).
        self._unpaired: Counter[tuple[bool, bytes]] = Counter()

    @staticmethod
    def recognizes(row: Row) -> bool:
        return "type" in row and "payload" in row

    @staticmethod
    def opens_turn(row: Row) -> bool:
        """Whether reading can begin at this row, after the header, and give the same keys."""
        event = part(row, "payload")
        is_start = event.get("type") in ("task_started", "turn_started")
        return is_start and re.fullmatch(_UUID, name(event, "turn_id") or "") is not None

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        item = part(row, "payload")
        kind = name(item, "type") or ""
        if kind == "item_completed" and part(item, "item").get("type") == "McpToolCall":
            return [name(part(item, "item"), "tool") or kind]
        is_call = row.get("type") == "response_item" and kind.endswith("_call")
        return [name(item, "name") or kind] if is_call else []

    def read(self, row: Row) -> list[Item]:
        self._clock.see(row.get("timestamp"))
        kind, payload = name(row, "type"), part(row, "payload")
        if kind == "event_msg":
            return self._event(payload)
        if kind == "session_meta":
            return self._meta(payload)
        if kind == "response_item" and payload.get("role") == "assistant":
            self._has_replies = True
        return [] if kind in CODEX_ROWS else [unknown(kind)]

    def finish(self) -> list[Item]:
        if self._has_replies and not self._has_messages:
            return [
                Gap("unsupported format", "the Codex rollout has its messages in no known form")
            ]
        return []

    def _meta(self, meta: Row) -> list[Item]:
        session, forked_from = name(meta, "id"), name(meta, "forked_from_id")
        if session is None:
            return [unreadable("session_meta")]
        # A fork replays its ancestors' headers, the oldest last, and then their messages.
        if not self._has_messages and self._turn is None:
            self._repeats.enter(forked_from or session)
        if self._has_header:
            return []
        self._has_header = True
        if forked_from:
            self._forked_at = self._clock.now()
        source = part(meta, "source")
        spawn = part(part(source, "subagent"), "thread_spawn")
        parent = name(spawn, "parent_thread_id") or forked_from
        return [Header("codex", session, name(meta, "cwd"), is_subagent_source(source), parent)]

    def _event(self, event: Row) -> list[Item]:
        kind, turn = name(event, "type"), name(event, "turn_id")
        if kind in CODEX_EVENTS:
            return []
        if kind in _EVENT_ROLES:
            if event.get("kind") in ("user_instructions", "environment_context"):
                return []
            return self._message(_EVENT_ROLES[kind], event.get("message"), turn, is_item=False)
        if kind == "item_completed":
            item = part(event, "item")
            item_kind = name(item, "type")
            if item_kind in _ITEM_ROLES:
                role = _ITEM_ROLES[item_kind]
                return self._message(role, item.get("content"), turn, is_item=True)
            return [] if item_kind in CODEX_ITEMS else [unknown(item_kind, kind)]
        if kind in ("task_started", "turn_started"):
            self._enter(turn)
            self._turn_is_open = self._turn_is_new = True
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            self._turn_is_open = False
        else:
            return [unknown(kind, "event_msg")]
        self._unpaired.clear()
        return []

    def _message(
        self, role: Role, content: object, turn: str | None, *, is_item: bool
    ) -> list[Item]:
        text = words(content)
        if text is None:
            return [unreadable(f"{role} message")]
        if role == "user":
            text = request_in(text)
        if not text:
            return []
        self._has_messages = True
        saying = digest(f"{role} {text}")
        is_twin = self._unpaired[not is_item, saying] > 0
        is_next_turn = turn != self._turn if turn else not self._turn_is_open
        if turn:
            self._enter(turn)
        if is_twin:
            self._unpaired[not is_item, saying] -= 1
            return []
        if role == "user" and is_next_turn:
            self._turn_is_new = True
            self._unpaired.clear()
        self._unpaired[is_item, saying] += 1
        items: list[Item] = []
        if not self._has_header:
            self._has_header = True
            session = self._repeats.scope or digest(f"{self._clock.now()} {text}").hex()
            self._repeats.enter(session)
            items.append(Header("codex", session, None))
        if self._turn_is_new:
            self._turn_is_new = False
            items.append(TurnStart())
        return [*items, Said(self._repeats.key(role, text), role, text, self._time())]

    def _enter(self, turn: str | None) -> None:
        # Early versions number the turns from 0 in every session.
        if turn and turn != self._turn and re.fullmatch(_UUID, turn):
            self._repeats.enter(turn)
        self._turn = turn

    def _time(self) -> datetime:
        """For a row that a fork replays, when its turn began, which a version 7 id tells."""
        turn = self._turn
        if self._forked_at and turn and re.fullmatch(_UUID, turn) and turn[14] == "7":
            since_1970 = timedelta(milliseconds=int(turn[:8] + turn[9:13], 16))
            epoch = datetime.fromtimestamp(0, UTC)
            if since_1970 < self._forked_at - epoch:
                return epoch + since_1970
        return self._clock.now()
