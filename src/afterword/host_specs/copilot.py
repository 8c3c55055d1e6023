"""Copilot CLI: its spec and its hook adapter."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.host_specs.command_adapter import FAILED, SUCCEEDED, Answer, CommandAdapter
from afterword.host_specs.fields import Fields, table, text
from afterword.host_specs.hook_adapter import LoggedFolder, ToolKind
from afterword.host_specs.spec import (
    Folder,
    HookSpec,
    HostSpec,
    InstructionSpec,
    LogSpec,
    McpSpec,
    ShellSpec,
    SkillSpec,
)

HOST = "copilot"

_PROJECT_VARIABLE = "COPILOT_PROJECT_DIR"
# The line that follows a shell command's output.
_EXIT_STATUS = r"\n?<[^<>\n]{0,200}exit code (-?\d+)>\s*\Z"
# A long output is replaced by its start and this line.
_SAVED_OUTPUT = r"Output too large .{0,80}Saved to: ([^\n\0]+-copilot-tool-output-[\w-]+\.txt)\n"
_SAVED_END_BYTES = 16 * 1024

_EVENTS = {
    "sessionStart": "SessionStart",
    # The answer to `userPromptSubmitted` is dropped.
    "userPromptTransformed": "UserPromptSubmit",
    "preToolUse": "PreToolUse",
    "postToolUse": SUCCEEDED,
    "postToolUseFailure": FAILED,
    "preCompact": "PreCompact",
    "agentStop": "Stop",
}
_TOOLS: Mapping[str, tuple[ToolKind, str]] = {
    **dict.fromkeys(("bash", "powershell"), ("command", "command")),
    **dict.fromkeys(("view", "create", "edit", "str_replace_editor"), ("file", "path")),
    "apply_patch": ("patch", "input"),
    **dict.fromkeys(("grep", "rg", "glob"), ("search", "pattern")),
    "web_search": ("search", "query"),
    "task": ("task", "prompt"),
}
_SEARCHED_ARGUMENTS = dict.fromkeys(("grep", "rg"), "paths")


class CopilotAdapter(CommandAdapter):
    """The hook adapter for Copilot CLI."""

    host = HOST
    command_events = _EVENTS
    tools = _TOOLS
    searched_arguments = _SEARCHED_ARGUMENTS
    variable_names = (*CommandAdapter.variable_names, _PROJECT_VARIABLE)
    headless_arguments = ("-p", "--prompt")
    editor_arguments = ("--acp",)

    def rename(self, name: str, fields: Fields) -> tuple[str, Fields]:
        # A subagent's events have its own id as the session's.
        session = text(fields, "parentAgentId") or text(fields, "sessionId")
        log = SPEC.log_folders()[0] / session / "events.jsonl"
        output = text(fields, "toolResult.textResultForLlm") or text(fields, "error")
        if status := re.search(_EXIT_STATUS, output):
            name, output = SUCCEEDED if status[1] == "0" else FAILED, output[: status.start()]
        return name, {
            **fields,
            "session_id": session,
            "agent_id": text(fields, "agentId") if text(fields, "parentAgentId") else "",
            "transcript_path": text(fields, "transcriptPath") or str(log),
            "tool_name": fields.get("toolName"),
            # A patch is the whole of its call's arguments.
            "tool_input": table(fields, "toolArgs") or {"input": text(fields, "toolArgs")},
            "output": _saved_end(output) or output,
        }

    def shows_server_rules(self) -> bool:
        return False

    def start_folder(self, log: Path | None, logged_folder: LoggedFolder) -> str | None:
        return self.variables.get(_PROJECT_VARIABLE)

    def respond(self, answer: Answer, fields: Fields) -> list[Mapping[str, object]]:
        output = {"permissionDecision": answer.decision, "permissionDecisionReason": answer.reason}
        if answer.context and (prompt := text(fields, "transformedPrompt")):
            output["modifiedTransformedPrompt"] = f"{prompt}\n\n{answer.context}"
        else:
            output["additionalContext"] = answer.context
        return [*[{"type": "progress", "message": answer.message}] * bool(answer.message), output]


def _saved_end(output: str) -> str:
    """Return the end of an output that was moved to a file, which is where errors are."""
    with suppress(OSError):
        if (saved := re.match(_SAVED_OUTPUT, output)) and (path := Path(saved[1])).is_file():
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _SAVED_END_BYTES, 0))
                return file.read(_SAVED_END_BYTES).decode(errors="replace")
    return ""


SPEC = HostSpec(
    HOST,
    "Copilot CLI",
    Folder(".copilot", "COPILOT_HOME"),
    instructions=InstructionSpec(("copilot-instructions.md",)),
    mcp=McpSpec(
        lambda folder: folder / "mcp-config.json", options={"type": "local", "tools": ["*"]}
    ),
    hooks=HookSpec(
        CopilotAdapter(),
        "hooks/afterword.json",
        is_flat=True,
        denies_on_failure=True,
        reports_event=False,
    ),
    logs=LogSpec(
        "afterword.history.logs.copilot:CopilotReader",
        ("session-state",),
        patterns=("*/events.jsonl", "*.jsonl"),
        lags_at_stop=True,
        deletes_rewound=True,
    ),
    shell=ShellSpec(("COPILOT_AGENT_SESSION_ID",), ("COPILOT_CLI",)),
    skills=SkillSpec(".github"),
    client_prefix="copilot-cli",
)
