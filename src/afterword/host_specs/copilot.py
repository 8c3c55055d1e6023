"""Copilot CLI: its spec."""

from afterword.host_specs.spec import Folder, HostSpec, InstructionSpec, McpSpec, ShellSpec

HOST = "copilot"

SPEC = HostSpec(
    HOST,
    "Copilot CLI",
    Folder(".copilot", "COPILOT_HOME"),
    instructions=InstructionSpec(("copilot-instructions.md",)),
    mcp=McpSpec(
        lambda folder: folder / "mcp-config.json", options={"type": "local", "tools": ["*"]}
    ),
    shell=ShellSpec(("COPILOT_AGENT_SESSION_ID",), ("COPILOT_CLI",)),
    client_prefix="copilot-cli",
)
