"""Prints the results that several commands share: writes, removals, imports and exports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from afterword.api.library import ExportReport, ImportReport, Library, Reason
from afterword.api.sources import WITHHELD_REMEDY
from afterword.cli.output import for_reader, print_json, print_table, record_json, say, warn
from afterword.records import Outcome
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.backups import RemainingCopy
    from afterword.api.history import Removal
    from afterword.api.library import ManualStep, Quote
    from afterword.api.projects import ProjectContents

MAX_LISTED = 10

_VERBS = {"duplicate": "Already stored as", "pending": "Proposed", "held": "Held"}
_MAX_REASONS = 20
_MAX_POSITIONS = 5


def outcome_json(library: Library, outcome: Outcome) -> dict[str, object]:
    record = {"id": outcome.id} if _hides_text(library, outcome) else record_json(outcome.record)
    return {"status": outcome.status, **record, "similar": outcome.similar, "note": outcome.note}


def _hides_text(library: Library, outcome: Outcome) -> bool:
    # An agent may not read forgotten text, which a proposal to restore it would echo.
    return library.caller.is_agent and outcome.status in ("pending", "forgotten")


def report_outcome(library: Library, outcome: Outcome, as_json: bool) -> None:
    """Print the outcome of a write, with any similar memories."""
    if as_json:
        print_json(outcome_json(library, outcome))
        return
    (hit,) = library.describe([outcome.record])
    title = "" if _hides_text(library, outcome) else hit.title
    verb = _VERBS.get(outcome.status, outcome.status.capitalize())
    say(f"{verb} {hit.short_id}  {title}".rstrip(), outcome.note and for_reader(outcome.note))
    is_held = outcome.status == "held"
    for each in outcome.similar:
        say(f"  similar to {each.short_id}  {each.date}  {each.text if is_held else each.title}")
    if is_held:
        say(
            f"Settle it: afterword update {hit.short_id} --place update|merge|attach|distinct "
            "[--target ID]. Left alone, it is stored as distinct in ten minutes."
        )
    elif outcome.similar:
        older = outcome.similar[0].short_id
        say(f"If it replaces one: afterword update {hit.short_id} --supersedes {older}")


def report_removal(
    status: str, removal: "Removal", as_json: bool, copies: "list[RemainingCopy] | None" = None
) -> None:
    """Print what forgetting or purging a session or project removed, and what remains."""
    if as_json:
        counts = {"memories": removal.memories, "messages": removal.messages}
        remaining = {} if copies is None else {"quotes": removal.quotes, "copies": copies}
        print_json({"status": status, **counts, **remaining})
    else:
        memories = counted(removal.memories, "memory", "memories")
        say(f"{status.capitalize()}: {memories} and {counted(removal.messages, 'message')}.")
        report_quotes(removal.quotes)
        if copies:
            report_remaining_copies(copies)


def report_quotes(quotes: "Sequence[Quote]") -> None:
    """Print the records that still quote part of the purged text."""
    for each in quotes[:MAX_LISTED]:
        scope = f"in {each.project}" if each.project else "personal"
        say(f"Some of its text is also in {each.name}  ({each.kind}, {scope})")
    if len(quotes) > MAX_LISTED:
        say(f"It is in {counted(len(quotes) - MAX_LISTED, 'more record')}, in part.")
    if quotes:
        say(
            "A memory may have it only in a revision; see `afterword log ID`. Purge each in its "
            "project, or erase some words everywhere with `afterword purge --text`."
        )


def report_remaining_copies(copies: Sequence["RemainingCopy"]) -> None:
    """Print the copies that may still contain purged text, and how to remove them."""
    if files := [each for each in copies if not each.is_remote]:
        say("Purged text can still be read from these copies:")
        for each in files:
            caveat = "" if each.certain else "; not checked, and may be another library"
            say(f"  {each.place}  ({each.kind}{caveat})")
        say("To be rid of it, make a new backup with `afterword backup FILE` and delete these.")
    for remote in (each for each in copies if each.is_remote):
        say(
            f"The remote {remote.place} keeps, encrypted, whatever was synced before. To be rid "
            "of it, sync every device, move them to an empty remote with `afterword sync stop` "
            "and `afterword sync init`, and delete the old one."
        )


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
    rows += [[each.outcome, f"{each.count:,}", format_reason(each)] for each in reasons]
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


def format_reason(reason: Reason) -> str:
    shown = ", ".join(reason.places[:_MAX_POSITIONS])
    if reason.count > _MAX_POSITIONS:
        shown += ", …"
    return reason.reason + (f" ({shown})" if reason.places else "")


def report_withheld(withheld: Sequence[str]) -> None:
    for each in withheld:
        warn(f"Withheld: {each}")
    if withheld:
        warn(WITHHELD_REMEDY)


def describe_project(info: "ProjectContents") -> str:
    """Describe everything that deleting the project would erase."""
    where = f" in {info.folder}" if info.folder else ""
    lines = [
        f"The project {info.name} ({info.id[:8]}){where}: "
        f"{counted(info.memories, 'memory', 'memories')} and {counted(info.messages, 'message')}."
    ]
    if info.linked:
        lines.append(f"That includes the projects linked to it: {', '.join(info.linked)}.")
    if info.personal:
        personal = counted(info.personal, "personal memory", "personal memories")
        lines.append(f"{personal} that came from it will go too.")
    return "\n".join(lines)


def print_items(heading: str, items: Sequence["ManualStep"]) -> None:
    """Print items under a heading, if there are any.

    The list is never truncated, because an undo cannot be repeated to see the rest. It is plain
    lines and not a table, so that commands in it can be copied.
    """
    if items:
        say(heading, *(f"  {each}" for each in items))
