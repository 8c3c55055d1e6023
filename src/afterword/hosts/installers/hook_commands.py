"""The command line of a hook: how it is written for a host, and recognized again."""

import shlex
import sys
from typing import Any

from afterword.host_specs import HOST_PID_VARIABLE
from afterword.host_specs.spec import HookSpec
from afterword.hosts import launch
from afterword.hosts.hooks import pid_files
from afterword.hosts.hooks.client import EVENT_OPTION, SOCKETS_OPTION
from afterword.hosts.hooks.entry import STANDBY_FLAG
from afterword.hosts.installers import powershell
from afterword.locations import Locations

MODULE = "afterword.hosts.hooks"
TIMEOUT_SECONDS = 15
"""A backstop: the hook enforces shorter deadlines of its own."""

Handler = dict[str, Any]

_AS_MODULE = ["-m", MODULE]
# Where a server does the work, the imports of `-m` would be a fifth of the command's time. A
# script's path is no alternative: Python exits with 2 if that is gone, which denies a call.
_AS_CLIENT = ["-c", f"from {MODULE}.__main__ import main; main()"]
# A host may take even an error message for a denial.
_NEVER_FAILING = ["exec", "sh", "-c", f'{HOST_PID_VARIABLE}=$PPID "$@" 2>/dev/null; exit 0', "sh"]
_TRY, _CATCH = "try { ", " 2>$null } catch {}; exit 0"


def words_for(spec: HookSpec, event: str) -> list[str]:
    """Return the program and the arguments that handle an event."""
    home, is_standby = launch.library_home(), event in spec.adapter.served_events
    options = [*[STANDBY_FLAG] * is_standby, *(["--home", home] if home else [])]
    if sys.platform != "win32" and not is_standby:
        options += [SOCKETS_OPTION, str(Locations.find().hook_sockets)]
    if not spec.reports_event:
        options += [EVENT_OPTION, event]
    start = _AS_CLIENT if SOCKETS_OPTION in options else _AS_MODULE
    return launch.python(*start, spec.adapter.host, *options)


def handler_for(spec: HookSpec, event: str) -> Handler:
    # A shell that cannot find the interpreter exits 127, and a Python that cannot find the module
    # exits 1. For most hosts only 2 would block.
    words = words_for(spec, event)
    if sys.platform == "win32" and spec.takes_arguments:
        # There the shell is Git Bash or PowerShell, and no quoting suits both.
        return {"type": "command", "command": words[0], "args": words[1:]}
    if sys.platform == "win32":
        line = powershell.join(words)
        line = f"{_TRY}{line}{_CATCH}" if spec.denies_on_failure else line
    elif STANDBY_FLAG in words:
        line = pid_files.unless_served(Locations.find(), words)
    else:
        line = shlex.join([*_NEVER_FAILING * spec.denies_on_failure, *words])
    return {"type": "command", "command": line}


def command_of(handler: Handler) -> list[str]:
    """Return the program and the arguments in a handler, without the shell's words around them."""
    command, arguments = str(handler.get("command", "")), handler.get("args")
    if isinstance(arguments, list):
        return [command, *map(str, arguments)]
    if sys.platform == "win32":
        return powershell.split(command.removeprefix(_TRY).removesuffix(_CATCH))
    try:
        words = shlex.split(command)
    except ValueError:
        return []
    return pid_files.guarded_command(words)


def without_event(command: list[str]) -> tuple[str, ...]:
    """Return what the commands of a host's events have in common."""
    return tuple(command[:-2] if command[-2:-1] == [EVENT_OPTION] else command)


def can_start(spec: HookSpec, handler: Handler) -> bool:
    """False for a command that was quoted for cmd.exe, where the host uses PowerShell."""
    is_for_powershell = sys.platform == "win32" and not spec.takes_arguments
    return not is_for_powershell or powershell.starts_a_program(str(handler.get("command", "")))


def is_ours(command: list[str]) -> bool:
    """Whether the command is our hook, as installed or as `afterword hook HOST`.

    A script that only mentions Afterword is not.
    """
    program = command[0].replace("\\", "/").rpartition("/")[2] if command else ""
    is_manual = program in ("afterword", "afterword.exe") and command[1:2] == ["hook"]
    return is_manual or any(x in (_AS_MODULE, _AS_CLIENT) for x in (command[1:3], command[2:4]))
