"""`purge --text`, and the prompts and reports that `vault set` shares with it."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from afterword.api.library import Library
from afterword.cli.common import ask, read_secret
from afterword.cli.output import print_json, say, warn
from afterword.cli.reports import report_remaining_copies
from afterword.errors import InvalidInput, Refused
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.api.backups import RemainingCopy
    from afterword.api.library import Occurrence

TEXT_ARGUMENT_ERROR = (
    "The text is never taken from arguments, which other programs and the shell's history can "
    "see. Give only --text, and the text at the prompt or on standard input."
)
_MAX_LISTED = 30


def run(library: Library, *, allow: bool, yes: bool, as_json: bool) -> None:
    """Purge a text from all projects or, with `allow`, take it off the blocklist."""
    library.require_person("purge")
    if allow:
        _allow(library, as_json=as_json)
    else:
        _purge(library, yes=yes, as_json=as_json)


def ask_to_erase(library: Library, value: str) -> bool | None:
    """Ask whether to erase a new vault value from the records that contain it.

    Returns None if no person is at a terminal, or the value is invalid or in no record.
    """
    if library.caller.is_agent or not sys.stdin.isatty():
        return None
    try:
        occurrences = library.find_text(value)
    except InvalidInput:
        return None  # The vault reports the invalid value.
    if not occurrences:
        return None
    warn("\n".join(_format_occurrences("It is in", occurrences)))
    return ask("Erase it from these for good?", yes=False, default=True)


def report_erased(erased: Sequence["Occurrence"], *, is_listed: bool) -> None:
    """Print what the text was erased from: only a count if the records were already listed."""
    if is_listed or not erased:
        say(f"Erased it from {counted(len(erased), 'record')}.")
    else:
        say(*_format_occurrences("Erased it from", erased))


def _purge(library: Library, *, yes: bool, as_json: bool) -> None:
    value = read_secret("Text to erase", whole=True)
    if not yes:
        occurrences = library.find_text(value)
        warn(
            "\n".join(_format_occurrences("It is in", occurrences))
            if occurrences
            else "No record holds it now."
        )
        if not ask("Erase it for good, and keep it out from now on?", yes=False, default=False):
            raise Refused("Nothing was erased.")
    result = library.purge_text(value)
    if as_json:
        print_json({"status": "purged", "erased": result.erased, "copies": result.copies})
        return
    report_erased(result.erased, is_listed=not yes)
    say("It stays out of later harvests, imports and restores, and of devices that sync.")
    report_not_erased(result.copies)


def _allow(library: Library, *, as_json: bool) -> None:
    library.allow_text(read_secret("Text to allow", whole=True))
    if as_json:
        print_json({"status": "allowed"})
    else:
        say("It can be stored again, unless it is in the vault. What was erased stays erased.")


def _format_occurrences(prefix: str, occurrences: Sequence["Occurrence"]) -> list[str]:
    lines = [f"{prefix} {counted(len(occurrences), 'record')}:"]
    for each in occurrences[:_MAX_LISTED]:
        kind = "unreviewed memory" if each.kind == "proposal" else each.kind
        parts = (f"{kind} {each.name}", each.project and f"({each.project})", each.context)
        lines.append("  " + "  ".join(filter(None, parts)))
    if len(occurrences) > _MAX_LISTED:
        lines.append(f"  and {len(occurrences) - _MAX_LISTED:,} more")
    return lines


def report_not_erased(copies: Sequence["RemainingCopy"]) -> None:
    """Print the copies that the purge did not reach."""
    say("Afterword did not erase it from:")
    for each in copies:
        if not each.is_remote:
            say(f"  {each.place}  ({each.kind}; {'holds it' if each.certain else 'not checked'})")
    say("  exports, published portable folders, and backups that were moved  (not checked)")
    report_remaining_copies([each for each in copies if each.is_remote])
    say("If it is a credential, revoke it.")
