"""The `sync` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from afterword.api.library import Library
from afterword.cli.common import AsJson, open_library, read_secret
from afterword.cli.output import print_json, progress_bars, say, warn
from afterword.errors import ModelError
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.sync import SyncResult

commands = typer.Typer(help="Exchange changes with your other devices, end-to-end encrypted.")


@commands.callback(invoke_without_command=True)
def sync(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        with open_library() as library:
            _report(library, library.sync.run(), as_json)


@commands.command()
def init(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A folder, a Git remote or a relay's URL.")
    ],
    history: Annotated[
        bool, typer.Option("--history", help="Also send this device's conversation history.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Start a remote or join one, and sync. Asks for its recovery code if this one does not fit."""
    with open_library() as library:
        synced = library.sync.init(
            target,
            code=lambda: read_secret("Recovery code of a device on this remote", whole=True),
            history=history,
        )
        _report(library, synced, as_json)


@commands.command()
def stop(as_json: AsJson = False) -> None:
    """Stop syncing. The library and the remote keep what they have."""
    with open_library() as library:
        target = library.sync.stop()
    if as_json:
        print_json({"stopped": target})
    else:
        say(f"This device no longer syncs with {target}." if target else "Sync was not set up.")


def _report(library: Library, synced: "SyncResult", as_json: bool) -> None:
    """Embed the records that were received, and print the result of the sync."""
    if synced.received:
        try:
            with progress_bars() as progress:
                library.model.embed_backlog(progress=progress)
        except ModelError as error:
            warn(f"What arrived is searchable by keyword only. {error}")
    if as_json:
        print_json(synced)
        return
    say(f"Sent {counted(synced.sent, 'change')} and received {synced.received:,}: {synced.target}")
    for notice in synced.notes:
        say(notice)
    if synced.warning:
        warn(synced.warning)
    if synced.conflicts:
        waiting = counted(synced.conflicts, "memory was", "memories were")
        say(f"{waiting} changed on two devices. Choose with `afterword review`, in each project.")
