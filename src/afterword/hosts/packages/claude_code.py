"""Builds a Claude Code marketplace that has Afterword's plugin."""

from pathlib import Path

from afterword.host_specs.claude_code import HOST, SPEC
from afterword.hosts.hooks.entry import PLUGIN_FLAG
from afterword.hosts.installers import hook_entries
from afterword.hosts.installers.hook_commands import TIMEOUT_SECONDS
from afterword.hosts.packages.folder import Package, identity, server, write
from afterword.locations import APP_NAME

_MARKETPLACE = ".claude-plugin/marketplace.json"
_PLUGIN = f"plugins/{APP_NAME}"


def write_package(folder: Path) -> Package:
    """Write it into a new or empty folder, or over an earlier one. Raises HostError."""
    assert SPEC.hooks
    described, owner = identity(), {"name": "Afterword"}
    listed = {"name": APP_NAME, "source": f"./{_PLUGIN}", "description": described["description"]}
    command = f"{APP_NAME} hook {HOST} {PLUGIN_FLAG}"
    start = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}
    hooks = hook_entries.served_groups(SPEC.hooks, f"plugin:{APP_NAME}:{APP_NAME}")
    contents = {
        _MARKETPLACE: {
            "name": APP_NAME,
            "description": described["description"],
            "owner": owner,
            "plugins": [listed],
        },
        f"{_PLUGIN}/.claude-plugin/plugin.json": described | {"author": owner},
        f"{_PLUGIN}/.mcp.json": {
            "mcpServers": {APP_NAME: server(PLUGIN_FLAG, HOST) | {"alwaysLoad": True}}
        },
        f"{_PLUGIN}/hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [start]}], **hooks}},
    }
    return write(folder, contents, _MARKETPLACE)
