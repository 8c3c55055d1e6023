"""The specs of the hosts that are set up through a settings file."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from afterword.hosts import environment
from afterword.hosts.instructions import find_target


@dataclass(frozen=True)
class HostSpec:
    """Where a host keeps its user-level settings, and the keys that it uses there."""

    id: str
    title: str
    servers_file: Callable[[Path], Path]
    """Maps the host's folder to the file that lists its MCP servers."""
    servers_key: str = "mcpServers"
    server_options: Mapping[str, object] = field(default_factory=dict)
    """Default fields of the server entry. The person's own values win."""
    project: str | None = None
    """The value of `--project`, for a host that starts its servers outside the project."""
    has_command_list: bool = False
    environment_key: str = "env"
    forwarding_key: str | None = None
    """The key that lists variables to forward, for a host that gives a server almost none."""
    recorded_variables: tuple[str, ...] = ()
    """Variables written with their values, for a host that may not inherit the shell's."""
    hooks_file: str | None = None
    """A file in the host's folder. A host without one gets the rules in its instruction file."""
    hooks_take_arguments: bool = False
    hooks_need_trust: bool = False
    next_step: str | None = None

    def folder(self) -> Path:
        return find_target(self.id).folder


WORKSPACE_FOLDER = "${workspaceFolder}"


def _claude_file(folder: Path) -> Path:
    return (folder if os.environ.get("CLAUDE_CONFIG_DIR") else folder.parent) / ".claude.json"


def _opencode_file(folder: Path) -> Path:
    commented = folder / "opencode.jsonc"
    return commented if commented.exists() else folder / "opencode.json"


HOST_SPECS = (
    HostSpec(
        "claude-code",
        "Claude Code",
        servers_file=_claude_file,
        # Otherwise the tools are hidden until the model searches for them.
        server_options={"type": "stdio", "alwaysLoad": True},
        hooks_file="settings.json",
        hooks_take_arguments=True,
    ),
    HostSpec(
        "codex",
        "Codex",
        servers_file=lambda folder: folder / "config.toml",
        servers_key="mcp_servers",
        forwarding_key="env_vars",
        hooks_file="hooks.json",
        hooks_need_trust=True,
        next_step="In Codex, open /hooks and trust Afterword's three hooks. "
        "Until then it skips them, and nothing is recalled or captured.",
    ),
    HostSpec(
        "gemini",
        "Gemini CLI",
        servers_file=lambda folder: folder / "settings.json",
    ),
    HostSpec(
        "cursor",
        "Cursor",
        servers_file=lambda folder: folder / "mcp.json",
        project=WORKSPACE_FOLDER,
        recorded_variables=environment.XDG_VARIABLES,
    ),
    HostSpec(
        "opencode",
        "OpenCode",
        servers_file=_opencode_file,
        servers_key="mcp",
        server_options={"type": "local", "enabled": True},
        has_command_list=True,
        environment_key="environment",
    ),
)
