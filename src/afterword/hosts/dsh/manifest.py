"""The manifest: the rules, tools, commands and guard filter that the shim registers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from afterword.agent.guard.calls import call_filter
from afterword.agent.slash_commands import COMMANDS
from afterword.agent.system_prompt import rules_text
from afterword.agent.tools.default import offered_tools
from afterword.host_specs.dsh_tools import SHELLS
from afterword.hosts.dsh.tool_calls import CALL_FIELDS
from afterword.settings import Settings

PROTOCOL = 1
TOOL_TIMEOUT_MS = 15_000


def manifest(
    settings: Settings,
    *,
    is_in_use: bool = True,
    is_interactive: bool = False,
    protected: Sequence[Path] = (),
) -> dict[str, Any]:
    """Build the manifest. Where memory is off in every project, it has no rules or tools."""
    return {
        "protocol": PROTOCOL,
        "rules": rules_text(settings) if is_in_use else "",
        "tools": [
            {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "writes": tool.writes,
            }
            for tool in offered_tools(settings)
            if is_in_use
        ],
        "commands": [
            {"name": each.name, "description": each.description, "hint": each.hint}
            for each in COMMANDS
        ],
        "guard": call_filter(protected),
        "events": True,
        "calls": CALL_FIELDS if is_in_use else None,
        "asks_before": SHELLS if is_in_use and is_interactive else (),
        "distill": settings.distill,
        "step_timeout_ms": round(settings.recall_timeout * 1000),
        "tool_timeout_ms": TOOL_TIMEOUT_MS,
    }
