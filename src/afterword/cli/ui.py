"""The `ui` command, which serves the local web page."""

import sys
import threading
from contextlib import ExitStack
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

    from afterword.web.redirect import redirect_to
    from afterword.web.server import serve  # The server is slow to import.

    def announce(link: str) -> None:
        if as_json:
            print_json({"url": link})
        else:
            say(link)
        sys.stdout.flush()
        warn("The link works once. The page stays up until you press Ctrl-C.")
        if no_open:
            return
        try:
            address = redirects.enter_context(redirect_to(link))
        except OSError as error:
            warn(f"The browser was not started: {error.strerror}. Open the link yourself.")
        else:
            # With some browsers, `open` blocks until the browser exits.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    with open_library() as library:
        # Fail once here, not on every page, if the caller is an agent or the library is locked.
        library.browse.count_waiting()
    with ExitStack() as redirects:
        serve(library, port, announce)
