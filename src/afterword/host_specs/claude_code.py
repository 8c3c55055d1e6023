"""Claude Code: its spec and its hook adapter."""

import os
from collections.abc import Mapping
from pathlib import Path

from afterword.host_specs.fields import Fields
from afterword.host_specs.hook_adapter import (
    HookAdapter,
    LoggedFolder,
    OutputCap,
    ResultEvent,
    ToolKind,
)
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

HOST = "claude-code"
SESSION_VARIABLE = "AFTERWORD_CLAUDE_SESSION_ID"
"""Set by our hook, since Claude Code does not export the session id to its shell."""
_FOLDER_VARIABLE = "CLAUDE_CONFIG_DIR"
_PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"
_ENTRY_VARIABLE = "CLAUDE_CODE_ENTRYPOINT"

_TOOLS: Mapping[str, tuple[ToolKind, str]] = {
    **dict.fromkeys(("Bash", "PowerShell"), ("command", "command")),
    **dict.fromkeys(("Read", "Edit", "MultiEdit", "Write"), ("file", "file_path")),
    "NotebookEdit": ("file", "notebook_path"),
    **dict.fromkeys(("Grep", "Glob"), ("search", "pattern")),
    "WebSearch": ("search", "query"),
    **dict.fromkeys(("Agent", "Task"), ("task", "prompt")),
    **dict.fromkeys(("CronCreate", "ScheduleWakeup"), ("schedule", "prompt")),
}
_SEARCHED_ARGUMENTS = {"Grep": "path"}
_RESULT_EVENTS: Mapping[str, ResultEvent] = {
    # A pipe can hide a failure from the exit status.
    "PostToolUse": ResultEvent(("tool_response.stdout", "tool_response.stderr"), has_failed=False),
    "PostToolUseFailure": ResultEvent(("error",), has_failed=True),
}
# A missing field arrives empty, so single arguments can be named, and no file's content is sent.
_ARGUMENTS = [*dict.fromkeys(argument for _, argument in _TOOLS.values()), "subagent_type", "path"]
_CALL = ("agent_id", "tool_name")
_RESULT = (*_CALL, "tool_input.command", "is_interrupt")
# No server is connected yet at a session's start.
_SERVED_EVENTS: Mapping[str, tuple[str, ...]] = {
    "UserPromptSubmit": ("agent_id", "prompt_id", "prompt"),
    "PreToolUse": (*_CALL, "permission_mode", *(f"tool_input.{x}" for x in _ARGUMENTS)),
    **{name: (*_RESULT, *event.output_fields) for name, event in _RESULT_EVENTS.items()},
    "SubagentStart": ("agent_id", "agent_type"),
    "Stop": ("agent_id", "prompt_id", "last_assistant_message", "stop_hook_active"),
}


class ClaudeCodeAdapter(HookAdapter):
    """The hook adapter for Claude Code, which describes the session in variables."""

    host = HOST
    cap = OutputCap(code_units=9500)
    """Past 10,000 the model gets only the start. The margin is for failure and model notices."""
    variable_names = (_ENTRY_VARIABLE, _PROJECT_VARIABLE, SESSION_VARIABLE)
    served_events = _SERVED_EVENTS
    model_call_keys = ("claudecode/toolUseId",)
    shows_tool_results = False
    tools = _TOOLS
    searched_arguments = _SEARCHED_ARGUMENTS
    agent_type_argument = "subagent_type"
    result_events = _RESULT_EVENTS
    asking_modes = ("default", "acceptEdits", "plan", "auto")
    """In `dontAsk` a question is a denial, and in `bypassPermissions` the person wants none."""

    def translate(self, name: str, fields: Fields) -> tuple[str, Fields]:
        # Cursor can run the hooks in Claude Code's settings too, and has its own.
        return "" if "cursor_version" in fields else name, fields

    def is_interactive(self, log: Path | None) -> bool:
        entry = self.variables.get(_ENTRY_VARIABLE)
        # A `claude -p` in an agent's shell inherits an editor's entry point, but never `cli`.
        is_nested = bool(self.variables.get(SESSION_VARIABLE))
        return entry == "cli" or (entry in ("claude-vscode", "claude-desktop") and not is_nested)

    def is_scripted(self, log: Path | None) -> bool:
        # `claude -p` and the SDKs name themselves sdk-cli, sdk-ts and so on.
        return self.variables.get(_ENTRY_VARIABLE, "").startswith("sdk-")

    def start_folder(self, log: Path | None, logged_folder: LoggedFolder) -> str | None:
        return self.variables.get(_PROJECT_VARIABLE) or super().start_folder(log, logged_folder)

    def session_export(self, session: str) -> tuple[str, str]:
        import shlex

        return "CLAUDE_ENV_FILE", f"export {SESSION_VARIABLE}={shlex.quote(session)}\n"


def _servers_file(folder: Path) -> Path:
    return (folder if os.environ.get(_FOLDER_VARIABLE) else folder.parent) / ".claude.json"


SPEC = HostSpec(
    HOST,
    "Claude Code",
    Folder(".claude", _FOLDER_VARIABLE),
    instructions=InstructionSpec(("CLAUDE.md",), obsolete_file="AGENTS.md", id="claude"),
    # Without alwaysLoad, the tools are hidden until the model searches for them.
    mcp=McpSpec(_servers_file, options={"type": "stdio", "alwaysLoad": True}),
    hooks=HookSpec(
        ClaudeCodeAdapter(),
        "settings.json",
        takes_arguments=True,
        allow_rule=(("permissions", "allow"), "mcp__afterword"),
        marketplace_keys=("enabledPlugins", "afterword@afterword"),
    ),
    logs=LogSpec(
        "afterword.history.logs.claude_code:ClaudeCodeReader",
        ("projects",),
        index_files=("history.jsonl",),
        skipped_folders=("tool-results", "subagents", "memory"),
    ),
    model_provider="afterword.distill.providers.claude_code:complete",
    provider_variables=(
        *(f"ANTHROPIC_{x}BASE_URL" for x in ("", "BEDROCK_", "FOUNDRY_", "VERTEX_")),
        *(f"CLAUDE_CODE_USE_{x}" for x in ("BEDROCK", "FOUNDRY", "VERTEX")),
        *("ANTHROPIC_VERTEX_PROJECT_ID", "AWS_PROFILE", _FOLDER_VARIABLE),
    ),
    shell=ShellSpec((SESSION_VARIABLE,), ("CLAUDECODE",)),
    skills=SkillSpec(".claude", plugin_cache="plugins/cache", write_folder=".claude"),
    # Not just "claude": Claude Desktop, `claude-ai`, is another host.
    client_prefix="claude-code",
    project_variable=_PROJECT_VARIABLE,
    process_variable="CLAUDE_CODE_MESSAGING_SOCKET",
)
