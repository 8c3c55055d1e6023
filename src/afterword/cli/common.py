"""Options, prompts and helpers that the commands share."""

import sys
from typing import Annotated

import typer

from afterword.api.library import Library, open_for
from afterword.cli.output import warn
from afterword.cli.stdin import STANDARD_INPUT, text_or_stdin
from afterword.errors import Refused

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RecordId = Annotated[str, typer.Argument(metavar="ID", help="An id, or its first characters.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def open_library() -> Library:
    """Open the library, first showing the one-time upgrade notice to a person at a terminal."""
    library = open_for("cli")
    if sys.stderr.isatty() and not library.caller.is_agent:
        library.settings.show_upgrade_notice(warn)
    return library


def confirm_purge(library: Library, what: str, yes: bool) -> None:
    """Raise Refused unless the caller is the person and confirms the purge of `what`."""
    library.require_person("purge")
    if not yes:
        warn(what)
        if not ask("Erase it for good?", yes=False, default=False):
            raise Refused("Nothing was erased.")


def ask(question: str, *, yes: bool, default: bool) -> bool:
    """Ask a yes/no question, unless `yes` is set. Raises Refused if stdin is not a terminal."""
    if yes:
        return True
    if not sys.stdin.isatty():
        raise Refused("This command asks first, and there is no terminal. Add --yes to go ahead.")
    return typer.confirm(question, default=default, err=True)


def read_secret(name: str, *, twice: bool = False, whole: bool = False) -> str:
    """Read a secret from a prompt without echo, or else from the next line of standard input.

    With `whole`, read all of standard input, less one trailing line ending.
    """
    if sys.stdin.isatty():
        return str(typer.prompt(name, hide_input=True, confirmation_prompt=twice, err=True))
    return text_or_stdin(STANDARD_INPUT, one_line=not whole).removesuffix("\n").removesuffix("\r")
