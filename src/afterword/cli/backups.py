"""The `backup` command: write, restore and list encrypted backups."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.cli.common import AsJson, open_library, read_secret
from afterword.cli.output import print_json, print_table, say
from afterword.errors import InvalidInput
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.backups import Backups, RestoreResult

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[Path | None, typer.Argument(help="The file to write.")] = None,
    restore: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Replace the library by this copy, and keep the old."),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the known copies.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the whole library as one encrypted file, which the recovery code opens."""
    if sum(map(bool, (file, restore, listing))) != 1:
        raise typer.BadParameter("give one of FILE, --restore FILE and --list")
    with open_library() as library:
        if file:
            _write(library.backups, file, as_json)
        elif restore:
            _restore(library.backups, restore, as_json)
        else:
            _list(library.backups, as_json)


def _write(backups: "Backups", file: Path, as_json: bool) -> None:
    copy = backups.write(file)
    if as_json:
        print_json(copy)
    else:
        say(
            f"Wrote and verified {copy.path} ({_format_size(copy.size)}).",
            "Only the recovery code opens it elsewhere. `afterword key export` prints the code.",
        )


def _restore(backups: "Backups", file: Path, as_json: bool) -> None:
    restored = backups.restore(file, _ask_for_code)
    if as_json:
        print_json(restored)
        return
    new_code = "This machine's key is now the backup's recovery code, without a passphrase."
    say(
        f"Restored the library from {file}.",
        _purge_notice(restored, file),
        restored.kept and f"The library that was here is kept as {restored.kept}",
        restored.kept_key and f"Its key is kept as {restored.kept_key}",
        new_code if restored.code_changed else None,
    )


def _purge_notice(restored: "RestoreResult", file: Path) -> str | None:
    """Return a message on how earlier purges affect the restored library, if they do."""
    if (purged := restored.purged) is None:
        return restored.kept and (
            "The library that was here could not be read. Records that were purged on this machine "
            "stay out, but a text that was purged since that copy was made may be back, and "
            "projects have the settings of that time. Purge it again, and check `afterword config`."
        )
    if not (purged.memories or purged.messages):
        return None
    return (
        f"Purged since, and so left out: {counted(purged.memories, 'memory', 'memories')} and "
        f"{counted(purged.messages, 'message')}. {file} still holds the text."
    )


def _ask_for_code() -> str:
    if code := read_secret("Recovery code", whole=True).strip():
        return code
    raise InvalidInput(
        "No key on this machine opens that file. Give its recovery code at the prompt, or on "
        "standard input."
    )


def _list(backups: "Backups", as_json: bool) -> None:
    copies = backups.copies()
    if as_json:
        print_json({"copies": copies})
    elif copies:
        rows = [
            [f"{x.time.astimezone():%Y-%m-%d %H:%M}", x.kind, _format_size(x.size), x.path]
            for x in copies
        ]
        print_table(["Made", "Kind", "Size", "File"], rows)
        say("To go back to one: afterword backup --restore FILE")
    else:
        say("No copy is known here. To make one: afterword backup FILE")


def _format_size(size: int | None) -> str:
    return "missing" if size is None else f"{size / 1e6:,.1f} MB"
