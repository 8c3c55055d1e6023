"""The `source` commands: bind wiki folders, portable repositories and TencentDB databases."""

from pathlib import Path
from typing import Annotated

import typer

from afterword.api.library import Library
from afterword.api.sources import FolderBinding
from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, progress_bars, say, warn
from afterword.cli.reports import report_withheld
from afterword.errors import InvalidInput
from afterword.locations import TENCENTDB_FILE
from afterword.text.plurals import counted

commands = typer.Typer(
    help="Let recall search Markdown files, folders and legacy databases.", no_args_is_help=True
)


@commands.command()
def add(
    path: Annotated[
        Path | None,
        typer.Argument(help="A Markdown file or folder, a portable repository, or a vectors.db."),
    ] = None,
    personal: Annotated[bool, typer.Option("--personal", help="Bind it to all projects.")] = False,
    session: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A legacy source, by session key or id. Repeatable."),
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Every legacy source that no project has.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Let recall search a file, folder or legacy source. It is only read; changes are followed."""
    if session and every:
        raise typer.BadParameter("give --session or --all, not both", param_hint="--all")
    if not (path or session or every):
        raise typer.BadParameter("give a file, a folder, --session or --all", param_hint="PATH")
    with open_library() as library:
        if path and not (session or every or (path.suffix == ".db" and not path.is_dir())):
            binding = bind(library, path, personal=personal, quiet=as_json)
            if as_json:
                print_json(binding)
        elif personal:
            raise InvalidInput("A legacy source belongs to a project. Leave out --personal.")
        else:
            from afterword.cli import sources_tencentdb

            selected = None if every else session or []
            sources_tencentdb.add(library, path and _database_path(path), selected, as_json)


def _database_path(path: Path) -> Path:
    return path / TENCENTDB_FILE if path.expanduser().is_dir() else path


def bind(library: Library, folder: Path, *, personal: bool, quiet: bool) -> FolderBinding:
    """Bind a wiki folder or portable repository, and report what could not be read."""
    with progress_bars() as progress:
        binding = library.sources.add_folder(folder, personal=personal, progress=progress)
    if not quiet:
        nouns = (
            ("published memory", "published memories")
            if binding.kind == "portable"
            else ("page", "pages")
        )
        say(f"Bound {binding.path}: {counted(binding.pages, *nouns)}.")
        if binding.kind == "portable":
            for line in library.portable.take_notices():
                say(line)
    for problem in binding.problems:
        warn(f"Not read: {problem}")
    report_withheld(binding.withheld)
    return binding


@commands.command("list")
def list_sources(
    path: Annotated[Path | None, typer.Argument(help="List only this legacy database.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the files and folders that are searched here, and the sources of legacy databases."""
    from afterword.cli.sources_tencentdb import print_files

    with open_library() as library:
        bindings = [] if path else library.sources.folders()
        files = library.sources.tencentdb_files(path and _database_path(path))
    if as_json:
        print_json({"sources": bindings, "legacy": files})
        return
    if bindings:
        rows = [[x.id[:8], x.kind, x.scope, x.state, f"{x.pages:,}", x.path] for x in bindings]
        print_table(["Id", "Kind", "Scope", "State", "Pages", "Path"], rows)
        report_withheld([f"{x.path}: {each}" for x in bindings for each in x.withheld])
    elif not files:
        say("No folder is bound here. Try: afterword source add docs")
    print_files(files)


@commands.command()
def remove(
    source: Annotated[str, typer.Argument(help="Its path, id or session key.")],
    as_json: AsJson = False,
) -> None:
    """Stop searching a file, folder or legacy source. Its files stay as they are."""

    unbound: object
    with open_library() as library:
        if keys := library.sources.remove_tencentdb(source):
            unbound, name = {"unbound": keys}, counted(len(keys), "legacy source")
        else:
            unbound = binding = library.sources.remove_folder(source)
            name = binding.path
    if as_json:
        print_json(unbound)
    else:
        say(f"Unbound {name}.")
