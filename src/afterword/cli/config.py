"""The `config` commands: show and change settings."""

import json
from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, say
from afterword.errors import LibraryLocked
from afterword.text.titles import truncate

commands = typer.Typer(help="Show or change settings.")

Name = Annotated[str, typer.Argument(help="The setting.")]
ForProject = Annotated[bool, typer.Option("--project", help="For this project only.")]


@commands.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is not None:
        return
    with open_library() as library:
        settings = library.settings.listing()
        path = library.locations.settings
    if as_json:
        print_json({"file": str(path), "settings": settings})
        return
    rows = [[x.name, truncate(_format_value(x.value), 20), x.origin, x.meaning] for x in settings]
    print_table(["Setting", "Value", "From", "Meaning"], rows)
    say(f"The settings file is {path}")


@commands.command("set")
def set_value(
    name: Name,
    value: Annotated[str, typer.Argument(help="Its new value.")],
    for_project: ForProject = False,
    as_json: AsJson = False,
) -> None:
    """Change a setting."""
    _change(name, value, for_project, as_json)


@commands.command()
def unset(name: Name, for_project: ForProject = False, as_json: AsJson = False) -> None:
    """Remove a setting, so that the overall value or the default applies."""
    _change(name, None, for_project, as_json)


def _change(name: str, value: str | None, for_project: bool, as_json: bool) -> None:
    with open_library() as library:
        name = library.settings.set(name, value, for_project=for_project)
        try:
            (result,) = (x for x in library.settings.listing() if x.name == name)
        except LibraryLocked:
            # The file was still written: turning capture off must work in a locked library.
            message = f"{name} is changed in the settings file. The library is locked."
            if as_json:
                print_json({"name": name, "note": message})
            else:
                say(message)
            return
    if as_json:
        print_json(result)
        return
    say(f"Here, {name} is now {_format_value(result.value)} ({result.origin}).")
    if name in ("mode", "labels", "recall_timeout"):
        say("A running host renews its rules and tools when it restarts.")


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else "unset" if value is None else json.dumps(value)
