"""Renders the answers of slash commands, which only the person reads."""

from collections.abc import Sequence

from afterword.agent.activity import in_second_person
from afterword.api.library import Library
from afterword.memory.validation import MAX_TEXT_BYTES
from afterword.records import Detail, Hit, Memory, Outcome, Record, Scope, Trust, WriteStatus
from afterword.text.escaping import labelled_text, quoted
from afterword.text.titles import starts_with_title, truncate

MAX_LISTED = 20

_PREVIEW_CHARACTERS = 300
_ORIGINS = {
    Trust.AGENT: "unreviewed",
    Trust.PENDING: "unreviewed, not in use yet",
    Trust.HISTORY: "from a conversation",
    Trust.EXTERNAL: "from the project's files or commits",
}
_HEADINGS: dict[WriteStatus, str] = {
    "stored": "Saved:",
    "held": "Saved:",
    "duplicate": "Already saved:",
    "pending": "Saved for your review:",
    "updated": "Corrected:",
    "unchanged": "Nothing changed:",
    "forgotten": "Removed:",
    "purged": "Removed:",
    "restored": "Restored:",
}


def line(hit: Hit, *, is_whole: bool = False) -> str:
    """Render a hit as one line. `is_whole` is for a text that the person may decide on."""
    text = labelled_text(hit)
    shown = quoted(text[:MAX_TEXT_BYTES] if is_whole else truncate(text, _PREVIEW_CHARACTERS))
    if not (hit.parts or starts_with_title(hit.text, hit.title)):
        shown = f"{quoted(hit.title)}: {shown}"
    notes = [
        hit.date,
        "rule" * (hit.kind == "rule"),
        "for all projects" * (hit.scope is Scope.PERSONAL),
        _ORIGINS.get(hit.trust, ""),
        *hit.marks,
        f"cut from {len(text):,} characters" * (is_whole and len(text) > MAX_TEXT_BYTES),
    ]
    return f"[{hit.short_id}] {shown} ({', '.join(filter(None, notes))})"


def listing(library: Library, heading: str, records: Sequence[Record]) -> str:
    """List the first records under a heading, and count the rest."""
    lines = [heading, *map(line, library.describe(records[:MAX_LISTED]))]
    return "\n".join([*lines, *more(len(records))])


def more(total: int) -> list[str]:
    rest = total - MAX_LISTED
    return [f"And {rest:,} more. `afterword ui` shows them all."] if rest > 0 else []


def outcome(library: Library, result: Outcome) -> str:
    lines = [listing(library, _HEADINGS[result.status], [result.record])]
    lines += [in_second_person(result.note)] if result.note else []
    lines += ["Similar:", *map(line, result.similar)] if result.similar else []
    return "\n".join(lines)


def detail(library: Library, shown: Detail) -> str:
    record = shown.record
    lines = [line(hit, is_whole=True) for hit in library.describe([record])]
    if isinstance(record, Memory) and record.tags:
        lines.append(f"Tags: {quoted(', '.join(record.tags))}")
    related: dict[str, Sequence[Record]] = {
        "From this conversation:": shown.messages,
        "Versions:": shown.lineage[-MAX_LISTED:],
        "Details:": shown.children,
    }
    return "\n".join(lines + [listing(library, x, each) for x, each in related.items() if each])
