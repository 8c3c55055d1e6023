"""The command that serves the local page."""

import sys
import threading
from dataclasses import replace
from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, say, warn

commands = typer.Typer()


@commands.command()
def ui(
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 takes a free one.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """See, review and correct memories in a local page, until Ctrl-C."""
    import webbrowser

    from afterword.web.server import serve  # The server is slow to import.

    def announce(link: str) -> None:
        if as_json:
            print_json({"url": link})
        else:
            say(link)
        sys.stdout.flush()
        warn("The link works once. The page stays up until you press Ctrl-C.")
        if not no_open:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

    with open_library() as library:
        # An agent, or a library that is locked, is refused here and not on every page.
        library.browse.count_waiting()
    workspace = library.workspace
    serve(replace(workspace, caller=replace(workspace.caller, host="page")), port, announce)
