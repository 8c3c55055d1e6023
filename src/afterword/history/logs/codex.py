"""Parser for Codex's session logs (rollouts), with message events (older) or completed items.

Message keys use neither a row's time, which a fork rewrites, nor an item's id, which the older form
lacks. They count repeats within the turn, or within the session where turns have no unique id.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from afterword.history.logs.codex_tools import CodexTools
from afterword.history.logs.events import (
    Item,
    LogGap,
    LoggedMessage,
    Misparsed,
    Rewind,
    Role,
    SessionHeader,
    TurnStart,
)
from afterword.history.logs.fields import (
    Row,
    RowClock,
    malformed_row_gap,
    message_text,
    name_field,
    object_field,
    private_words,
    string,
    texts,
    type_names,
    unknown_type_gap,
)
from afterword.history.logs.format_1_text import text_in_format_1
from afterword.history.logs.message_keys import RepeatCounter, digest, subkey
from afterword.history.logs.parser import LogParser, Lookback
from afterword.host_specs.codex import HOST, is_subagent_source, request_in

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_EVENT_ROLES: dict[str | None, Role] = {"user_message": "user", "agent_message": "assistant"}
_ITEM_ROLES: dict[str | None, Role] = {"UserMessage": "user", "AgentMessage": "assistant"}
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_KNOWN_ROWS = type_names("""
    compacted inter_agent_communication inter_agent_communication_metadata response_item
    token_usage_record turn_context world_state
""")
_KNOWN_EVENTS = type_names("""
    agent_reasoning agent_reasoning_raw_content collab_agent_interaction_end collab_agent_spawn_end
    collab_close_end collab_resume_end collab_waiting_end context_compacted
    dynamic_tool_call_request dynamic_tool_call_response entered_review_mode error exec_command_end
    exited_review_mode guardian_assessment image_generation_end item_started mcp_tool_call_end
    patch_apply_end sub_agent_activity thread_goal_updated thread_name_updated thread_rolled_back
    thread_settings_applied token_count undo_completed view_image_tool_call web_search_end
""")
_KNOWN_ITEMS = type_names("""
    CollabAgentToolCall CommandExecution ContextCompaction DynamicToolCall EnteredReviewMode
    ExitedReviewMode Extension FileChange FunctionCallOutput HookPrompt ImageGeneration ImageView
    McpToolCall Plan Reasoning Sleep SubAgentActivity WebSearch
""")


class CodexReader(LogParser):
    """Parses a rollout's rows, in order, into items."""

    header_type = "session_meta"

    def __init__(self, clock: RowClock) -> None:
        super().__init__(clock)
        self._has_header = False
        self._forked_at: datetime | None = None
        self._has_messages = False
        self._has_replies = False
        self._turn: str | None = None
        self._turn_is_open = False
        self._turn_is_new = True
        self._repeats = RepeatCounter()
        # Messages of this turn seen in one form only, by (is an item, digest).
        self._unpaired: Counter[tuple[bool, bytes]] = Counter()
        self._tools = CodexTools()
        self._session: str | None = None
        self._cwd: str | None = None
        self._branch: str | None = None
        self._is_scripted = False
        self._message_count = 0
        # For each prompt that was not rolled back, how many messages came before it.
        self._prompts: list[int] = []

    @staticmethod
    def recognizes(row: Row) -> bool:
        return "type" in row and "payload" in row

    @staticmethod
    def lookback() -> Lookback:
        return _RollbackLookback()

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        event = object_field(row, "payload")
        is_start = event.get("type") in ("task_started", "turn_started")
        return is_start and re.fullmatch(_UUID, name_field(event, "turn_id") or "") is not None

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        item = object_field(row, "payload")
        kind = name_field(item, "type") or ""
        if kind == "item_completed" and object_field(item, "item").get("type") == "McpToolCall":
            return [name_field(object_field(item, "item"), "tool") or kind]
        is_call = row.get("type") == "response_item" and kind.endswith("_call")
        return [name_field(item, "name") or kind] if is_call else []

    def read(self, row: Row) -> list[Item]:
        self._clock.see(row.get("timestamp"))
        kind, payload = name_field(row, "type"), object_field(row, "payload")
        if kind == "event_msg":
            return self._parse_event(payload)
        if kind == "session_meta":
            return self._parse_meta(payload)
        if kind == "response_item":
            return self._parse_response(payload)
        if kind == "turn_context":
            self._cwd = name_field(payload, "cwd") or self._cwd
        return [] if kind in _KNOWN_ROWS else [unknown_type_gap(kind)]

    def finish(self) -> list[Item]:
        if self._has_replies and not self._has_messages:
            return [
                LogGap("unsupported format", "the Codex rollout has its messages in no known form")
            ]
        return []

    def _parse_meta(self, meta: Row) -> list[Item]:
        session, forked_from = name_field(meta, "id"), name_field(meta, "forked_from_id")
        if session is None:
            return [malformed_row_gap("session_meta")]
        # A fork replays its ancestors' headers, the oldest last, and then their messages.
        if not self._has_messages and self._turn is None:
            self._repeats.enter(forked_from or session)
        if session == (self._session or session):
            self._session, self._branch = session, name_field(object_field(meta, "git"), "branch")
        if self._has_header:
            return []
        self._has_header = True
        self._is_scripted = meta.get("source") == "exec"
        if forked_from:
            self._forked_at = self._clock.now()
        source = object_field(meta, "source")
        spawn = object_field(object_field(source, "subagent"), "thread_spawn")
        parent = name_field(spawn, "parent_thread_id") or forked_from
        return [
            SessionHeader(
                HOST, session, name_field(meta, "cwd"), is_subagent_source(source), parent
            )
        ]

    def _parse_response(self, item: Row) -> list[Item]:
        self._has_replies |= item.get("role") == "assistant"
        if item.get("type") in _CALLS:
            return self._emit_calls(self._tools.call(item, self._cwd))
        items: list[Item] = []
        if item.get("type") in _OUTPUTS:
            for number, (role, text) in enumerate(self._tools.output(item)):
                key = subkey(name_field(item, "call_id") or "", str(number))
                items += self._emit_message(key, role, message_text([text], role), [text])
        return items

    def _rollback(self, turns: object) -> list[Item]:
        """Convert a rollback of `turns` to a rewind. Codex counts each prompt as a turn."""
        if not isinstance(turns, int) or turns < 1 or not self._prompts:
            return []
        before = self._prompts[-turns:][0]
        del self._prompts[-turns:]
        return [Rewind(self._message_count - before)]

    def _parse_completed(
        self, kind: str | None, call_id: str | None, item: Row, turn: str | None
    ) -> list[Item]:
        if kind in ("exec_command_end", "CommandExecution"):
            calls = self._tools.command_ended(call_id, item, self._cwd)
            # A command can outlast its turn, which may have been private.
            return self._emit_calls(calls) if turn in (None, self._turn) else []
        if kind in ("patch_apply_end", "FileChange"):
            return self._emit_calls(self._tools.patch_ended(call_id, item, self._cwd))
        if kind == "Plan":
            plan = message_text([string(item.get("text"))], "assistant")
            return self._emit_message(subkey(self._repeats.scope, "plan"), "assistant", plan)
        return self._rollback(item.get("num_turns")) if kind == "thread_rolled_back" else []

    def _parse_event(self, event: Row) -> list[Item]:
        kind, turn = name_field(event, "type"), name_field(event, "turn_id")
        if kind in _KNOWN_EVENTS:
            return self._parse_completed(kind, name_field(event, "call_id"), event, turn)
        if kind in _EVENT_ROLES:
            if event.get("kind") in ("user_instructions", "environment_context"):
                return []
            return self._parse_message(
                _EVENT_ROLES[kind], event.get("message"), turn, is_item=False
            )
        if kind == "item_completed":
            item = object_field(event, "item")
            item_kind = name_field(item, "type")
            if item_kind in _ITEM_ROLES:
                role = _ITEM_ROLES[item_kind]
                return self._parse_message(role, item.get("content"), turn, is_item=True)
            if item_kind in _KNOWN_ITEMS:
                return self._parse_completed(item_kind, name_field(item, "id"), item, turn)
            return [unknown_type_gap(item_kind, kind)]
        if kind in ("task_started", "turn_started"):
            self._enter_turn(turn)
            self._turn_is_open = self._turn_is_new = True
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            self._turn_is_open = False
        else:
            return [unknown_type_gap(kind, "event_msg")]
        self._unpaired.clear()
        return []

    def _parse_message(
        self, role: Role, content: object, turn: str | None, *, is_item: bool
    ) -> list[Item]:
        blocks = texts(content)
        if blocks is None:
            return [malformed_row_gap(f"{role} message")]
        text, format_1_text = message_text(blocks, role), text_in_format_1(blocks)
        if role == "user":
            text, format_1_text = request_in(text), request_in(format_1_text)
        if not (text or format_1_text):
            return []
        self._has_messages = True
        text_digest = digest(f"{role} {text or format_1_text}")
        is_duplicate = self._unpaired[not is_item, text_digest] > 0
        is_next_turn = turn != self._turn if turn else not self._turn_is_open
        if turn:
            self._enter_turn(turn)
        if is_duplicate:
            self._unpaired[not is_item, text_digest] -= 1
            return []
        if role == "user" and is_next_turn:
            self._turn_is_new = True
            self._unpaired.clear()
        self._unpaired[is_item, text_digest] += 1
        items = self._emit_preamble(text or format_1_text)
        if format_1_text and format_1_text != text:
            items.append(
                Misparsed(
                    LoggedMessage(
                        self._repeats.key(role, format_1_text), role, format_1_text, self._time()
                    )
                )
            )
        if text and role == "user":
            self._prompts.append(self._message_count)
        return items + self._emit_message(self._repeats.key(role, text), role, text, blocks)

    def _emit_message(
        self, key: str, role: Role, text: str, raw_blocks: Sequence[str] = ()
    ) -> list[Item]:
        if not text:
            return []
        self._message_count += 1
        context = self._cwd, self._branch, self._is_scripted
        message = LoggedMessage(key, role, text, self._time(), None, *context)
        message.private_words = private_words(raw_blocks, role)
        return [*self._emit_preamble(text), message]

    def _emit_calls(self, calls: list[Item]) -> list[Item]:
        if not calls or isinstance(calls[0], LogGap):
            return calls
        return self._emit_preamble("") + calls if self._has_header else []

    def _emit_preamble(self, text: str) -> list[Item]:
        """Return the header and the turn's start, if they have not been emitted yet."""
        items: list[Item] = []
        if not self._has_header:
            self._has_header = True
            session = self._repeats.scope or digest(f"{self._clock.now()} {text}").hex()
            self._repeats.enter(session)
            items.append(SessionHeader(HOST, session, None))
        if self._turn_is_new:
            self._turn_is_new = False
            items.append(TurnStart())
        return items

    def _enter_turn(self, turn: str | None) -> None:
        # Early versions number the turns from 0 in every session.
        if turn and turn != self._turn and re.fullmatch(_UUID, turn):
            self._repeats.enter(turn)
        self._turn = turn

    def _time(self) -> datetime:
        """Return the current row's time.

        A row that a fork replays gets the start time of its turn, from the turn's UUIDv7.
        """
        turn = self._turn
        if self._forked_at and turn and re.fullmatch(_UUID, turn) and turn[14] == "7":
            since_1970 = timedelta(milliseconds=int(turn[:8] + turn[9:13], 16))
            epoch = datetime.fromtimestamp(0, UTC)
            if since_1970 < self._forked_at - epoch:
                return epoch + since_1970
        return self._clock.now()


class _RollbackLookback(Lookback):
    """Counts the turns that the rollbacks seen so far have yet to remove."""

    def __init__(self) -> None:
        self._turns = 0

    def is_open(self) -> bool:
        return self._turns > 0

    def is_rewound(self, row: Row) -> bool:
        return self.is_open()

    def see(self, row: Row, *, is_kept_turn: bool) -> None:
        event = object_field(row, "payload")
        if event.get("type") == "thread_rolled_back" and isinstance(event.get("num_turns"), int):
            self._turns += max(event["num_turns"], 0)
        elif is_kept_turn and self._turns:
            self._turns -= 1
