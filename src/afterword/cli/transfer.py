"""Commands that move records in and out."""

from pathlib import Path
from typing import Annotated

import typer

from afterword.cli.common import open_library
from afterword.cli.output import AsJson, print_json, print_table, progress_bars, say, warn
from afterword.text.display import counted

commands = typer.Typer()


@commands.command("import")
def import_records(
    path: Annotated[Path, typer.Argument(help="A JSON Lines file.")], as_json: AsJson = False
) -> None:
    """Import memories and history. A second run adds nothing."""
    with open_library() as library, progress_bars() as progress:
        report = library.import_file(path, progress=progress)
    if as_json:
        print_json(report)
    else:
        say(f"Imported {report.imported:,}, skipped {report.skipped:,}, failed {report.failed:,}.")
        rows = [
            [each.outcome, f"{each.count:,}", f"{each.reason} ({_lines(each.lines, each.count)})"]
            for each in report.reasons
        ]
        if rows:
            print_table(["", "", ""], rows)
    if report.warning:
        warn(report.warning)
    if report.failed:
        first = next(each for each in report.reasons if each.outcome == "failed")
        warn(
            f"{counted(report.failed, 'line')} of {path} could not be imported (line "
            f"{first.lines[0]}: {first.reason.rstrip('.')}). Correct the file and import it again."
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
    if as_json:
        print_json(report)
        return
    say(f"Exported {counted(report.exported, 'record')} to {file}, as plain text.")
    if report.skipped:
        others = counted(report.skipped, "memory", "memories")
        say(f"Left out {others} of other projects; --all includes them.")


def _lines(numbers: list[int], count: int) -> str:
    shown = ", ".join(map(str, numbers[:5])) + (", …" if count > 5 else "")
    return f"line{'s' * (count > 1)} {shown}"
