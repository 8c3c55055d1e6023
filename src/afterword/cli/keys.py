"""The recovery code."""

import sys

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, say, warn
from afterword.cli.stdin import STANDARD_INPUT, text_or_stdin
from afterword.runtime import require_person

commands = typer.Typer(help="Give or take the library's recovery code.", no_args_is_help=True)

KEEP_IT_SAFE = (
    "Keep it in a password manager. If the key file is lost, nothing else opens the library."
)


@commands.command("export")
def export_key(as_json: AsJson = False) -> None:
    """Print the recovery code."""
    with open_library() as library:
        require_person(library.workspace.caller, "see the recovery code")
        code = library.workspace.runtime.database.recovery_code()
    if as_json:
        print_json({"code": code})
    else:
        say(code)
        warn(KEEP_IT_SAFE)


@commands.command("import")
def import_key(as_json: AsJson = False) -> None:
    """Read a recovery code from a prompt or standard input, and make it this device's key."""
    with open_library() as library:
        require_person(library.workspace.caller, "change the key")
        if sys.stdin.isatty():
            code = typer.prompt("Recovery code", hide_input=True, err=True)
        else:
            code = text_or_stdin(STANDARD_INPUT)
        runtime = library.workspace.runtime
        runtime.database.import_key(code)
    if as_json:
        print_json({"key": str(runtime.locations.key)})
    else:
        say(f"The key is in place: {runtime.locations.key}")
