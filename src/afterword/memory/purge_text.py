"""Redacts one value from every record that contains it, in all projects, and blocklists it."""

from collections.abc import Iterator
from dataclasses import dataclass

from afterword.errors import InvalidInput
from afterword.memory.validation import MAX_TEXT_BYTES
from afterword.records import ExcerptKind, Message, RawEvidence, Trust
from afterword.store.database import Database
from afterword.store.purge import redaction
from afterword.store.purge.blocklist import redact_fields
from afterword.store.purge.scan import Prescan
from afterword.store.purge.snapshot_redaction import redact_snapshots
from afterword.store.revision_log import ChangeStamp
from afterword.store.tables import Tables
from afterword.store.wiki import page_path
from afterword.text.escaping import replace_invalid_characters
from afterword.text.plurals import counted
from afterword.text.secrets import REDACTED, redact
from afterword.text.titles import truncate
from afterword.text.value_matcher import MIN_VALUE_CHARS, Fingerprint, ValueMatcher

_CONTEXT_CHARACTERS = 70


@dataclass(frozen=True)
class Occurrence:
    """A record that contains a value. The value itself appears in none of these fields."""

    kind: str
    """Such as `memory`, `message`, `commit` or `wiki page`."""
    name: str
    """A short id, a commit's hash, a file or a session."""
    project: str | None = None
    context: str = ""
    skill: str | None = None
    """The name under which a memory was written as a skill."""


def validate_value(text: str) -> str:
    """Return the stripped value. Raises InvalidInput if it is too short, too long or not UTF-8."""
    value = text.strip()
    if len(value) < MIN_VALUE_CHARS or value in REDACTED:
        raise InvalidInput(
            f"Give at least {MIN_VALUE_CHARS} characters of the text, at the prompt or on standard "
            "input. Less would match by chance. Add the words beside it, or purge its record."
        )
    if replace_invalid_characters(value) != value or len(value.encode()) > MAX_TEXT_BYTES:
        raise InvalidInput("The text must be UTF-8, and at most 64 KiB. Give a part of it.")
    return value


def matcher_for(value: str) -> ValueMatcher:
    return ValueMatcher([value], cut=True)


def find(tables: Tables, value: str) -> list[Occurrence]:
    matcher = matcher_for(value)
    return list(_occurrences(tables, redaction.find(tables, matcher), matcher))


def scan_ahead(database: Database, value: str) -> Prescan:
    """Search without the write lock, so that `erase` need search only what is written meanwhile."""
    with database.read() as tables:
        return Prescan.of(tables, matcher_for(value))


def erase(
    tables: Tables, value: str, stamp: ChangeStamp, prescan: Prescan | None = None
) -> list[Occurrence]:
    """Blocklist and redact `value`. After the commit, the caller must call `erase_copies`."""
    if not any(each.is_of(value) for each in tables.blocklist.blocked()):
        tables.blocklist.block([Fingerprint.of(value)], stamp)
    matcher = matcher_for(value)
    return list(_occurrences(tables, redaction.redact(tables, matcher, prescan), matcher))


def erase_copies(database: Database, value: str) -> set[str]:
    """Redact `value` in the snapshots and free pages, and return the snapshots that are clean.

    Raises LibraryBusy if fragments may remain.
    """
    done = redact_snapshots(database, matcher_for(value))
    database.erase_purged_bytes()
    return done


def allow(tables: Tables, value: str, stamp: ChangeStamp) -> bool:
    """Remove `value` from the blocklist, and return whether it was on it."""
    digests = [each.digest for each in tables.blocklist.blocked() if each.is_of(value)]
    tables.blocklist.unblock(digests, stamp)
    return bool(digests)


def _occurrences(
    tables: Tables, found: redaction.RedactionMatches, matcher: ValueMatcher
) -> Iterator[Occurrence]:
    def redacted_text(text: str) -> str:
        return redact(tables.blocklist.redact(matcher.redact(text)))

    def occurrence(
        kind: str, name: str, project: str | None, text: str = "", skill: str = ""
    ) -> Occurrence:
        project_name = project and redacted_text(tables.projects.name(project) or "")
        return Occurrence(
            kind,
            matcher.redact(name),
            project_name,
            _context(redacted_text(text)),
            redacted_text(skill) or None,
        )

    for subject in found.bodies:
        if memory := tables.memories.get(subject):
            kind = "proposal" if memory.trust is Trust.PENDING else "memory"
            name = tables.short_id(subject)
            yield occurrence(kind, name, memory.project, memory.text, memory.skill or "")
        else:
            yield occurrence("log entry", subject[:8], None)
    for message in found.messages:
        text = _changed_part(message, redact_fields(message, matcher))
        yield occurrence("message", tables.short_id(message.id), message.project, text)
    for excerpt in found.excerpts.values():
        # Other excerpts quote messages, which are already listed.
        if excerpt.kind is ExcerptKind.COMMIT:
            yield occurrence("commit", (excerpt.ref or "")[:12], excerpt.project, excerpt.text)
    for source, page in found.pages:
        yield occurrence("wiki page", page_path(source.path, page), source.project)
    for evidence in found.evidence.values():
        kind = "raw evidence" if isinstance(evidence, RawEvidence) else "gap"
        yield occurrence(kind, evidence.session or "", evidence.project)
    for kind, count in found.other_kinds().items():
        yield occurrence(kind, counted(count, "row"), None)


def _changed_part(before: Message, after: Message) -> str:
    pairs = zip(_parts(before), _parts(after), strict=False)
    return next((new for old, new in pairs if old != new), after.text)


def _parts(message: Message) -> list[str]:
    actions = message.metadata.actions if message.metadata else ()
    return [message.text, *(text for each in actions for text in (each.text, each.error))]


def _context(text: str) -> str:
    """Return the text around the first redaction placeholder."""
    line = " ".join(text.split())
    start = max(0, line.find(REDACTED) - _CONTEXT_CHARACTERS // 2)
    return truncate(("…" if start else "") + line[start:], _CONTEXT_CHARACTERS)
