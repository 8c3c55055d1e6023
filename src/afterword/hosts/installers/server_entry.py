"""Afterword's entry among a host's MCP servers."""

import os
from typing import Any

from afterword.hosts import environment
from afterword.hosts.installers import launch
from afterword.hosts.installers.document import Document
from afterword.hosts.installers.specs import HostSpec
from afterword.locations import HOME_VARIABLE

NAME = "afterword"
MODULE = "afterword.hosts.mcp"

Entry = dict[str, Any]


def find(place: HostSpec, document: Document) -> Entry | None:
    """Ours, even if the person wrote it by hand."""
    entry = document.get((place.servers_key, NAME))
    is_ours = isinstance(entry, dict) and NAME in " ".join(command_of(entry)).lower()
    return entry if is_ours else None


def add(place: HostSpec, document: Document) -> None:
    """Keeps what the person has added to the entry, such as approvals and other variables."""
    keys, earlier = (place.servers_key, NAME), find(place, document)
    if earlier is None and document.get(keys) is not None:
        raise document.refusal(f"already has another MCP server named {NAME}")
    command = launch.command(MODULE, *(["--project", place.project] if place.project else []))
    entry: Entry = {**place.server_options, **(earlier or {})}
    if place.has_command_list:
        entry["command"] = command
    else:
        entry["command"], *entry["args"] = command
    if place.forwarding_key:
        entry[place.forwarding_key] = [*_forwarded(place, entry), *_unforwarded(place, entry)]
    environment = environment_of(place, entry) | _recorded(place)
    environment.pop(HOME_VARIABLE, None)
    if home := launch.library_home():
        environment[HOME_VARIABLE] = home
    if environment:
        entry[place.environment_key] = environment
    elif entry.get(place.environment_key):
        del entry[place.environment_key]
    document.put(keys, entry)


def remove(place: HostSpec, document: Document) -> None:
    if find(place, document):
        document.remove((place.servers_key, NAME))


def withheld(place: HostSpec, entry: Entry) -> list[str]:
    """The variables that the server needs and that this entry does not give it."""
    given = environment_of(place, entry)
    return [name for name in (*_unforwarded(place, entry), *_recorded(place)) if name not in given]


def command_of(entry: Entry) -> list[str]:
    parts = (entry.get("command", []), entry.get("args", []))
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def environment_of(place: HostSpec, entry: Entry) -> dict[str, Any]:
    environment = entry.get(place.environment_key)
    return dict(environment) if isinstance(environment, dict) else {}


def _forwarded(place: HostSpec, entry: Entry) -> list[Any]:
    """Each is a name, or a table with one."""
    listed = entry.get(place.forwarding_key or "")
    return listed if isinstance(listed, list) else []


def _unforwarded(place: HostSpec, entry: Entry) -> list[str]:
    listed = [x.get("name") if isinstance(x, dict) else x for x in _forwarded(place, entry)]
    return [name for name in environment.names() if place.forwarding_key and name not in listed]


def _recorded(place: HostSpec) -> dict[str, str]:
    return {name: os.environ[name] for name in place.recorded_variables if os.environ.get(name)}
