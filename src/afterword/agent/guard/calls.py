"""Judges one tool call, and says how a host can tell which calls need judging."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from afterword.agent.guard import paths, shell
from afterword.locations import APP_NAME
from afterword.text.display import well_formed

_SHELL_TOOLS: dict[str, tuple[str, shell.Dialect]] = {
    "bash": ("command", "bash"),
    "pwsh": ("command", "pwsh"),
    "terminal_send": ("text", "pwsh" if os.name == "nt" else "bash"),
}
_SEARCH_TOOLS = ("grep",)
_PATH_KEYS = ("file_path", "path", "paths", "source", "destination")
# How a tool that runs other tools names them and their arguments.
_NAME_KEYS = ("name", "tool", "tool_name", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_USUAL_PLACES = tuple(f"/{APP_NAME}/{name}/" for name in ("library", "keys", "config.toml"))


def watch_list(places: Sequence[Path]) -> dict[str, Any]:
    """For the manifest. A package knows no `places`, and goes by their usual names."""
    return {
        "text_keys": sorted({key for key, _ in _SHELL_TOOLS.values()} | {*_ARGUMENT_KEYS}),
        "markers": [APP_NAME],
        "quoting": shell.QUOTING,
        "path_keys": list(_PATH_KEYS),
        "places": [str(path) for path in paths.spellings(places)],
        "path_markers": [] if places else list(_USUAL_PLACES),
        "search_tools": list(_SEARCH_TOOLS),
    }


def denial(name: str, arguments: object, cwd: Path, places: Sequence[Path]) -> str | None:
    """What to tell the model, or None if the call may run."""
    try:
        found = next(filter(None, _objections(name, arguments, cwd, places)), None)
    except RecursionError:
        found = "a call whose arguments are nested too deeply to check. Make the call directly."
    return found and f"Afterword blocked {found}"


def _objections(
    name: str, arguments: object, cwd: Path, places: Sequence[Path]
) -> Iterator[str | None]:
    pending = [(name, arguments)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, list):
            pending += [(name, each) for each in value]
        if not isinstance(value, dict):
            continue
        tool = re.split(r"__|\.", name)[-1]
        if tool in _SHELL_TOOLS:
            key, dialect = _SHELL_TOOLS[tool]
            if isinstance(text := value.get(key), str):
                yield shell.objection(text, dialect)
        searches = tool in _SEARCH_TOOLS
        given = [path for key in _PATH_KEYS for path in _texts(value.get(key))]
        for path in given or ["."] * searches:
            yield paths.objection(well_formed(path), cwd, places, searches=searches)
        inner = next((x for key in _NAME_KEYS if isinstance(x := value.get(key), str)), "")
        for key, each in value.items():
            is_call = inner and key in _ARGUMENT_KEYS
            pending.append((inner, _decoded(each)) if is_call else ("", each))


def _texts(value: object) -> list[str]:
    return [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, str)]


def _decoded(arguments: object) -> object:
    if isinstance(arguments, str):
        with suppress(ValueError):
            # Python refuses very long integers, and the host does not.
            return json.loads(arguments, parse_int=float)
    return arguments
