"""Adds and removes Afterword's hooks in a host's settings: by event, matcher group and handler."""

from typing import NamedTuple

from afterword.host_specs.spec import HookSpec, Keys
from afterword.hosts.hooks import HOOK_TOOL
from afterword.hosts.hooks.entry import STANDBY_FLAG
from afterword.hosts.hooks.timing import STANDBY_EVENTS
from afterword.hosts.installers import hook_commands, server_entry
from afterword.hosts.installers.document import Document
from afterword.hosts.installers.hook_commands import TIMEOUT_SECONDS, Handler, command_of

_CALL_TIMEOUT_SECONDS = 5
"""A server that hangs costs this much at each tool call."""
_COMMAND, _TOOL = "command", "mcp_tool"
_COMMON_FIELDS = ("hook_event_name", "session_id", "transcript_path", "cwd")
_VERSION = "version"


class Slot(NamedTuple):
    """The place of one of our handlers. An event has at most one of each type."""

    event: str
    type: str


def command_slots(spec: HookSpec) -> list[Slot]:
    """Return the slots that an installation needs in order to work."""
    return [Slot(event, _COMMAND) for event in spec.adapter.command_events or STANDBY_EVENTS]


def find(document: Document) -> dict[Keys, Handler]:
    """Our handlers under any event, in the order of the file."""
    events = document.get(("hooks",))
    handlers: dict[Keys, Handler] = {}
    for event, items in events.items() if isinstance(events, dict) else ():
        for position, item in _objects(items):
            keys: Keys = ("hooks", event, position)
            grouped: dict[Keys, Handler] = {
                (*keys, "hooks", index): x for index, x in _objects(item.get("hooks"))
            }
            handlers |= grouped or {keys: item}
    return {
        keys: handler
        for keys, handler in handlers.items()
        if _is_our_tool(handler) or hook_commands.is_ours(command_of(handler))
    }


def slot_of(keys: Keys, handler: Handler) -> Slot:
    return Slot(str(keys[1]), _TOOL if _is_our_tool(handler) else _COMMAND)


def slots(spec: HookSpec) -> list[Slot]:
    """Return the slots of a current installation."""
    return [*(Slot(event, _TOOL) for event in spec.adapter.served_events), *command_slots(spec)]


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
    if spec.is_flat and not document.value:
        document.put((_VERSION,), 1)
    elif spec.is_flat and document.value.keys() == {_VERSION}:
        document.empty_containers[_VERSION] = "kept"
    for slot in slots(spec):
        make = _tool_handler if slot.type == _TOOL else hook_commands.handler_for
        handler, timeout = {**spec.options, **make(spec, slot.event)}, _timeout(spec, slot.event)
        if slot in first:
            existing = document.get(first[slot])
            kept_fields = {key: value for key, value in existing.items() if key != "args"}
            document.put(first[slot], timeout | kept_fields | handler)
        else:
            groups = document.get(("hooks", slot.event))
            end = len(groups) if isinstance(groups, list) else 0
            group = handler | timeout if spec.is_flat else {"hooks": [handler | timeout]}
            document.put(("hooks", slot.event, end), _matcher(spec, slot.event) | group)


def remove(document: Document) -> None:
    ours = find(document)
    for keys in reversed(ours):
        _remove(document, keys)
    if ours and document.value.keys() == {_VERSION} and _VERSION not in document.empty_containers:
        document.remove((_VERSION,))


def served_groups(spec: HookSpec, server: str) -> dict[str, object]:
    """Return, by event, the hooks that call the MCP server of this name."""

    def group(event: str) -> dict[str, object]:
        handler = _tool_handler(spec, event) | {"server": server} | _timeout(spec, event)
        return _matcher(spec, event) | {"hooks": [handler]}

    return {event: [group(event)] for event in spec.adapter.served_events}


def _timeout(spec: HookSpec, event: str) -> Handler:
    name = _our_name(spec, event)
    is_at_call = name == "PreToolUse" or name in spec.adapter.result_events
    seconds = _CALL_TIMEOUT_SECONDS if is_at_call else TIMEOUT_SECONDS
    return {"timeout": seconds * spec.timeout_unit}


def _our_name(spec: HookSpec, event: str) -> str:
    return spec.adapter.command_events.get(event, event)


def _matcher(spec: HookSpec, event: str) -> dict[str, object]:
    """Return the field that spares an event for the tools that it has no use for."""
    adapter, name = spec.adapter, _our_name(spec, event)
    if event in spec.matchers:
        return {"matcher": spec.matchers[event]}
    if adapter.command_events:
        tools = adapter.checked_tools() if name == "PreToolUse" else []
        return {"matcher": f"^(?:{'|'.join(tools)})$"} if tools else {}
    shells = (tool for tool, (kind, _) in adapter.tools.items() if kind == "command")
    return {"matcher": "|".join(shells)} if name in adapter.result_events else {}


def _tool_handler(spec: HookSpec, event: str) -> Handler:
    fields = (*_COMMON_FIELDS, *spec.adapter.served_events[event])
    template = {name: f"${{{name}}}" for name in fields}
    return {"type": _TOOL, "server": server_entry.NAME, "tool": HOOK_TOOL, "input": template}


def _is_our_tool(handler: Handler) -> bool:
    called = (handler.get("type"), handler.get("server"), handler.get("tool"))
    return called == (_TOOL, server_entry.NAME, HOOK_TOOL)


def _remove(document: Document, keys: Keys) -> None:
    is_alone = keys[-2] == "hooks" and len(document.get(keys[:-1])) == 1
    document.remove(keys[:-2] if is_alone else keys)


def _objects(value: object) -> list[tuple[int, Handler]]:
    items = enumerate(value if isinstance(value, list) else [])
    return [(index, item) for index, item in items if isinstance(item, dict)]
