"""The `log` and `revert` commands, for a memory's earlier revisions."""

import re
from difflib import SequenceMatcher, unified_diff
from typing import Annotated

import typer

from afterword.cli.common import AsJson, RecordId, open_library
from afterword.cli.output import print_json, say
from afterword.cli.write import report_outcome
from afterword.memory.revisions import Difference, LogEntry
from afterword.text.display import starts_with_title

commands = typer.Typer()

_WORD = r"[A-Za-z0-9_]+|\s+|."
_MAX_WORD_DIFF_LENGTH = 2000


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
        action = f"{entry.action} by the {entry.author}" + " (imported)" * entry.imported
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
            metavar="[REVISION]", help="Its number in `log`. By default, the last that differs."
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
        return [entry.title] * has_own_title + entry.text.splitlines()
    is_reworded = any(change.field == "text" for change in entry.changes)
    lines = []
    for change in entry.changes:
        if change.field == "text":
            lines += _diff_text(change)
        elif change.field != "title" or has_own_title or not is_reworded:
            lines.append(f"{change.field}: {change.before or 'none'} → {change.after or 'none'}")
    return lines


def _diff_text(change: Difference) -> list[str]:
    """Diff a text: by word in Git's notation if it is one short line, otherwise by line."""
    both = change.before + change.after
    if "\n" in both or len(both) > _MAX_WORD_DIFF_LENGTH:
        lines = unified_diff(
            change.before.splitlines(), change.after.splitlines(), lineterm="", n=1
        )
        return list(lines)[2:]
    old, new = re.findall(_WORD, change.before), re.findall(_WORD, change.after)
    parts = []
    for tag, start, end, new_start, new_end in SequenceMatcher(str.isspace, old, new).get_opcodes():
        removed, added = "".join(old[start:end]), "".join(new[new_start:new_end])
        marked = f"[-{removed}-]" * bool(removed) + f"{{+{added}+}}" * bool(added)
        parts.append(removed if tag == "equal" else marked)
    return ["".join(parts)]
