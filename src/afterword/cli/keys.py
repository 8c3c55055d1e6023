"""The `key` commands: export, import and rotate the recovery code."""

import sys

import typer

from afterword.cli.common import AsJson, Yes, ask, open_library, read_secret
from afterword.cli.output import print_json, say, warn
from afterword.errors import Refused

commands = typer.Typer(help="Give, take or rotate the recovery code.", no_args_is_help=True)

RECOVERY_CODE_ADVICE = (
    "Keep it in a password manager. If the key file is lost, nothing else opens the library."
)


@commands.command("export")
def export_key(as_json: AsJson = False) -> None:
    """Print the recovery code."""
    with open_library() as library:
        code = library.recovery_code()
    if as_json:
        print_json({"code": code})
    else:
        say(code)
        warn(RECOVERY_CODE_ADVICE)


@commands.command("import")
def import_key(as_json: AsJson = False) -> None:
    """Read a recovery code from a prompt or standard input, and make it this device's key."""
    with open_library() as library:
        library.import_key(lambda: read_secret("Recovery code", whole=True))
    if as_json:
        print_json({"key": str(library.locations.key)})
    else:
        say(f"The key is in place: {library.locations.key}")


@commands.command()
def rotate(yes: Yes = False, as_json: AsJson = False) -> None:
    """Encrypt the library and the vault under new keys, and print the new recovery code."""

    def show(code: str) -> None:
        # Runs before anything changes, so that a crash cannot leave a code that nobody has seen.
        (warn if as_json else say)(f"The new recovery code is\n\n  {code}\n")
        sys.stdout.flush()
        warn(f"{RECOVERY_CODE_ADVICE} Keep the old one too: the backups that you made need it.")
        if sys.stdin.isatty() and not ask("Saved it? Rotate now?", yes=yes, default=False):
            raise Refused("Nothing was changed. The old code still holds.")

    with open_library() as library:
        key_manager = library.key_manager
        code = key_manager.rotate(
            show, read_secret("Passphrase") if key_manager.has_passphrase() else ""
        )
    if as_json:
        print_json({"code": code})
    else:
        say("The keys are rotated. The old code no longer opens the library.")
