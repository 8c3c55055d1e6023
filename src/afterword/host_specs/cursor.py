"""Cursor: its spec and its hook adapter."""

from collections.abc import Mapping
from pathlib import Path

from afterword.host_specs.command_adapter import FAILED, SUCCEEDED, Answer, CommandAdapter
from afterword.host_specs.fields import Fields, table, text
from afterword.host_specs.hook_adapter import ToolKind
from afterword.host_specs.spec import (
    WORKSPACE_FOLDER,
    Folder,
    HookSpec,
    HostSpec,
    InstructionSpec,
    McpSpec,
    ShellSpec,
    SkillSpec,
)
from afterword.locations import XDG_VARIABLES

HOST = "cursor"

_PROJECT_VARIABLE = "CURSOR_PROJECT_DIR"
_SHELL_VARIABLE = "CURSOR_AGENT"

_EVENTS = {
    "sessionStart": "SessionStart",
    "beforeSubmitPrompt": "UserPromptSubmit",
    "preToolUse": "PreToolUse",
    "postToolUse": SUCCEEDED,
    "postToolUseFailure": FAILED,
    "preCompact": "PreCompact",
    "afterAgentResponse": "Reply",
    "stop": "Stop",
}
_TOOLS: Mapping[str, tuple[ToolKind, str]] = {
    "Shell": ("command", "command"),
    **dict.fromkeys(("Read", "Write", "Delete"), ("file", "file_path")),
    "Grep": ("search", "pattern"),
    "Task": ("task", "prompt"),
}
_SEARCHED_ARGUMENTS = {"Grep": "file_path"}


class CursorAdapter(CommandAdapter):
    """The hook adapter for Cursor."""

    host = HOST
    command_events = _EVENTS
    tools = _TOOLS
    searched_arguments = _SEARCHED_ARGUMENTS
    reports_replies = True
    shows_messages = False
    asking_modes = ()
    """It does not act on `ask` at this event."""
    variable_names = (_PROJECT_VARIABLE, _SHELL_VARIABLE)

    def rename(self, name: str, fields: Fields) -> tuple[str, Fields]:
        roots = fields.get("workspace_roots")
        first_root = roots[0] if isinstance(roots, list) and roots else ""
        # A window without a folder has no project.
        if not (folder := self.variables.get(_PROJECT_VARIABLE) or first_root):
            return "", fields
        result = table(fields, "tool_output")
        status = result.get("exitCode")
        failure = text(fields, "failure_type")
        return FAILED if status not in (0, None) else name, {
            **fields,
            "session_id": fields.get("conversation_id"),
            "agent_id": fields.get("parent_tool_call_id"),
            "cwd": folder,
            "transcript_path": "",
            "output": text(result, "output") or text(fields, "error_message"),
            "is_interrupt": fields.get("is_interrupt") is True or failure == "permission_denied",
            "is_edit": text(fields, "tool_name") in ("Write", "Delete"),
            "has_ended": name == FAILED or status is not None,
        }

    def respond(self, answer: Answer, fields: Fields) -> list[Mapping[str, object]]:
        messages = dict.fromkeys(("user_message", "agent_message"), answer.reason)
        return [{"additional_context": answer.context, "permission": answer.decision, **messages}]

    def is_interactive(self, log: Path | None) -> bool:
        # Its events do not say. One that an agent started has the variable of that agent's shell.
        return not self.variables.get(_SHELL_VARIABLE)

    def is_scripted(self, log: Path | None) -> bool:
        return False


SPEC = HostSpec(
    HOST,
    "Cursor",
    Folder(".cursor"),
    instructions=InstructionSpec(names=()),
    mcp=McpSpec(
        lambda folder: folder / "mcp.json",
        project=WORKSPACE_FOLDER,
        recorded_variables=XDG_VARIABLES,
    ),
    hooks=HookSpec(CursorAdapter(), "hooks.json", is_flat=True),
    shell=ShellSpec(("CURSOR_CONVERSATION_ID",), (_SHELL_VARIABLE,)),
    skills=SkillSpec(".cursor"),
    client_prefix="cursor",
)
