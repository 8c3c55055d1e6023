"""The `import` and `export` commands."""

from pathlib import Path
from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, progress_bars, say, warn
from afterword.cli.reports import format_reason, report_export, report_import
from afterword.text.plurals import counted

commands = typer.Typer()


@commands.command("import")
def import_records(
    path: Annotated[
        Path,
        typer.Argument(help="An export, another tool's memory, Markdown notes, or a host's logs."),
    ],
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Read it as this format, whatever it looks like."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    here: Annotated[
        bool,
        typer.Option("--here", help="Put another tool's records in this project, whatever theirs."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Import memories and history. A second run adds nothing."""
    with open_library() as library, progress_bars() as progress:
        report = library.import_file(
            path, format=format, dry_run=dry_run, here=here, progress=progress
        )
    if as_json:
        print_json(report)
    else:
        report_import(report)
    if report.warning:
        warn(report.warning)
    if report.failed:
        first = next(each for each in report.reasons if each.outcome == "failed")
        warn(
            f"Not all of {path} {'can' if dry_run else 'could'} be imported: "
            f"{format_reason(first)}. Correct that and import it again."
        )
        raise typer.Exit(1)


@commands.command()
def export(
    path: Annotated[
        Path,
        typer.Argument(help="The file to write, or folder for --markdown. It is not encrypted."),
    ],
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Write the live memories as MEMORY.md and USER.md.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="Export every project.")] = False,
    forgotten: Annotated[
        bool, typer.Option("--forgotten", help="Include what was forgotten. Not for --markdown.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Export this project's memories and history, and the personal memories."""
    if markdown and forgotten:
        raise typer.BadParameter("it does not go with --markdown", param_hint="--forgotten")
    with open_library() as library:
        if markdown:
            report = library.export_markdown(path, everything=everything)
        else:
            report = library.export_file(path, everything=everything, forgotten=forgotten)
    report_export(report, as_json)
    if report.skipped and not as_json:
        others = counted(report.skipped, "memory", "memories")
        say(f"Left out {others} of other projects; --all includes them.")
