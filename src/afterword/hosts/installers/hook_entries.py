"""Adds and removes Afterword's hooks in a host's settings: by event, matcher group and handler."""

import shlex
import sys
from typing import Any

from afterword.host_specs.spec import HookSpec, Keys
from afterword.hosts import launch
from afterword.hosts.installers import powershell
from afterword.hosts.installers.document import Document

MODULE = "afterword.hosts.hooks"
EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
TIMEOUT_SECONDS = 15
"""A backstop: the hook enforces shorter deadlines of its own."""

Handler = dict[str, Any]


def find(document: Document) -> dict[Keys, Handler]:
    """Our handlers under any event, in the order of the file."""
    events = document.get(("hooks",))
    return {
        ("hooks", event, group_index, "hooks", index): handler
        for event, groups in (events.items() if isinstance(events, dict) else ())
        for group_index, group in _objects(groups)
        for index, handler in _objects(group.get("hooks"))
        if _is_ours(command_of(handler))
    }


def add(spec: HookSpec, document: Document) -> None:
    """Update our hooks in place or append them, since Codex trusts a hook by its position."""
    new_handler = _handler(spec)
    first = {keys[1]: keys for keys in reversed(find(document))}
    for keys in reversed(find(document)):
        if keys[1] not in EVENTS or keys != first[keys[1]]:
            _remove(document, keys)
    for event in EVENTS:
        if event in first:
            existing = document.get(first[event])
            kept_fields = {key: value for key, value in existing.items() if key != "args"}
            document.put(first[event], {"timeout": TIMEOUT_SECONDS} | kept_fields | new_handler)
        else:
            groups = document.get(("hooks", event))
            end = len(groups) if isinstance(groups, list) else 0
            document.put(
                ("hooks", event, end), {"hooks": [new_handler | {"timeout": TIMEOUT_SECONDS}]}
            )


def remove(document: Document) -> None:
    for keys in reversed(find(document)):
        _remove(document, keys)


def command_of(handler: Handler) -> list[str]:
    command, arguments = str(handler.get("command", "")), handler.get("args")
    if isinstance(arguments, list):
        return [command, *map(str, arguments)]
    try:
        if sys.platform == "win32":
            return powershell.split(command)
        return shlex.split(command)
    except ValueError:
        return []


def can_start(spec: HookSpec, handler: Handler) -> bool:
    """False for a command that was quoted for cmd.exe, where the host uses PowerShell."""
    is_for_powershell = sys.platform == "win32" and not spec.takes_arguments
    return not is_for_powershell or powershell.starts_a_program(str(handler.get("command", "")))


def _handler(spec: HookSpec) -> Handler:
    # A shell that cannot find the interpreter exits 127, and a Python that cannot find the module
    # exits 1. Neither blocks the host, as 2 would.
    home = launch.library_home()
    command = launch.command(MODULE, spec.adapter.host, *(["--home", home] if home else []))
    if sys.platform != "win32":
        return {"type": "command", "command": shlex.join(command)}
    if spec.takes_arguments:
        # There the shell is Git Bash or PowerShell, and no quoting suits both.
        return {"type": "command", "command": command[0], "args": command[1:]}
    return {"type": "command", "command": powershell.join(command)}


def _is_ours(command: list[str]) -> bool:
    """Whether the command is our hook, as installed or as `afterword hook HOST`.

    A script that only mentions Afterword is not.
    """
    program = command[0].replace("\\", "/").rpartition("/")[2] if command else ""
    is_manual = program in ("afterword", "afterword.exe") and command[1:2] == ["hook"]
    return is_manual or ["-m", MODULE] in (command[1:3], command[2:4])


def _remove(document: Document, keys: Keys) -> None:
    is_alone = len(document.get(keys[:-1])) == 1
    document.remove(keys[:-2] if is_alone else keys)


def _objects(value: object) -> list[tuple[int, Handler]]:
    items = enumerate(value if isinstance(value, list) else [])
    return [(index, item) for index, item in items if isinstance(item, dict)]
