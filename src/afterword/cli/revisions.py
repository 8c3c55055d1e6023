"""The `log` and `revert` commands, for a memory's earlier revisions."""

from typing import Annotated

import typer

from afterword.api.truth import LogEntry
from afterword.cli.common import AsJson, RecordId, open_library
from afterword.cli.output import print_json, say
from afterword.cli.reports import report_outcome
from afterword.cli.wording import author_label
from afterword.text.diff import diff_lines
from afterword.text.titles import starts_with_title

commands = typer.Typer()


@commands.command()
def log(record_id: RecordId, as_json: AsJson = False) -> None:
    """Show a memory's revisions, oldest first, with what each one changed."""
    with open_library() as library:
        entries = library.truth.log(record_id)
    if as_json:
        print_json({"revisions": entries})
        return
    for entry in entries:
        when = f"{entry.time.astimezone():%Y-%m-%d %H:%M}"
        author = f"the {entry.author}" if library.caller.is_agent else author_label(entry.author)
        action = f"{entry.action} by {author}" + (" (imported)" if entry.imported else "")
        say(f"{entry.number}  {when}  {action}")
        say(*(f"    {line}" for line in _format_entry(entry, is_first=entry is entries[0])), "")
    if len(entries) > 1:
        say("Go back to one with: afterword revert ID NUMBER")


@commands.command()
def revert(
    record_id: RecordId,
    revision: Annotated[
        str | None,
        typer.Argument(
            metavar="REVISION", help="Its number in `log`. By default, the last that differs."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a memory say what an earlier revision did. This adds a revision."""
    with open_library() as library:
        report_outcome(library, library.truth.revert(record_id, revision), as_json)


def _format_entry(entry: LogEntry, *, is_first: bool) -> list[str]:
    has_own_title = not starts_with_title(entry.text, entry.title)
    if is_first:
        return ([entry.title] if has_own_title else []) + entry.text.splitlines()
    is_reworded = any(change.field == "text" for change in entry.changes)
    lines = []
    for change in entry.changes:
        if change.field == "text":
            lines += diff_lines(change.before, change.after)
        elif change.field != "title" or has_own_title or not is_reworded:
            lines.append(f"{change.field}: {change.before or 'none'} → {change.after or 'none'}")
    return lines
