"""The `vault` commands: store secrets, and pass them to other programs."""

import os
import re
import subprocess
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from afterword.api.vault import validate_ref
from afterword.cli.common import AsJson, open_library, read_secret
from afterword.cli.output import print_json, say, warn
from afterword.errors import InvalidInput

commands = typer.Typer(help="Keep secrets that memories only point to.", no_args_is_help=True)

Ref = Annotated[str, typer.Argument(metavar="REF", help="The entry's name, like staging/db.")]
_BINDING = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.+)")


# Accept extra arguments, because the parser's error would echo them and they may be secret.
@commands.command(
    "set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def set_entry(context: typer.Context, ref: Ref, as_json: AsJson = False) -> None:
    """Store a value, read from a prompt or standard input, and erase it from older records."""
    from afterword.cli import purge_text

    if context.args:
        raise typer.BadParameter(
            "A value is never taken from arguments, which other programs and the shell's history "
            "can see. Give only REF, and the value at the prompt or on standard input."
        )
    ref = validate_ref(ref)
    with open_library() as library:
        value = read_secret("Value", whole=True)
        stored = library.vault.set(ref, value, erase=purge_text.ask_to_erase(library, value))
        copies = library.vault.remaining_copies(stored, value) if stored.erased else []
    if as_json:
        print_json({**asdict(stored), "beyond": copies})
    else:
        say(f"{stored.status.capitalize()} {ref}. In a memory, write: {stored.pointer}")
        if stored.note:
            warn(stored.note)
        if stored.erased:
            purge_text.report_erased(stored.erased, is_listed=sys.stdin.isatty())
            purge_text.report_not_erased(copies)


@commands.command("get")
def get_entry(ref: Ref, as_json: AsJson = False) -> None:
    """Print a value."""
    with open_library() as library:
        value = library.vault.get(ref)
    if as_json:
        print_json({"ref": validate_ref(ref), "value": value})
    elif sys.stdout.isatty():
        say(value)
    else:
        print(value)


@commands.command("list")
def list_entries(as_json: AsJson = False) -> None:
    """List the refs, without their values."""
    with open_library() as library:
        refs = library.vault.refs()
    if as_json:
        print_json({"refs": refs})
    elif library.caller.is_agent:
        say(*refs or ["No memory here points to an entry. The person can list the whole vault."])
    else:
        say(*refs or ["The vault is empty. `afterword vault set REF` adds an entry."])


@commands.command("remove")
def remove_entry(ref: Ref, as_json: AsJson = False) -> None:
    """Erase an entry for good."""
    with open_library() as library:
        ref = library.vault.remove(ref)
    if as_json:
        print_json({"status": "removed", "ref": ref})
    else:
        say(f"Removed {ref}.")


@commands.command("run", context_settings={"allow_interspersed_args": False})
def run_with(
    words: Annotated[
        list[str],
        typer.Argument(metavar="NAME=REF... -- COMMAND", help="Variables, then the command."),
    ],
    as_json: AsJson = False,
) -> None:
    """Run a command with values in its environment, and exit as it does."""
    separator = words.index("--") if "--" in words else 0
    as_json |= "--json" in words[:separator]
    matches = [_BINDING.fullmatch(word) for word in words[:separator] if word != "--json"]
    bindings, command = [each for each in matches if each], words[separator + 1 :]
    if not (bindings and command and command[0]) or len(bindings) < len(matches):
        raise typer.BadParameter("Write it as: afterword vault run NAME=REF -- COMMAND")
    with open_library() as library:
        environment = os.environ | {each[1]: library.vault.get(each[2]) for each in bindings}
    try:
        if os.name == "posix" and not as_json:
            _exec(command, environment)
        # With --json, standard output is for the result alone.
        code = subprocess.call(command, env=environment, stdout=2 if as_json else None)
    except OSError as error:
        raise InvalidInput(
            f"{command[0]} cannot be run: {error.strerror}. Check its name and PATH."
        ) from error
    code = 128 - code if code < 0 else code
    if as_json:
        print_json({"exit_code": code})
    raise typer.Exit(code)


def _exec(command: list[str], environment: dict[str, str]) -> None:
    """Replace this process with the command.

    Signals then reach the command directly, and no process that has the library's key remains.
    """
    import signal

    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], command, environment)
