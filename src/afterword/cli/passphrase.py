"""The `lock` and `unlock` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from afterword.cli.common import AsJson, open_library, read_secret
from afterword.cli.output import print_json, progress_bars, say, warn
from afterword.errors import AfterwordError, InvalidInput
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.library import Library

commands = typer.Typer()

_LOCKED = "The library is locked until `afterword unlock`."


@commands.command()
def lock(
    change: Annotated[bool, typer.Option("--change", help="Choose another passphrase.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Go without a passphrase.")] = False,
    as_json: AsJson = False,
) -> None:
    """Lock the library. The first time, choose its passphrase."""
    if change and remove:
        raise typer.BadParameter("Give either --change or --remove.")
    with open_library() as library:
        key_manager = library.key_manager
        is_first = not key_manager.has_passphrase()
        if is_first and (change or remove):
            raise InvalidInput("The library has no passphrase. `afterword lock` sets one.")
        if remove:
            key_manager.remove_passphrase(read_secret("Passphrase"))
            _catch_up(library)
            message = "The passphrase is removed, and the library is open."
        elif is_first or change:
            current = read_secret("Current passphrase") if change else ""
            key_manager.set_passphrase(read_secret("New passphrase", twice=True), current)
            message = (
                f"The passphrase is set. {_LOCKED}\nIf you forget it, only the recovery code "
                "opens the library. `afterword key export` shows that while it is unlocked."
            )
        else:
            key_manager.lock()
            message = _LOCKED
    if as_json:
        print_json({"locked": not remove, "passphrase": not remove})
    else:
        say(message)


@commands.command()
def unlock(as_json: AsJson = False) -> None:
    """Unlock the library with its passphrase, read from a prompt or standard input."""
    with open_library() as library:
        if not library.key_manager.has_passphrase():
            raise InvalidInput("The library has no passphrase, so there is nothing to unlock.")
        key_cache = library.key_manager.unlock(read_secret("Passphrase"))
        captured = _catch_up(library)
    if as_json:
        print_json({"locked": False, "held_in": key_cache.location, "captured": captured})
    else:
        caught_up = f"Caught up on {counted(captured, 'message')}." if captured else None
        say(f"Unlocked. The key is held in {key_cache} until `afterword lock`.", caught_up)


def _catch_up(library: "Library") -> int:
    """Harvest the messages logged while the library was locked, and return their count."""
    try:
        with progress_bars() as progress:
            return library.history.catch_up(progress=progress).messages
    except AfterwordError as error:
        warn(f"Capture has not caught up; `afterword harvest` tries again. {error}")
        return 0
