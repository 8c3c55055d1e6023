"""Wiki folders and portable repositories."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, progress_bars, say, warn
from afterword.library import Library
from afterword.text.display import counted
from afterword.upkeep import sources

commands = typer.Typer(help="Let recall search folders of Markdown pages.", no_args_is_help=True)


@commands.command()
def add(
    folder: Annotated[Path, typer.Argument(help="Markdown pages, or a portable repository.")],
    personal: Annotated[bool, typer.Option("--personal", help="Bind it to all projects.")] = False,
    as_json: AsJson = False,
) -> None:
    """Bind a folder to this project. Its files are only read, and changes to them are followed."""
    with open_library() as library:
        binding = bind(library, folder, personal=personal, quiet=as_json)
    if as_json:
        print_json(binding)


def bind(library: Library, folder: Path, *, personal: bool, quiet: bool) -> sources.Binding:
    with progress_bars() as progress:
        binding = sources.add(library.workspace, folder, personal=personal, progress=progress)
    if not quiet:
        nouns = (
            ("published memory", "published memories")
            if binding.kind == "portable"
            else ("page", "pages")
        )
        say(f"Bound {binding.path}: {counted(binding.pages, *nouns)}.")
    for problem in binding.problems:
        warn(f"Not read: {problem}")
    report_withheld(binding.withheld)
    return binding


def report_withheld(withheld: Sequence[str]) -> None:
    for each in withheld:
        warn(f"Withheld: {each}")
    if withheld:
        warn(sources.WITHHELD_REMEDY)


@commands.command("list")
def list_sources(as_json: AsJson = False) -> None:
    """List the folders that are searched here."""
    with open_library() as library:
        found = sources.listing(library.workspace)
    if as_json:
        print_json({"sources": found})
    elif found:
        rows = [[x.id[:8], x.kind, x.scope, x.state, f"{x.pages:,}", x.path] for x in found]
        print_table(["Id", "Kind", "Scope", "State", "Pages", "Folder"], rows)
        report_withheld([f"{x.path}: {each}" for x in found for each in x.withheld])
    else:
        say("No folder is bound here. Try: afterword source add docs")


@commands.command()
def remove(
    source: Annotated[str, typer.Argument(help="Its folder or id.")], as_json: AsJson = False
) -> None:
    """Unbind a folder. Its files stay as they are."""
    with open_library() as library:
        binding = sources.remove(library.workspace, source)
    if as_json:
        print_json(binding)
    else:
        say(f"Unbound {binding.path}.")
