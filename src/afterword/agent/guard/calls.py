"""Checks one tool call, and builds the filter by which a host selects the calls to check."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from afterword.agent.guard import paths, shell, shell_files
from afterword.locations import APP_NAME
from afterword.text.escaping import replace_invalid_characters
from afterword.text.shell_commands import patched_paths

_BLOCKED = "Afterword blocked"
_SHELL_TOOLS: dict[str, tuple[str, shell.ShellLanguage]] = {
    "bash": ("command", "bash"),
    "pwsh": ("command", "pwsh"),
    "terminal_send": ("text", "pwsh" if os.name == "nt" else "bash"),
}
_SEARCH_TOOLS = ("grep",)
_PATH_KEYS = ("file_path", "path", "paths", "source", "destination")
# The keys under which a tool that runs other tools gives their names and arguments.
_NAME_KEYS = ("name", "tool", "tool_name", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_DEFAULT_PATH_MARKERS = tuple(f"/{APP_NAME}/{name}/" for name in ("library", "keys", "config.toml"))


def call_filter(protected: Sequence[Path]) -> dict[str, Any]:
    """Return the manifest's filter for calls that need checking.

    The npm package is built without knowing the protected paths, so it matches their default names.
    """
    return {
        "text_keys": sorted({key for key, _ in _SHELL_TOOLS.values()} | {*_ARGUMENT_KEYS}),
        "markers": [APP_NAME],
        "quoting": shell.QUOTING,
        "path_keys": list(_PATH_KEYS),
        "places": [str(path) for path in paths.path_variants(protected)],
        "path_markers": [] if protected else list(_DEFAULT_PATH_MARKERS),
        "search_tools": list(_SEARCH_TOOLS),
    }


def denial_message(
    name: str, arguments: object, cwd: Path, protected: Sequence[Path]
) -> str | None:
    """Return the denial message for the model, or None if the call may run."""
    try:
        reason = next(filter(None, _check_calls(name, arguments, cwd, protected)), None)
    except RecursionError:
        reason = "a call whose arguments are nested too deeply to check. Make the call directly."
    return reason and f"{_BLOCKED} {reason}"


def denial_of_parts(
    cwd: Path,
    protected: Sequence[Path],
    *,
    command: str = "",
    files: Sequence[str] = (),
    searched: Sequence[str] = (),
) -> str | None:
    """Return what `denial_message` does, for a call whose arguments the host's adapter has read."""
    languages: tuple[shell.ShellLanguage, ...] = ("bash", "pwsh") if os.name == "nt" else ("bash",)
    reasons = chain(
        *(_check_command(command, language, cwd, protected) for language in languages),
        (paths.denial_reason(path, cwd, protected, is_recursive=False) for path in files),
        (paths.denial_reason(path, cwd, protected, is_recursive=True) for path in searched),
    )
    reason = next(filter(None, reasons), None)
    return reason and f"{_BLOCKED} {reason}"


def _check_command(
    text: str, language: shell.ShellLanguage, cwd: Path, protected: Sequence[Path]
) -> Iterator[str | None]:
    """Yield the result of each check on shell text, by which some hosts also read all files."""
    yield shell.denial_reason(text, language)
    patched = map(shell_files.Operand, patched_paths(text))
    for path, is_recursive in dict.fromkeys([*shell_files.operands(text, language), *patched]):
        in_home = re.sub(r"^\$(?:HOME\b|\{HOME\})", "~", replace_invalid_characters(path))
        # After a `cd`, "." is another folder than `cwd`.
        is_absolute = in_home.startswith("~") or Path(in_home).is_absolute()
        yield paths.denial_reason(
            in_home, cwd, protected, is_recursive=is_recursive and is_absolute
        )


def _check_calls(
    name: str, arguments: object, cwd: Path, protected: Sequence[Path]
) -> Iterator[str | None]:
    """Yield the result of each check on the call, and on the calls nested in its arguments."""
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
                yield from _check_command(text, dialect, cwd, protected)
        searches = tool in _SEARCH_TOOLS
        path_arguments = [path for key in _PATH_KEYS for path in _strings(value.get(key))]
        for path in path_arguments or (["."] if searches else []):
            yield paths.denial_reason(
                replace_invalid_characters(path), cwd, protected, is_recursive=searches
            )
        inner = next((x for key in _NAME_KEYS if isinstance(x := value.get(key), str)), "")
        for key, each in value.items():
            is_call = inner and key in _ARGUMENT_KEYS
            pending.append((inner, _decode_arguments(each)) if is_call else ("", each))


def _strings(value: object) -> list[str]:
    return [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, str)]


def _decode_arguments(arguments: object) -> object:
    if isinstance(arguments, str):
        with suppress(ValueError):
            # Python refuses very long integers, and the host does not.
            return json.loads(arguments, parse_int=float)
    return arguments
