"""Cursor: its spec."""

from afterword.host_specs.spec import (
    WORKSPACE_FOLDER,
    Folder,
    HostSpec,
    InstructionSpec,
    McpSpec,
    ShellSpec,
    SkillSpec,
)
from afterword.locations import XDG_VARIABLES

SPEC = HostSpec(
    "cursor",
    "Cursor",
    Folder(".cursor"),
    instructions=InstructionSpec(names=()),
    mcp=McpSpec(
        lambda folder: folder / "mcp.json",
        project=WORKSPACE_FOLDER,
        recorded_variables=XDG_VARIABLES,
    ),
    shell=ShellSpec(variables=("CURSOR_AGENT",)),
    skills=SkillSpec(".cursor"),
    client_prefix="cursor",
)
