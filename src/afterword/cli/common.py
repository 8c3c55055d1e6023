"""What the commands share."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from afterword.api.library import Library
from afterword.cli.output import say, warn
from afterword.cli.stdin import STANDARD_INPUT, text_or_stdin
from afterword.errors import Refused
from afterword.history import upgrade_notice
from afterword.memory.import_side_effects import Leftover
from afterword.runtime import Workspace, open_workspace, require_person
from afterword.text.display import counted

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RecordId = Annotated[str, typer.Argument(metavar="ID", help="An id, or its first characters.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def open_library() -> Library:
    workspace = open_workspace("cli")
    is_seen = sys.stderr.isatty() and not workspace.caller.is_agent
    if is_seen and upgrade_notice.is_notice_due(workspace):
        warn(upgrade_notice.NOTICE)
        upgrade_notice.mark_told(workspace)
    return Library(workspace)


def confirm_erasing(library: Library, what: str, yes: bool) -> None:
    require_person(library.workspace.caller, "purge")
    if not yes:
        warn(what)
        if not ask("Erase it for good?", yes=False, default=False):
            raise Refused("Nothing was erased.")


def describe_project(workspace: Workspace) -> str:
    """All that erasing it takes."""
    from afterword.projects.manage import contents

    found = contents(workspace)
    where = f" in {found.folder}" if found.folder else ""
    lines = [
        f"The project {found.name} ({found.id[:8]}){where}: "
        f"{counted(found.memories, 'memory', 'memories')} and {counted(found.messages, 'message')}."
    ]
    if found.linked:
        lines.append(f"That includes the projects linked to it: {', '.join(found.linked)}.")
    if found.personal:
        personal = counted(found.personal, "personal memory", "personal memories")
        lines.append(f"{personal} that came from it will go too.")
    return "\n".join(lines)


def ask(question: str, *, yes: bool, default: bool) -> bool:
    """The person's answer. Raises Refused if nobody is there to give one."""
    if yes:
        return True
    if not sys.stdin.isatty():
        raise Refused("This command asks first, and there is no terminal. Add --yes to go ahead.")
    return typer.confirm(question, default=default, err=True)


def ask_path(question: str) -> Path | None:
    """An existing file or folder, or None for an empty answer. Only for a terminal."""
    while typed := typer.prompt(question, default="", show_default=False, err=True).strip():
        spellings = [typed]
        # A terminal quotes or escapes a file that is dragged into it.
        with suppress(ValueError):
            spellings += words if len(words := shlex.split(typed)) == 1 else []
        for spelling in map(os.path.expanduser, spellings):
            if os.path.exists(spelling):  # noqa: PTH110 (a Path raises for a name that is too long)
                return Path(spelling).absolute()
        warn(f"{typed} is not there. Give another path, or press Enter to skip.")
    return None


def read_hidden(name: str, *, twice: bool = False, whole: bool = False) -> str:
    """A secret from a prompt that does not echo, or else the next line of standard input.

    With `whole` it is all of standard input, but for one line ending.
    """
    if sys.stdin.isatty():
        return str(typer.prompt(name, hide_input=True, confirmation_prompt=twice, err=True))
    return text_or_stdin(STANDARD_INPUT, one_line=not whole).removesuffix("\n").removesuffix("\r")


def print_leftovers(heading: str, leftovers: Sequence[Leftover]) -> None:
    """All of them, since an undo cannot be asked again, and as lines, so commands can be copied."""
    if leftovers:
        say(heading, *(f"  {each}" for each in leftovers))
