"""The `import` and `export` commands."""

from pathlib import Path
from typing import Annotated

import typer

from afterword.api.library import ExportReport, ImportReport, Reason
from afterword.cli.common import AsJson, open_library, print_items
from afterword.cli.output import print_json, print_table, progress_bars, say, warn
from afterword.text.display import counted

_MAX_REASONS = 20
_MAX_POSITIONS = 5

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
            f"{_format_reason(first)}. Correct that and import it again."
        )
        raise typer.Exit(1)


def report_import(report: ImportReport) -> None:
    imported, skipped, failed = (f"{x:,}" for x in (report.imported, report.skipped, report.failed))
    say(f"Format: {report.format}.")
    if report.dry_run:
        say(f"Would import {imported}, skip {skipped}, fail on {failed}. Nothing was changed.")
    else:
        say(f"Imported {imported}, skipped {skipped}, failed {failed}.")
    rows = [["also", f"{count:,}", what] for what, count in report.carried.items()]
    rows += [["elsewhere", f"{n:,}", f"in the project {x}"] for x, n in report.projects.items()]
    reasons = report.reasons[:_MAX_REASONS]
    rows += [[each.outcome, f"{each.count:,}", _format_reason(each)] for each in reasons]
    if rows:
        print_table(["", "", ""], rows)
    if reasons != report.reasons or any(len(x.places) > _MAX_POSITIONS for x in reasons):
        say("--json lists every place and reason.")
    not_undoable = [*report.carried, *(["history from logs"] if report.harvested else [])]
    if not_undoable and not report.dry_run:
        say(f"`afterword undo` does not take back the {' or the '.join(not_undoable)}.")
    for project, name in report.unlinked.items():
        link = f"To use them, run `afterword project link {project[:8]}` in its folder."
        link = "The import will say how to link it." if report.dry_run else link
        say(f"No folder is known for the project {name}, so its records are kept apart. {link}")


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


def report_export(report: ExportReport, as_json: bool, note: str = "") -> None:
    if as_json:
        print_json(report)
    else:
        say(f"Exported {counted(report.exported, 'record')} to {report.path}, as plain text.")
        if note:
            say(note)
        print_items("The file does not have these:", report.left_out)
        if report.left_out:
            say("`afterword backup FILE` keeps the whole library, encrypted.")


def _format_reason(reason: Reason) -> str:
    shown = ", ".join(reason.places[:_MAX_POSITIONS])
    if reason.count > _MAX_POSITIONS:
        shown += ", …"
    return reason.reason + (f" ({shown})" if reason.places else "")
