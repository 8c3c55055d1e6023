"""Commands that move records in and out."""

from pathlib import Path
from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, progress_bars, say, warn
from afterword.importers.report import ExportReport, Reason
from afterword.text.display import counted

commands = typer.Typer()


@commands.command("import")
def import_records(
    path: Annotated[
        Path, typer.Argument(help="A JSON Lines file, a host's log, or a folder of logs.")
    ],
    as_json: AsJson = False,
) -> None:
    """Import memories and history. A second run adds nothing."""
    with open_library() as library, progress_bars() as progress:
        report = library.import_file(path, progress=progress)
    if as_json:
        print_json(report)
    else:
        say(f"Imported {report.imported:,}, skipped {report.skipped:,}, failed {report.failed:,}.")
        rows = [[each.outcome, f"{each.count:,}", _with_lines(each)] for each in report.reasons]
        if rows:
            print_table(["", "", ""], rows)
    if report.warning:
        warn(report.warning)
    if report.failed:
        first = next(each for each in report.reasons if each.outcome == "failed")
        warn(
            f"Not all of {path} could be imported: {_with_lines(first)}. "
            "Correct that and import it again."
        )
        raise typer.Exit(1)


@commands.command()
def export(
    file: Annotated[
        Path, typer.Argument(help="The JSON Lines file to write. It is not encrypted.")
    ],
    everything: Annotated[bool, typer.Option("--all", help="Export every project.")] = False,
    as_json: AsJson = False,
) -> None:
    """Export this project's memories and history, and the personal memories."""
    with open_library() as library:
        report = library.export_file(file, everything=everything)
    report_export(report, as_json)
    if report.skipped and not as_json:
        others = counted(report.skipped, "memory", "memories")
        say(f"Left out {others} of other projects; --all includes them.")


def report_export(report: ExportReport, as_json: bool) -> None:
    if as_json:
        print_json(report)
    else:
        say(f"Exported {counted(report.exported, 'record')} to {report.path}, as plain text.")


def _with_lines(reason: Reason) -> str:
    shown = ", ".join(map(str, reason.lines[:5])) + (", …" if reason.count > 5 else "")
    return reason.reason + (f" (line{'s' * (reason.count > 1)} {shown})" if reason.lines else "")
