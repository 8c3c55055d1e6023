"""The list of hosts. To add one, write a module beside this one and list its `SPEC` here."""

import os
from collections.abc import Sequence

from afterword.host_specs import (
    claude_code,
    codex,
    cursor,
    dsh,
    gemini,
    instructions_only,
    opencode,
)
from afterword.host_specs.spec import HostSpec
from afterword.records import Author, Caller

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
        *instructions_only.SPECS,
    )
}

HOOK_ADAPTERS = {spec.id: spec.hooks.adapter for spec in HOST_SPECS.values() if spec.hooks}
LOG_SPECS = {spec.id: spec.logs for spec in HOST_SPECS.values() if spec.logs}


def shell_caller(front_end: str) -> Caller:
    """Identify the caller: an agent if this process was started from its shell, else a person."""
    for host, spec in HOST_SPECS.items():
        shell = spec.shell
        session = next(filter(None, map(os.environ.get, shell.session_variables)), None)
        has_variable = session or any(map(os.environ.get, shell.variables))
        if has_variable and not (shell.is_persons_terminal and shell.is_persons_terminal()):
            return Caller(Author.AGENT, host, session)
    return Caller(Author.PERSON, front_end)


def either(names: Sequence[str]) -> str:
    """Join hosts' names for a message, as in "a, b or c"."""
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
