"""Reads the fields of a hook's event, any of which may be missing or of another type."""

import json
from collections.abc import Mapping
from contextlib import suppress

Fields = Mapping[str, object]


def text(fields: Fields, path: str) -> str:
    """Return the string at a path such as `tool_input.command`, or "".

    An event that came through the MCP server may have the whole path as a key.
    """
    value = fields.get(path)
    outer, dot, inner = path.partition(".")
    if value is None and dot and isinstance(nested := fields.get(outer), dict):
        value = nested.get(inner)
    return value if isinstance(value, str) else ""


def flag(fields: Fields, name: str) -> bool:
    """Return a boolean, which Claude Code passes to an MCP server as JSON text."""
    return fields.get(name) in (True, "true")


def table(fields: Fields, name: str) -> Fields:
    """Return an object that is given directly or as JSON text, or else an empty one."""
    value = fields.get(name)
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {}
