"""Tells an agent's shell from a person's, by the variables that the hosts set."""

import os

from afterword.host_specs.registry import HOST_SPECS
from afterword.records import Author, Caller


def shell_caller(front_end: str) -> Caller:
    """Identify the caller: an agent if this process was started from its shell, else a person."""
    for host, spec in HOST_SPECS.items():
        shell = spec.shell
        session = next(filter(None, map(os.environ.get, shell.session_variables)), None)
        has_variable = session or any(map(os.environ.get, shell.variables))
        if has_variable and not (shell.is_persons_terminal and shell.is_persons_terminal()):
            return Caller(Author.AGENT, host, session)
    return Caller(Author.PERSON, front_end)


def agent_variables() -> set[str]:
    """Return the names of the variables by which a process knows that a host started it."""
    return {
        name
        for spec in HOST_SPECS.values()
        for name in (*spec.shell.session_variables, *spec.shell.variables, spec.process_variable)
        if name
    }
