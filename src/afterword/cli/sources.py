"""Wiki folders."""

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
    folder: Annotated[Path, typer.Argument(help="A folder of Markdown pages.")],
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
        say(f"Bound {binding.path}: {counted(binding.pages, 'page')}.")
    for problem in binding.problems:
        warn(f"Not read: {problem}")
    return binding


@commands.command("list")
def list_sources(as_json: AsJson = False) -> None:
    """List the folders that are searched here."""
    with open_library() as library:
        found = sources.listing(library.workspace)
    if as_json:
        print_json({"sources": found})
    elif found:
        rows = [[x.id[:8], x.scope, x.state, f"{x.pages:,}", x.path] for x in found]
        print_table(["Id", "Scope", "State", "Pages", "Folder"], rows)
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
