"""Adds and removes Afterword's entry among a host's MCP servers."""

import os
from typing import Any

from afterword.host_specs.spec import McpSpec
from afterword.hosts import environment, launch
from afterword.hosts.installers.document import Document
from afterword.locations import HOME_VARIABLE

NAME = "afterword"
MODULE = "afterword.hosts.mcp"

Entry = dict[str, Any]


def find(spec: McpSpec, document: Document) -> Entry | None:
    """Return our entry, even if the person wrote it by hand."""
    entry = document.get((spec.servers_key, NAME))
    is_ours = isinstance(entry, dict) and NAME in " ".join(command_of(entry)).lower()
    return entry if is_ours else None


def add(spec: McpSpec, document: Document) -> None:
    """Add or update our entry, keeping the person's additions, such as approvals and variables."""
    keys, existing = (spec.servers_key, NAME), find(spec, document)
    if existing is None and document.get(keys) is not None:
        raise document.edit_error(f"already has another MCP server named {NAME}")
    command = launch.command(MODULE, *(["--project", spec.project] if spec.project else []))
    entry: Entry = {**spec.options, **(existing or {})}
    if spec.has_command_list:
        entry["command"] = command
    else:
        entry["command"], *entry["args"] = command
    if spec.forwarding_key:
        for_model = spec.model_variables(document) if spec.model_variables else []
        missing = _unforwarded(spec, entry, *for_model)
        entry[spec.forwarding_key] = [*_forwarded(spec, entry), *missing]
    references = {name: f"${name}" for name in spec.referenced_variables}
    environment = references | environment_of(spec, entry) | _recorded_values(spec)
    environment.pop(HOME_VARIABLE, None)
    if home := launch.library_home():
        environment[HOME_VARIABLE] = home
    if environment:
        entry[spec.environment_key] = environment
    elif entry.get(spec.environment_key):
        del entry[spec.environment_key]
    document.put(keys, entry)


def remove(spec: McpSpec, document: Document) -> None:
    if find(spec, document):
        document.remove((spec.servers_key, NAME))


def missing_variables(spec: McpSpec, entry: Entry) -> list[str]:
    """The variables that the server needs and that this entry does not give it."""
    variables = environment_of(spec, entry)
    return [
        name
        for name in (*_unforwarded(spec, entry), *_recorded_values(spec))
        if name not in variables
    ]


def command_of(entry: Entry) -> list[str]:
    parts = (entry.get("command", []), entry.get("args", []))
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def environment_of(spec: McpSpec, entry: Entry) -> dict[str, Any]:
    environment = entry.get(spec.environment_key)
    return dict(environment) if isinstance(environment, dict) else {}


def _forwarded(spec: McpSpec, entry: Entry) -> list[Any]:
    """Return the entry's forwarded variables. Each is a name, or a table with one."""
    listed = entry.get(spec.forwarding_key or "")
    return listed if isinstance(listed, list) else []


def _unforwarded(spec: McpSpec, entry: Entry, *others: str) -> list[str]:
    listed = [x.get("name") if isinstance(x, dict) else x for x in _forwarded(spec, entry)]
    needed = dict.fromkeys([*environment.forwarded_names(), *others])
    return [name for name in needed if spec.forwarding_key and name not in listed]


def _recorded_values(spec: McpSpec) -> dict[str, str]:
    return {name: os.environ[name] for name in spec.recorded_variables if os.environ.get(name)}
