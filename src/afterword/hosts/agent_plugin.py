"""Builds the portable plugin package in the Agent Plugins 1.0 format."""

import json
import os
import shutil
from dataclasses import dataclass
from importlib.metadata import metadata
from pathlib import Path

from afterword.agent.system_prompt import rules_text
from afterword.errors import HostError
from afterword.hosts import file_transaction
from afterword.locations import APP_NAME, HOME_VARIABLE, PLUGIN_SETTINGS, XDG_VARIABLES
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


@dataclass(frozen=True)
class Package:
    """The result of writing the plugin package."""

    folder: str
    files: tuple[str, ...]
    """The files that changed."""
    notes: tuple[str, ...]


def write_package(folder: Path, settings: Settings) -> Package:
    """Write the package into a new or empty folder, or over an earlier one. Raises HostError."""
    folder = folder.expanduser().absolute()
    _require_empty_or_ours(folder)
    contents = {folder / name: text.encode() for name, text in _contents(settings).items()}
    # Defaults that a distributor has edited survive a rebuild.
    if (folder / PLUGIN_SETTINGS).exists():
        del contents[folder / PLUGIN_SETTINGS]
    warnings = []
    if not shutil.which(APP_NAME):
        warnings.append(f"The host starts `{APP_NAME}`, which is not on this PATH. Add its folder.")
    if variables := ", ".join(filter(os.environ.get, (HOME_VARIABLE, *XDG_VARIABLES))):
        warnings.append(f"The package holds no paths, so the host has to pass on {variables}.")
    return Package(str(folder), file_transaction.commit(contents), tuple(warnings))


def _contents(settings: Settings) -> dict[str, str]:
    package_metadata = metadata(APP_NAME)
    plugin = {
        "$schema": f"{_SCHEMAS}/plugin.schema.json",
        "name": APP_NAME,
        "version": package_metadata["Version"],
        "description": package_metadata["Summary"],
        "license": package_metadata["License-Expression"],
        "keywords": ["memory", "mcp"],
    }
    # A bare name needs no shell on any platform: on Windows it is afterword.exe, whereas a script
    # in the package would not start there, and `python3` is often missing.
    server = {"type": "stdio", "command": APP_NAME, "args": ["mcp"]}
    servers = {"$schema": f"{_SCHEMAS}/mcp.schema.json", "mcpServers": {APP_NAME: server}}
    front_matter = f"---\nname: {APP_NAME}\ndescription: {_SKILL_DESCRIPTION}\n---\n"
    return {
        "plugin.json": json.dumps(plugin, indent=2) + "\n",
        "mcp.json": json.dumps(servers, indent=2) + "\n",
        f"skills/{APP_NAME}/SKILL.md": f"{front_matter}\n{rules_text(settings, automatic=False)}\n",
        PLUGIN_SETTINGS: _DEFAULTS,
    }


def _require_empty_or_ours(folder: Path) -> None:
    try:
        if not folder.exists() or {entry.name for entry in folder.iterdir()} <= {".git"}:
            return
        manifest = json.loads(file_transaction.read(folder / "plugin.json") or b"{}")
    except OSError as error:
        raise HostError(f"Cannot use {folder}: {error.strerror}. Name another folder.") from error
    except ValueError:
        manifest = None
    if not (isinstance(manifest, dict) and manifest.get("name") == APP_NAME):
        raise HostError(f"{folder} holds other files. Name a new or empty folder.")
