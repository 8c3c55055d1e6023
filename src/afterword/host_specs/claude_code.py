"""Claude Code: its spec and its hook adapter."""

import os
from contextlib import suppress
from pathlib import Path

from afterword.host_specs.hook_adapter import HookAdapter, LoggedFolder, OutputCap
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


class ClaudeCodeAdapter(HookAdapter):
    """The hook adapter for Claude Code, which describes the session in variables."""

    host = HOST
    has_server_rules = True
    cap = OutputCap(code_units=9500)
    """Past 10,000 the model gets only the start. The margin is for failure and model notices."""

    def is_interactive(self, log: Path | None) -> bool:
        entry = os.environ.get("CLAUDE_CODE_ENTRYPOINT")
        return entry in ("cli", "claude-vscode", "claude-desktop")

    def is_scripted(self, log: Path | None) -> bool:
        # `claude -p` and the SDKs name themselves sdk-cli, sdk-ts and so on.
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")

    def start_folder(self, log: Path | None, logged_folder: LoggedFolder) -> str | None:
        return os.environ.get(_PROJECT_VARIABLE) or super().start_folder(log, logged_folder)

    def export_session(self, session: str) -> None:
        import shlex

        if path := os.environ.get("CLAUDE_ENV_FILE"):
            with suppress(OSError), Path(path).open("a", encoding="utf-8") as file:
                file.write(f"export {SESSION_VARIABLE}={shlex.quote(session)}\n")


def _servers_file(folder: Path) -> Path:
    return (folder if os.environ.get(_FOLDER_VARIABLE) else folder.parent) / ".claude.json"


SPEC = HostSpec(
    HOST,
    "Claude Code",
    Folder(".claude", _FOLDER_VARIABLE),
    instructions=InstructionSpec(("CLAUDE.md",), obsolete_file="AGENTS.md", id="claude"),
    # Without alwaysLoad, the tools are hidden until the model searches for them.
    mcp=McpSpec(_servers_file, options={"type": "stdio", "alwaysLoad": True}),
    hooks=HookSpec(ClaudeCodeAdapter(), "settings.json", takes_arguments=True),
    logs=LogSpec(
        "afterword.history.logs.claude_code:ClaudeCodeReader",
        ("projects",),
        index_files=("history.jsonl",),
        skipped_folders=("tool-results", "subagents", "memory"),
    ),
    shell=ShellSpec((SESSION_VARIABLE,), ("CLAUDECODE",)),
    skills=SkillSpec(".claude", plugin_cache="plugins/cache", write_folder=".claude"),
    # Not just "claude": Claude Desktop, `claude-ai`, is another host.
    client_prefix="claude-code",
    project_variable=_PROJECT_VARIABLE,
    process_variable="CLAUDE_CODE_MESSAGING_SOCKET",
)
