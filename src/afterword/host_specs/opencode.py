"""OpenCode: its spec."""

import os
from pathlib import Path

from afterword.host_specs.spec import (
    Folder,
    HostSpec,
    InstructionSpec,
    McpSpec,
    ShellSpec,
    SkillSpec,
)

HOST = "opencode"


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
    shell=ShellSpec(
        variables=("OPENCODE", "OPENCODE_CLIENT", "OPENCODE_TERMINAL"),
        is_persons_terminal=_is_terminal_panel,
    ),
    skills=SkillSpec(".opencode"),
    client_prefix="opencode",
)
