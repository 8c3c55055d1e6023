"""The list of hosts. To add one, write a module beside this one and list its `SPEC` here."""

from collections.abc import Sequence

from afterword.host_specs import (
    claude_code,
    codex,
    copilot,
    cursor,
    dsh,
    gemini,
    instructions_only,
    opencode,
)
from afterword.host_specs.spec import HostSpec

HOST_SPECS: dict[str, HostSpec] = {
    spec.id: spec
    # Hosts are shown in this order, and a shell with the variables of two belongs to the first.
    for spec in (
        dsh.SPEC,
        claude_code.SPEC,
        codex.SPEC,
        gemini.SPEC,
        cursor.SPEC,
        opencode.SPEC,
        copilot.SPEC,
        *instructions_only.SPECS,
    )
}

HOOK_ADAPTERS = {spec.id: spec.hooks.adapter for spec in HOST_SPECS.values() if spec.hooks}
LOG_SPECS = {spec.id: spec.logs for spec in HOST_SPECS.values() if spec.logs}


def either(names: Sequence[str]) -> str:
    """Join hosts' names for a message, as in "a, b or c"."""
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
