"""Parser for Copilot CLI's session logs, which are streams of typed events."""

from afterword.history.logs.conversation import Conversation
from afterword.history.logs.copilot_tools import CopilotTools
from afterword.history.logs.events import Item, LogGap, SessionHeader
from afterword.history.logs.fields import (
    Row,
    RowClock,
    malformed_row_gap,
    message_text,
    name_field,
    object_field,
    string,
    type_names,
    unknown_type_gap,
)
from afterword.history.logs.parser import LogParser
from afterword.host_specs.copilot import HOST

_VERSION = 1
_PLAN_MODE_PREFIX = "[[PLAN]]"
_STOP_HOOK = "agentStop"
_BOOKKEEPING = type_names("""
    abort assistant.fusion_phase_completed assistant.fusion_phase_failed assistant.reasoning
    assistant.turn_end assistant.turn_start external_tool.completed external_tool.requested
    hook.start human_response.recorded mcp.oauth_recovery_completed permission.assentDetected
    permission.carriedForward permission.completed permission.contextualAuthorization
    permission.messageAuthorization permission.messageAuthorizationDegraded
    permission.messageAuthorizationRead permission.requested session.auto_mode_resolved
    session.autopilot_objective_changed session.binary_asset session.canvas.recorded
    session.canvas.removed session.compaction_complete session.compaction_start
    session.completion_receipt session.context_cleared session.error
    session.fusion_change_checkpoint session.fusion_commit_started session.fusion_completed
    session.fusion_handoff session.fusion_resolved session.fusion_route_failed session.handoff
    session.info session.mode_changed session.mode_notice_delivered session.model_change
    session.model_deselected session.permission_recovery session.permissions_changed
    session.plan_changed session.remote_steerable_changed session.request_body_compression_disabled
    session.schedule_cancelled session.schedule_created session.schedule_rearmed
    session.session_limits_changed session.shutdown session.truncation session.usage_checkpoint
    session.usage_record session.warning session.workspace_file_changed skill.context_delivered
    skill.context_delivered_ref skill.invoked skill.invoked_ref subagent.completed
    subagent.configured subagent.deselected subagent.failed subagent.selected subagent.started
    system.message system.notification tool_search.activated
""")
_TEXT_FIELDS: dict[str | None, str] = {
    "assistant.message": "content",
    "session.task_complete": "summary",
}


class CopilotReader(LogParser):
    """Parses a session's events, in order, into items. Subagents' events are among them."""

    def __init__(self, clock: RowClock) -> None:
        super().__init__(clock)
        self._has_header = False
        self._conversation = Conversation()
        self._tools = CopilotTools()
        self._hook_prompts: set[str] = set()
        """What stop hooks have asked for. It is logged as if the person had queued it."""

    @staticmethod
    def recognizes(row: Row) -> bool:
        return row.get("type") == "session.start" and bool(name_field(_data(row), "sessionId"))

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        # Only earlier events tell whether a queued message is a hook's.
        is_own = row.get("type") == "user.message" and not _is_subagents(row)
        is_idle = _data(row).get("delivery") not in ("queued", "steering")
        return is_own and is_idle and bool(message_text([_typed(_data(row))], "user"))

    @staticmethod
    def ends_turn(row: Row) -> bool:
        if _is_subagents(row):
            return False
        return row.get("type") == "hook.start" and _data(row).get("hookType") == _STOP_HOOK

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        if row.get("type") != "tool.execution_start" or _is_subagents(row):
            return []
        return [name_field(_data(row), "toolName") or ""]

    def read(self, row: Row) -> list[Item]:
        self._clock.see(row.get("timestamp"))
        kind, data = name_field(row, "type"), _data(row)
        if kind in _BOOKKEEPING or _is_subagents(row):
            return []
        if kind == "session.start":
            return self._parse_start(data)
        if kind in ("session.resume", "session.context_changed"):
            self._set_context(object_field(data, "context") or data)
            return []
        if kind == "hook.end":
            if data.get("hookType") == _STOP_HOOK:
                self._hook_prompts.add(string(object_field(data, "output").get("reason")).strip())
            return []
        if kind in ("tool.user_requested", "tool.execution_start", "tool.execution_complete"):
            return self._parse_tool(kind, data)
        if kind == "user.message" or kind in _TEXT_FIELDS:
            return self._parse_message(row, row["type"], data)
        return [unknown_type_gap(kind)]

    def finish(self) -> list[Item]:
        return []

    def _parse_start(self, data: Row) -> list[Item]:
        self._set_context(object_field(data, "context"))
        session = name_field(data, "sessionId")
        if self._has_header or session is None:
            return []
        self._has_header = True
        parent = name_field(data, "detachedFromSpawningParentSessionId")
        header = SessionHeader(HOST, session, self._conversation.cwd, bool(parent), parent)
        if data.get("version") != _VERSION:
            return [header, LogGap("unsupported format", "an unknown version of Copilot's events")]
        return [header]

    def _set_context(self, context: Row) -> None:
        if cwd := name_field(context, "cwd"):
            self._conversation.cwd, self._conversation.branch = cwd, name_field(context, "branch")

    def _parse_message(self, row: Row, kind: str, data: Row) -> list[Item]:
        key, text = name_field(row, "id"), data.get(_TEXT_FIELDS.get(kind, "content"))
        if key is None or not (isinstance(text, str) or kind == "session.task_complete"):
            return [malformed_row_gap(kind)]
        if kind in _TEXT_FIELDS:
            return self._conversation.message(key, "assistant", [string(text)], self._clock.now())
        typed, delivery = _typed(data), data.get("delivery")
        if not typed or (delivery != "idle" and typed in self._hook_prompts):
            self._hook_prompts.discard(typed)
            return []
        if delivery != "steering" and message_text([typed], "user"):
            self._conversation.begin_turn()
        return self._conversation.message(key, "user", [typed], self._clock.now())

    def _parse_tool(self, kind: str, data: Row) -> list[Item]:
        if (call_id := name_field(data, "toolCallId")) is None:
            return [malformed_row_gap(kind)]
        if kind == "tool.user_requested":
            self._tools.ignore(call_id)
            return []
        if kind == "tool.execution_start":
            calls = self._tools.start(call_id, data, self._conversation.cwd)
            return self._conversation.in_turn(calls)
        messages = self._tools.complete(call_id, data)
        return self._conversation.embedded(call_id, messages, self._clock.now()) if messages else []


def _data(row: Row) -> Row:
    return object_field(row, "data")


def _is_subagents(row: Row) -> bool:
    return bool(row.get("agentId") or _data(row).get("parentToolCallId"))


def _typed(message: Row) -> str:
    """Return what the person typed, or "" for a message of a skill, an agent or the host."""
    if message.get("source") not in (None, "user") or message.get("isAutopilotContinuation"):
        return ""
    return string(message.get("content")).removeprefix(_PLAN_MODE_PREFIX).strip()
