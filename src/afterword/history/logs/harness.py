"""Parser for DeepSeek Harness events, live or in a session log."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from afterword.history.logs.calls import BoundedMap, CallTracker, dialog
from afterword.history.logs.events import (
    Item,
    LogGap,
    LoggedMessage,
    Misparsed,
    Role,
    SessionHeader,
    TurnStart,
)
from afterword.history.logs.fields import (
    Row,
    RowClock,
    json_object,
    malformed_row_gap,
    message_text,
    name_field,
    object_field,
    objects,
    private_words,
    string,
    texts,
    type_names,
    unknown_type_gap,
)
from afterword.history.logs.format_1_text import text_in_format_1
from afterword.history.logs.message_keys import subkey
from afterword.history.logs.parser import LogParser
from afterword.host_specs.dsh import HOST
from afterword.host_specs.dsh_tools import EDITOR_PATH_FIELDS, SHELLS, parse_shell_result

_FORMATS = (0, 3, 4)
_QUESTION, _PLAN = "ask_user_question", "exit_plan_mode"
_PLAN_FEEDBACK = "Error: The user chose to keep planning; their feedback: "
_REFUSAL = "Error: the user rejected "
# A call that a script of the agent's made, with its result.
_DISPATCHES = ("tool/ptc-dispatch", "tool/code-dispatch")
# Phrases that every release has in its system prompt. Only the MCP server's has the second too.
_IN_ALL_RULES = "Notes from earlier sessions arrive in <afterword-memory>."
_IN_MCP_RULES = "Do not count on notes arriving by themselves"
# From the runtimes 0.1.1, 0.1.5 and 0.2.1. The `-chunks` rows are format 0's packed deltas.
_BOOKKEEPING = type_names("""
    agent-preset/selected agent/inbox/spliced approval/asked approval/decided approval/policy
    assistant/attempt assistant/chunk command/done command/run compaction/end compaction/prune
    compaction/start compaction/summary deliverables/presented developer/message
    feedback/message-delete feedback/message-put feedback/record goal/change hook/invoked
    hook/result image/offload job/registered job/settled llm/retry llm/retry-started model/selection
    permission/preset plan/mode reasoning-chunks request/context request/header sandbox/mode
    schedule/change session-log-deepseek/delivery-accepted session/end-seed session/title
    session/title-llm-request step/end step/start subagent/catalog subagent/descriptor
    subagent/model-selection-policy system/message team/member team/message/delivered
    team/message/queued team/task text-chunks todo/write tool-call-chunks tool-workflow/agent-end
    tool-workflow/agent-start tool-workflow/run-end tool-workflow/run-start tool/call
    tool/code-dispatch tool/code-dispatch-start tool/ptc-dispatch tool/ptc-dispatch-start
    tool/result turn/end web/deepseek-search-llm-request working-directory/change workspace/changes
""")


def has_plugin_rules(system_prompt: str) -> bool:
    """Whether a system prompt contains the plugin's rules.

    The plugin adds them even when its engine fails, so they show whether it was loaded.
    """
    return system_prompt.count(_IN_ALL_RULES) > system_prompt.count(_IN_MCP_RULES)


def harness_items(event: Mapping[str, Any]) -> list[Item]:
    """Parse one event without context. The caller filters out the events of subagents' sessions."""
    return HarnessEvents().read(event)


class HarnessReader(LogParser):
    """Parses a Harness session log: its header row, then its events."""

    def __init__(self, clock: RowClock) -> None:
        super().__init__(clock)
        self._has_header = False
        self._pending_header: SessionHeader | None = None
        self._events = HarnessEvents(clock)

    @staticmethod
    def recognizes(row: Row) -> bool:
        is_header = row.get("type") == "session" and "version" in row and "id" in row
        return is_header or ("type" in row and "seq" in row and "data" in row)

    def read(self, row: Row) -> list[Item]:
        if self._has_header:
            items = self._events.read(row)
            return (
                [*self.finish(), *items] if any(not isinstance(x, LogGap) for x in items) else items
            )
        session = name_field(row, "id")
        if row.get("type") != "session" or session is None:
            # Only the header tells the person's words from a subagent's task.
            return [LogGap("unsupported format", "the Harness log has no readable header")]
        self._has_header = True
        self._clock.see(row.get("createdAt"))
        is_subagent = row.get("origin") == "subagent"
        cwd, parent = name_field(row, "cwd"), name_field(row, "parentSession")
        header = SessionHeader(HOST, session, cwd, is_subagent, parent, created=self._clock.now())
        version = row.get("version")
        if version in _FORMATS:
            self._pending_header = header
            return []
        number = f"{version}"[:10] if isinstance(version, int) else "(unnumbered)"
        known = ", ".join(map(str, _FORMATS))
        return [
            header,
            LogGap("unsupported format", f"Harness format {number}; {known} can be read"),
        ]

    def finish(self) -> list[Item]:
        """Emit the header if it is still pending.

        It is deferred to the first turn, since a client can change the session's folder until then.
        """
        header, self._pending_header = self._pending_header, None
        return [replace(header, cwd=self._events.cwd or header.cwd)] if header else []


class HarnessEvents:
    """Parses one session's events, in order, into items."""

    def __init__(self, clock: RowClock | None = None) -> None:
        self._clock = clock
        self.cwd: str | None = None
        self._lacks_plugin = False
        self._calls = CallTracker()
        self._tools: BoundedMap[str | None] = BoundedMap()
        self._questions: BoundedMap[list[Row]] = BoundedMap()

    def read(self, event: Row) -> list[Item]:
        clock = self._clock or RowClock(datetime.now(UTC))
        clock.see(event.get("time"))
        kind, data = name_field(event, "type"), object_field(event, "data")
        if kind == "turn/start":
            return [TurnStart()]
        if kind == "assistant/message":
            return self._parse_message(kind, object_field(data, "message"), "assistant", clock)
        if kind == "user/message":
            source = name_field(object_field(data, "source"), "kind")
            if source is None:
                return [malformed_row_gap(kind)]
            return self._parse_message(kind, data, "user", clock) if source == "user" else []
        if kind == "tool/call":
            return self._parse_call(name_field(data, "callId"), data, clock)
        if kind == "tool/result":
            message = object_field(data, "message")
            # Before format 4, the result is a block of the message.
            nested = [x for x in objects(message.get("content")) if x.get("type") == "tool-result"]
            result = nested[0] if nested else message
            return self._parse_result(name_field(result, "toolCallId"), result, clock)
        if kind in _DISPATCHES:
            call_id = name_field(data, "subCallId")
            return self._parse_call(call_id, data, clock) + self._parse_result(call_id, data, clock)
        if kind == "working-directory/change":
            self.cwd = name_field(data, "cwd")
        elif system_prompt := _system_prompt(kind, data):
            self._lacks_plugin = not has_plugin_rules(system_prompt)
        return [] if kind in _BOOKKEEPING else [unknown_type_gap(kind)]

    def _parse_message(self, kind: str, message: Row, role: Role, clock: RowClock) -> list[Item]:
        blocks = texts(message.get("content"))
        if blocks is None:
            return [malformed_row_gap(kind)]
        text, format_1_text = message_text(blocks, role), text_in_format_1(blocks)
        # Not `seq`, which a migration renumbers.
        key = name_field(message, "id") or clock.now().isoformat()
        items: list[Item] = []
        if format_1_text and format_1_text != text:
            items.append(Misparsed(LoggedMessage(key, role, format_1_text, clock.now())))
        return items + self._emit_message(key, role, text, clock, blocks)

    def _parse_call(self, call_id: str | None, call: Row, clock: RowClock) -> list[Item]:
        tool = name_field(call, "name")
        self._tools.put(call_id, tool)
        if tool not in (*SHELLS, *EDITOR_PATH_FIELDS, _QUESTION, _PLAN):
            return []
        if (arguments := json_object(call.get("arguments"))) is None:
            return [malformed_row_gap("tool/call")]
        if tool in SHELLS:
            return self._calls.command(call_id, arguments.get("command"), self.cwd)
        if tool == _PLAN:
            plan = message_text([string(arguments.get("plan"))], "assistant")
            return self._emit_message(subkey(call_id or "", "plan"), "assistant", plan, clock)
        if tool == _QUESTION:
            self._questions.put(call_id, objects(arguments.get("questions")))
        elif arguments.get("command") != "view":
            return self._calls.edits(call_id, [arguments.get(EDITOR_PATH_FIELDS[tool])], self.cwd)
        return []

    def _parse_result(self, call_id: str | None, result: Row, clock: RowClock) -> list[Item]:
        tool, output = self._tools.get(call_id), "\n".join(texts(result.get("content")) or ())
        messages: list[tuple[Role, str]] = []
        if questions := self._questions.get(call_id):
            messages = _parse_answers(questions, output)
        elif tool == _PLAN and output.startswith(_PLAN_FEEDBACK):
            messages = [("user", output.removeprefix(_PLAN_FEEDBACK))]
        elif result.get("isError"):
            self._calls.finish(
                call_id, "refused" if output.startswith(_REFUSAL) else "failed", output
            )
        elif tool not in SHELLS:
            self._calls.finish(call_id, "ok")
        elif ended := parse_shell_result(output):
            printed, has_failed = ended
            self._calls.finish(call_id, "failed" if has_failed else "ok", printed)
        items: list[Item] = []
        for number, (role, text) in enumerate(messages):
            key = subkey(call_id or "", str(number))
            items += self._emit_message(key, role, message_text([text], role), clock, [text])
        return items

    def _emit_message(
        self, key: str, role: Role, text: str, clock: RowClock, raw_blocks: Sequence[str] = ()
    ) -> list[Item]:
        message = LoggedMessage(
            key, role, text, clock.now(), cwd=self.cwd, lacks_plugin=self._lacks_plugin
        )
        message.private_words = private_words(raw_blocks, role)
        return [message] if text else []


def _system_prompt(kind: str | None, data: Row) -> str:
    """Return the system prompt that an event carries, or "".

    It is logged whole each time that it changes, in format 0 with the request's header.
    """
    if kind == "system/message":
        return "".join(texts(object_field(data, "message").get("content")) or ())
    return string(object_field(data, "header").get("system")) if kind == "request/header" else ""


def _parse_answers(questions: list[Row], output: str) -> list[tuple[Role, str]]:
    answers = {string(x.get("id")): x for x in objects((json_object(output) or {}).get("answers"))}
    messages = []
    for question in questions:
        answer = answers.get(string(question.get("id")), {})
        chosen = answer["selected"] if isinstance(answer.get("selected"), list) else []
        messages += dialog(question, [*chosen, answer.get("custom")])
    return messages
