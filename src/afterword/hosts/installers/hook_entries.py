"""Adds and removes Afterword's hooks in a host's settings: by event, matcher group and handler."""

import shlex
import sys
from typing import Any, NamedTuple

from afterword.host_specs.spec import HookSpec, Keys
from afterword.hosts import launch
from afterword.hosts.hooks import HOOK_TOOL, pid_files
from afterword.hosts.hooks.entry import STANDBY_FLAG
from afterword.hosts.hooks.start_client import SOCKETS_OPTION
from afterword.hosts.hooks.timing import STANDBY_EVENTS
from afterword.hosts.installers import powershell, server_entry
from afterword.hosts.installers.document import Document
from afterword.locations import Locations

MODULE = "afterword.hosts.hooks"
TIMEOUT_SECONDS = 15
"""A backstop: the hook enforces shorter deadlines of its own."""

_CALL_TIMEOUT_SECONDS = 5
"""A server that hangs costs this much at each tool call."""
_COMMAND, _TOOL = "command", "mcp_tool"
_COMMON_FIELDS = ("hook_event_name", "session_id", "transcript_path", "cwd")

Handler = dict[str, Any]


class Slot(NamedTuple):
    """The place of one of our handlers. An event has at most one of each type."""

    event: str
    type: str


COMMAND_SLOTS = tuple(Slot(event, _COMMAND) for event in STANDBY_EVENTS)
"""All that an installation needs in order to work, and all that older releases installed."""


def find(document: Document) -> dict[Keys, Handler]:
    """Our handlers under any event, in the order of the file."""
    events = document.get(("hooks",))
    return {
        ("hooks", event, group_index, "hooks", index): handler
        for event, groups in (events.items() if isinstance(events, dict) else ())
        for group_index, group in _objects(groups)
        for index, handler in _objects(group.get("hooks"))
        if _is_our_tool(handler) or _is_ours(command_of(handler))
    }


def slot_of(keys: Keys, handler: Handler) -> Slot:
    return Slot(str(keys[1]), _TOOL if _is_our_tool(handler) else _COMMAND)


def slots(spec: HookSpec) -> list[Slot]:
    """Return the slots of a current installation."""
    return [*(Slot(event, _TOOL) for event in spec.adapter.served_events), *COMMAND_SLOTS]


def is_current(spec: HookSpec, slot: Slot, handler: Handler) -> bool:
    """Whether a handler passes on what this release needs."""
    if slot.type == _TOOL:
        return bool(handler.get("input") == _tool_handler(spec, slot.event)["input"])
    return slot.event not in spec.adapter.served_events or STANDBY_FLAG in command_of(handler)


def add(spec: HookSpec, document: Document) -> None:
    """Update our hooks in place or append them, since Codex trusts a hook by its position."""

    def first_of_each_slot() -> dict[Slot, Keys]:
        return {slot_of(keys, x): keys for keys, x in reversed(find(document).items())}

    kept = [keys for slot, keys in first_of_each_slot().items() if slot in slots(spec)]
    for keys in reversed(find(document)):
        if keys not in kept:
            _remove(document, keys)
    first = first_of_each_slot()
    for slot in slots(spec):
        handler = (_tool_handler if slot.type == _TOOL else _command_handler)(spec, slot.event)
        is_at_call = slot.event == "PreToolUse" or slot.event in spec.adapter.result_events
        timeout = {"timeout": _CALL_TIMEOUT_SECONDS if is_at_call else TIMEOUT_SECONDS}
        if slot in first:
            existing = document.get(first[slot])
            kept_fields = {key: value for key, value in existing.items() if key != "args"}
            document.put(first[slot], timeout | kept_fields | handler)
        else:
            groups = document.get(("hooks", slot.event))
            end = len(groups) if isinstance(groups, list) else 0
            group = {"hooks": [handler | timeout]}
            document.put(("hooks", slot.event, end), _matcher(spec, slot.event) | group)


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
        return pid_files.guarded_command(shlex.split(command))
    except ValueError:
        return []


def can_start(spec: HookSpec, handler: Handler) -> bool:
    """False for a command that was quoted for cmd.exe, where the host uses PowerShell."""
    is_for_powershell = sys.platform == "win32" and not spec.takes_arguments
    return not is_for_powershell or powershell.starts_a_program(str(handler.get("command", "")))


def _matcher(spec: HookSpec, event: str) -> dict[str, object]:
    shells = (name for name, (kind, _) in spec.adapter.tools.items() if kind == "command")
    return {"matcher": "|".join(shells)} if event in spec.adapter.result_events else {}


def _tool_handler(spec: HookSpec, event: str) -> Handler:
    fields = (*_COMMON_FIELDS, *spec.adapter.served_events[event])
    template = {name: f"${{{name}}}" for name in fields}
    return {"type": _TOOL, "server": server_entry.NAME, "tool": HOOK_TOOL, "input": template}


def _command_handler(spec: HookSpec, event: str) -> Handler:
    # A shell that cannot find the interpreter exits 127, and a Python that cannot find the module
    # exits 1. Neither blocks the host, as 2 would.
    home, is_standby = launch.library_home(), event in spec.adapter.served_events
    options = [*[STANDBY_FLAG] * is_standby, *(["--home", home] if home else [])]
    if sys.platform != "win32" and event == "SessionStart" and not is_standby:
        options += [SOCKETS_OPTION, str(Locations.find().start_sockets)]
    command = launch.command(MODULE, spec.adapter.host, *options)
    if sys.platform != "win32" and is_standby:
        return {"type": "command", "command": pid_files.unless_served(Locations.find(), command)}
    if sys.platform != "win32":
        return {"type": "command", "command": shlex.join(command)}
    if spec.takes_arguments:
        # There the shell is Git Bash or PowerShell, and no quoting suits both.
        return {"type": "command", "command": command[0], "args": command[1:]}
    return {"type": "command", "command": powershell.join(command)}


def _is_our_tool(handler: Handler) -> bool:
    called = (handler.get("type"), handler.get("server"), handler.get("tool"))
    return called == (_TOOL, server_entry.NAME, HOOK_TOOL)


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
