"""Gemini CLI: its spec."""

import re

from afterword.host_specs.spec import (
    Folder,
    HostSpec,
    InstructionSpec,
    McpSpec,
    ShellSpec,
    SkillSpec,
)

HOST = "gemini"

_FILE_NAME = rb'(?:"context"\s*:\s*\{[^}]*?"fileName"|"contextFileName")\s*:\s*\[?\s*"([\w.-]+)"'


def context_file_name(settings: bytes) -> str | None:
    """Return the name that the settings give the instruction file, if they rename it."""
    # A regex, since the settings may have comments and only the first name is needed.
    chosen = re.search(_FILE_NAME, re.sub(rb"(?m)^\s*//.*", b"", settings))
    return chosen[1].decode() if chosen else None


SPEC = HostSpec(
    HOST,
    "Gemini CLI",
    Folder(".gemini", "GEMINI_CLI_HOME", ".gemini"),
    instructions=InstructionSpec(("GEMINI.md",), renamed_by=("settings.json", context_file_name)),
    mcp=McpSpec(lambda folder: folder / "settings.json"),
    shell=ShellSpec(variables=("GEMINI_CLI",)),
    skills=SkillSpec(".gemini"),
    client_prefix="gemini",
)
