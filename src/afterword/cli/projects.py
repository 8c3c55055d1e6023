"""The `project` commands: list, link, split, move, rename, export and delete."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from afterword.api.library import Library
from afterword.api.projects import Move, Projects
from afterword.cli.common import AsJson, Yes, ask, confirm_purge, open_library
from afterword.cli.output import print_json, print_table, say
from afterword.cli.reports import describe_project, report_export, report_removal
from afterword.errors import Refused
from afterword.records import local_day
from afterword.text.plurals import counted

commands = typer.Typer(help="List and manage projects.", no_args_is_help=True)

ProjectArgument = Annotated[
    str | None,
    typer.Argument(metavar="PROJECT", help="Its name, id or folder. This one by default."),
]


@commands.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List the projects that the library knows."""
    with open_library() as library:
        listing = library.projects.listing()
    projects, current = listing.projects, listing.current
    if as_json:
        print_json({"projects": [asdict(x) | {"current": x.id == current} for x in projects]})
        return
    rows = [
        [
            each.id[:8],
            local_day(each.last_used) if each.last_used else "",
            f"{each.memories:,}",
            f"{each.messages:,}",
            each.name + (" (here)" if each.id == current else ""),
            each.folder or "",
        ]
        for each in projects
    ]
    if rows:
        print_table(["Id", "Last used", "Memories", "Messages", "Name", "Folder"], rows)
    else:
        say("No projects yet.")


@commands.command()
def link(
    other: Annotated[str, typer.Argument(metavar="PROJECT", help="Its name, id or folder.")],
    as_json: AsJson = False,
) -> None:
    """Merge this project into another, so that both share one memory."""
    with open_library() as library:
        name, changed = library.projects.link(other)
    lines = [f"This directory now shares the memory of {name}."]
    lines += (f"For both, {x} is now {json.dumps(value)}." for x, value in changed.items())
    _report(as_json, "\n".join(lines), linked=name, changed=changed)


@commands.command()
def unlink(as_json: AsJson = False) -> None:
    """Give this directory a memory of its own, with what it had before it was linked."""
    with open_library() as library:
        previous_id = library.projects.unlink()
    start = "with what it had before the link."
    if previous_id:
        start = f"which starts empty. To go back: afterword project link {previous_id[:8]}"
        start += "\nTo bring what was stored from here: afterword project split"
    _report(
        as_json, f"This directory now has a memory of its own, {start}", restored=not previous_id
    )


@commands.command()
def split(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would move.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take mixed projects apart: move each record to the project of the checkout it came from."""
    with open_library() as library:
        result = library.projects.split(dry_run=dry_run or not yes)
        if result.moves and not as_json:
            rows = [[x.source, x.target, _format_counts(x), x.folder or ""] for x in result.moves]
            print_table(["From", "To", "Records", "Checkout"], rows)
        if result.moves and not (dry_run or yes):
            if not ask("Move them?", yes=False, default=True):
                raise Refused("Nothing was moved.")
            result = library.projects.split()
    lines = ["Nothing was moved." if dry_run else "Moved."]
    if not result.moves:
        lines = ["Every record of known origin is in the project of its checkout."]
    if result.unknown_memories or result.unknown_sessions:
        memories = counted(result.unknown_memories, "memory", "memories")
        lines.append(
            f"Nothing tells where {memories} and {counted(result.unknown_sessions, 'session')} of "
            "this project came from. `afterword list` and `afterword sessions` show their ids, and "
            "`afterword project move ID... --to PROJECT` moves those that belong elsewhere."
        )
    _report(as_json, "\n".join(lines), **asdict(result), dry_run=dry_run)


@commands.command()
def move(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Memories or sessions.")],
    to: Annotated[str, typer.Option(metavar="PROJECT", help="Its name, id or folder.")],
    as_json: AsJson = False,
) -> None:
    """Move memories, or sessions with the memories that they gave, to another project."""
    with open_library() as library:
        moved = library.projects.move(ids, to)
    _report(as_json, f"Moved {_format_counts(moved)} to {moved.target}.", **asdict(moved))


@commands.command()
def rename(
    name: Annotated[str, typer.Argument(help="The new name.")],
    which: ProjectArgument = None,
    as_json: AsJson = False,
) -> None:
    """Change the name under which a project is shown."""
    with open_library() as library:
        _select(library, which).rename(name)
    _report(as_json, f"Renamed to {name}.", name=name)


@commands.command()
def export(
    file: Annotated[Path, typer.Argument(help="The JSON Lines file to write.")],
    which: ProjectArgument = None,
    as_json: AsJson = False,
) -> None:
    """Export all that `delete` erases, forgotten records and derived personal memories too."""

    with open_library() as library:
        report = _select(library, which).export_file(file)
    note = (
        "It includes what was forgotten, and the personal memories that came from the project. "
        "After `afterword project delete`, importing it in the project's folder brings all back."
    )
    report_export(report, as_json, note)


@commands.command()
def delete(which: ProjectArgument = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Erase a project for good, with the personal memories that were derived from it."""
    with open_library() as library:
        project = _select(library, which)
        confirm_purge(library, describe_project(project.contents()), yes)
        removal = project.delete()
        report_removal("deleted", removal, as_json, library.remnants())


def _select(library: Library, which: str | None) -> Projects:
    return library.projects if which is None else library.projects.select(which)


def _format_counts(move: Move) -> str:
    return f"{counted(move.memories, 'memory', 'memories')} and {counted(move.sessions, 'session')}"


def _report(as_json: bool, sentence: str, **result: object) -> None:
    if as_json:
        print_json(result)
    else:
        say(sentence)
