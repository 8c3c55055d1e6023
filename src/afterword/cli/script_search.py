"""The `check-assets` command, which finds existing scripts and skills."""

from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, say, warn
from afterword.text.escaping import quoted

commands = typer.Typer()


@commands.command("check-assets")
def check_assets(
    keywords: Annotated[list[str], typer.Argument(help="What the script or skill would do.")],
    as_json: AsJson = False,
) -> None:
    """Find existing scripts and skills, in the project and the hosts' skill folders."""
    with open_library() as library:
        found = library.tidy.check_assets(" ".join(keywords))
    if as_json:
        print_json(found)
        return
    for each in found.assets:
        say(f"{each.kind:6}  {each.path}".replace("\n", r"\n"), f"        {quoted(each.line)}")
    if not found.assets:
        say("No script or skill matches.")
    for error in found.faults:
        warn(error)
