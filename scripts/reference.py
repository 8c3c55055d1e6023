"""Writes the command and settings reference from the code, so that it cannot drift."""

import json
from collections.abc import Iterator
from enum import EnumType
from pathlib import Path
from typing import Any

from afterword.cli.app import root_command
from afterword.cli.command_groups import GROUPS
from afterword.settings import OPTIONS, Settings

DOCS = Path(__file__).resolve().parents[1] / "docs"
GENERATED = "<!-- Written by `make docs`. -->"

COMMANDS_INTRO = """\
# Commands

The project is that of the working directory. Each command takes `--help`, and `--json` for
programs. Exit 0 is success, 1 is a failure whose message names the cause and the remedy, and 2 is
wrong usage.
With `--json`, a failure prints `{"error", "type"}`. Put `--` before a text that begins with a dash.
"""

SETTINGS_INTRO = """\
# Settings

A later place in this list wins over an earlier one:

1. `config.toml`, by hand or with `afterword config set NAME VALUE`.
2. `settings` in the Harness plugin's row.
3. One project, with `afterword config set NAME VALUE --project`. These are kept in the library.
4. The variable `AFTERWORD_<NAME>`.

`afterword config` shows the values in force. An unknown name is an error, so that a misspelt
`strict` cannot pass for its default.

| Setting | Values | Default | By project | Meaning |
|---|---|---|---|---|"""


def pages() -> dict[Path, str]:
    commands = _groups(root_command())
    return {
        DOCS / "commands.md": "\n".join([GENERATED, COMMANDS_INTRO, *commands]),
        DOCS / "settings.md": "\n".join([GENERATED, SETTINGS_INTRO, *_settings(), ""]),
    }


def _groups(app: Any) -> Iterator[str]:
    for heading, summaries in GROUPS.items():
        yield f"## {heading}\n"
        yield from _commands({name: app.commands[name] for name in summaries}, "afterword")


def _commands(commands: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, command in commands.items():
        if command.hidden:
            continue
        is_group = hasattr(command, "commands")
        if not is_group or command.invoke_without_command:
            yield _section(command, f"{prefix} {name}")
        if is_group:
            yield from _commands(command.commands, f"{prefix} {name}")


def _section(command: Any, name: str) -> str:
    usage, rows = [name], []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            label = (parameter.metavar or parameter.name).upper().strip("[]")
            label += "..." if parameter.nargs == -1 and not label.endswith("...") else ""
            usage.append(label if parameter.required else f"[{label}]")
        elif parameter.name == "as_json" or parameter.hidden:
            continue
        else:
            label = ", ".join(parameter.opts + parameter.secondary_opts)
        kind = parameter.type_descriptor.annotation
        choices = ", ".join(f"`{each}`" for each in kind) if isinstance(kind, EnumType) else ""
        rows.append(f"- `{label}`: {parameter.help} {choices}".rstrip())
    parts = [f"### {' '.join(usage)}", " ".join(command.help.split()), "\n".join(rows)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _settings() -> Iterator[str]:
    for name, option in OPTIONS.items():
        default = getattr(Settings(), name)
        low, high = option.bounds
        values = {bool: "true, false", str: "text"}.get(option.type, f"{low:,} to {high:,}")
        cells = [
            f"`{name}`",
            ", ".join(f"`{choice}`" for choice in option.choices) or values,
            "unset" if default is None else f"`{json.dumps(default)}`",
            "yes" if option.per_project else "no",
            option.description,
        ]
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
