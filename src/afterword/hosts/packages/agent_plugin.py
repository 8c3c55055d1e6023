"""Builds the portable plugin package in the Agent Plugins 1.0 format."""

import os
from pathlib import Path

from afterword.agent.system_prompt import rules_text
from afterword.hosts.packages.folder import Package, identity, server, write
from afterword.locations import APP_NAME, PLUGIN_SETTINGS
from afterword.settings import Settings

_SCHEMAS = "https://agent-plugins.org/schemas/1.0.0"
_SKILL_DESCRIPTION = (
    "Long-term memory across sessions. Use at the start of a task, when the person refers to "
    "earlier work or asks to remember or forget something, and after a lasting decision or a "
    "failed approach."
)
_DEFAULTS = f"""\
# This package's defaults. Your own go in `afterword config`, or in {PLUGIN_SETTINGS} in the
# plugin's data folder.
auto_inject = true
"""


def write_package(folder: Path, settings: Settings) -> Package:
    """Write the package into a new or empty folder, or over an earlier one. Raises HostError."""
    front_matter = f"---\nname: {APP_NAME}\ndescription: {_SKILL_DESCRIPTION}\n---\n"
    contents = {
        "plugin.json": {"$schema": f"{_SCHEMAS}/plugin.schema.json", **identity()},
        "mcp.json": {"$schema": f"{_SCHEMAS}/mcp.schema.json", "mcpServers": {APP_NAME: server()}},
        f"skills/{APP_NAME}/SKILL.md": f"{front_matter}\n{rules_text(settings, automatic=False)}\n",
    }
    # Defaults that a distributor has edited survive a rebuild.
    if not os.path.exists(folder.expanduser() / PLUGIN_SETTINGS):  # noqa: PTH110
        contents[PLUGIN_SETTINGS] = _DEFAULTS
    return write(folder, contents, "plugin.json")
