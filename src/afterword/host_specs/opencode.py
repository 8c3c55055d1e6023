"""OpenCode: its spec, and the adapter for the events of its plugin, `hosts/plugins/opencode.js`."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.host_specs.command_adapter import FAILED, SUCCEEDED, Answer, CommandAdapter
from afterword.host_specs.fields import Fields, text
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

HOST = "opencode"

_CLIENT_VARIABLE = "OPENCODE_CLIENT"
# Piped input follows on a new line.
_QUOTED_ARGUMENT = r'\A"((?:\\"|[^"])*)"(?=\n|\Z)'
_NAMES = ("SessionStart", "UserPromptSubmit", "PreToolUse", SUCCEEDED, "Stop", "SessionEnd")
_EVENTS = {name: name for name in _NAMES}
_TOOLS: Mapping[str, tuple[ToolKind, str]] = {
    "bash": ("command", "command"),
    **dict.fromkeys(("read", "edit", "write"), ("file", "filePath")),
    "apply_patch": ("patch", "patchText"),
    **dict.fromkeys(("grep", "glob"), ("search", "pattern")),
    "websearch": ("search", "query"),
    "task": ("task", "prompt"),
}
_SEARCHED_ARGUMENTS = {"grep": "path"}


class OpenCodeAdapter(CommandAdapter):
    """The hook adapter for OpenCode."""

    host = HOST
    command_events = _EVENTS
    tools = _TOOLS
    searched_arguments = _SEARCHED_ARGUMENTS
    asking_modes = ()
    """A plugin cannot ask."""
    variable_names = (*CommandAdapter.variable_names, _CLIENT_VARIABLE)
    headless_arguments = ("run",)
    editor_arguments = ("acp", "web")

    def rename(self, name: str, fields: Fields) -> tuple[str, Fields]:
        log = {"transcript_path": str(_database() / text(fields, "session_id"))}
        if name == "UserPromptSubmit" and text(fields, "prompt") and self.is_scripted(None):
            fields = {**fields, "prompt": unquoted(text(fields, "prompt"))}
        return FAILED if fields.get("exit") not in (0, None) else name, {**fields, **log}

    def start_folder(self, log: Path | None, logged_folder: LoggedFolder) -> str | None:
        return None

    def respond(self, answer: Answer, fields: Fields) -> list[Mapping[str, object]]:
        return [{"context": answer.context, "message": answer.message, "denial": answer.reason}]

    def is_interactive(self, log: Path | None) -> bool:
        return self.variables.get(_CLIENT_VARIABLE) == "desktop" or super().is_interactive(log)


def unquoted(prompt: str) -> str:
    """Return a prompt of `opencode run` without the quotes that it puts around its argument."""
    return re.sub(_QUOTED_ARGUMENT, lambda match: match[1].replace('\\"', '"'), prompt)


def _database() -> Path:
    """Return the database in use. A preview release has its own, so it is the last one written."""
    folder = SPEC.log_folders()[0]
    journals = list(folder.glob("opencode*.db-wal"))
    latest = folder / "opencode.db"
    with suppress(OSError, ValueError):
        latest = max(journals, key=os.path.getmtime).with_suffix(".db")
    return SPEC.named_log_file() or latest


def _settings_file(folder: Path) -> Path:
    commented = folder / "opencode.jsonc"
    return commented if commented.exists() else folder / "opencode.json"


def _is_terminal_panel() -> bool:
    """Whether this is the person's terminal panel.

    The panel has the agent's environment variables, but the agent has no TTY.
    """
    return bool(os.environ.get("OPENCODE_TERMINAL")) and any(map(os.isatty, range(3)))


SPEC = HostSpec(
    HOST,
    "OpenCode",
    Folder(".config/opencode", "XDG_CONFIG_HOME", "opencode"),
    instructions=InstructionSpec(fallback=".claude/CLAUDE.md"),
    mcp=McpSpec(
        _settings_file,
        servers_key="mcp",
        options={"type": "local", "enabled": True},
        has_command_list=True,
        environment_key="environment",
    ),
    hooks=HookSpec(OpenCodeAdapter(), "plugins/afterword.js", plugin="opencode.js"),
    logs=LogSpec(
        "afterword.history.logs.opencode:OpenCodeReader",
        ("opencode",),
        root=Folder(".local/share", "XDG_DATA_HOME"),
        patterns=("opencode*.db",),
        file_variable="OPENCODE_DB",
        deletes_rewound=True,
    ),
    model_provider="afterword.distill.providers.opencode:complete",
    provider_variables=(
        *(f"OPENCODE_{x}" for x in ("CONFIG", "CONFIG_CONTENT", "CONFIG_DIR", "DB")),
        *("XDG_CONFIG_HOME", "XDG_DATA_HOME"),
        *("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "AWS_PROFILE"),
    ),
    shell=ShellSpec(
        # Our plugin sets the first.
        ("AFTERWORD_OPENCODE_SESSION_ID",),
        ("OPENCODE", _CLIENT_VARIABLE, "OPENCODE_TERMINAL"),
        is_persons_terminal=_is_terminal_panel,
    ),
    skills=SkillSpec(".opencode"),
    client_prefix="opencode",
)
