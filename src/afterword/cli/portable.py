"""The `portable` commands: publish memories to a portable repository."""

from pathlib import Path
from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, say
from afterword.cli.reports import report_withheld

commands = typer.Typer(help="Share a project's memories as Markdown files.", no_args_is_help=True)


@commands.command()
def publish(
    folder: Annotated[Path, typer.Argument(help="A new folder, or one published to before.")],
    as_json: AsJson = False,
) -> None:
    """Write this project's confirmed memories as revisions that merge in Git. Commits nothing."""
    with open_library() as library:
        done = library.publish(folder)
    if as_json:
        print_json(done)
        return
    say(
        f"Published to {done.path}: {len(done.added):,} added, {len(done.changed):,} changed, "
        f"{len(done.revoked):,} revoked, {done.unchanged:,} unchanged."
    )
    if done.revoked:
        say("A revoked memory's text stays in its earlier files, and in Git's history.")
    report_withheld(done.withheld)
