"""Erases one value from every record that holds it, in all projects, and keeps it out."""

from collections.abc import Iterator
from dataclasses import dataclass

from afterword.errors import InvalidInput
from afterword.memory.validation import MAX_TEXT_BYTES
from afterword.records import ExcerptKind, Message, RawEvidence, Trust
from afterword.store.database import Database
from afterword.store.purge import redaction
from afterword.store.purge.blocklist import redacted
from afterword.store.purge.snapshot_redaction import redact_snapshots
from afterword.store.revision_log import Stamp
from afterword.store.tables import Tables
from afterword.text.display import counted, shortened, well_formed
from afterword.text.secrets import REDACTED, redact
from afterword.text.value_matcher import SHORTEST_VALUE, Fingerprint, Screen

_CONTEXT_CHARACTERS = 70


@dataclass(frozen=True)
class Occurrence:
    """A record that holds a value. No field of it has the value."""

    kind: str
    """Such as `memory`, `message`, `commit` or `wiki page`."""
    name: str
    """A short id, a commit's hash, a file or a session."""
    project: str | None = None
    context: str = ""
    skill: str | None = None
    """The name under which a memory was written as a skill."""


def checked_value(given: str) -> str:
    value = given.strip()
    if len(value) < SHORTEST_VALUE or value in REDACTED:
        raise InvalidInput(
            f"Give at least {SHORTEST_VALUE} characters of the text, at the prompt or on standard "
            "input. Less would match by chance. Add the words beside it, or purge its record."
        )
    if well_formed(value) != value or len(value.encode()) > MAX_TEXT_BYTES:
        raise InvalidInput("The text must be UTF-8, and at most 64 KiB. Give a part of it.")
    return value


def screen_for(value: str) -> Screen:
    return Screen([value], cut=True)


def find(tables: Tables, value: str) -> list[Occurrence]:
    screen = screen_for(value)
    return list(_occurrences(tables, redaction.find(tables, screen), screen))


def erase(tables: Tables, value: str, stamp: Stamp) -> list[Occurrence]:
    """After the commit, the caller goes on to `erase_copies`."""
    if not any(each.is_of(value) for each in tables.screens.barred()):
        tables.screens.bar([Fingerprint.of(value)], stamp)
    screen = screen_for(value)
    return list(_occurrences(tables, redaction.redact(tables, screen), screen))


def erase_copies(database: Database, value: str) -> set[str]:
    """Returns the snapshots that are rid of it. Raises LibraryBusy if scraps may remain."""
    done = redact_snapshots(database, screen_for(value))
    database.erase_leftovers()
    return done


def allow(tables: Tables, value: str, stamp: Stamp) -> bool:
    """False if the value was not being kept out."""
    digests = [each.digest for each in tables.screens.barred() if each.is_of(value)]
    tables.screens.lift(digests, stamp)
    return bool(digests)


def _occurrences(tables: Tables, found: redaction.Found, screen: Screen) -> Iterator[Occurrence]:
    def safe(text: str) -> str:
        return redact(tables.screens.redact(screen.redact(text)))

    def at(
        kind: str, name: str, project: str | None, text: str = "", skill: str = ""
    ) -> Occurrence:
        place = project and safe(tables.projects.name(project) or "")
        return Occurrence(
            kind, screen.redact(name), place, _context(safe(text)), safe(skill) or None
        )

    for subject in found.bodies:
        if memory := tables.memories.get(subject):
            kind = "proposal" if memory.trust is Trust.PENDING else "memory"
            name = tables.short_id(subject)
            yield at(kind, name, memory.project, memory.text, memory.skill or "")
        else:
            yield at("log entry", subject[:8], None)
    for message in found.messages:
        text = _changed_part(message, redacted(message, screen))
        yield at("message", tables.short_id(message.id), message.project, text)
    for excerpt in found.excerpts.values():
        # The others quote messages, which are named already.
        if excerpt.kind is ExcerptKind.COMMIT:
            yield at("commit", (excerpt.ref or "")[:12], excerpt.project, excerpt.text)
    for source, page in found.pages:
        yield at("wiki page", f"{source.path}/{page}", source.project)
    for exhibit in found.exhibits.values():
        kind = "raw evidence" if isinstance(exhibit, RawEvidence) else "gap"
        yield at(kind, exhibit.session or "", exhibit.project)
    for kind, count in found.other_kinds().items():
        yield at(kind, counted(count, "row"), None)


def _changed_part(before: Message, after: Message) -> str:
    pairs = zip(_parts(before), _parts(after), strict=False)
    return next((new for old, new in pairs if old != new), after.text)


def _parts(message: Message) -> list[str]:
    actions = message.metadata.actions if message.metadata else ()
    return [message.text, *(text for each in actions for text in (each.text, each.error))]


def _context(text: str) -> str:
    """The words around the first mark."""
    line = " ".join(text.split())
    start = max(0, line.find(REDACTED) - _CONTEXT_CHARACTERS // 2)
    return shortened("…" * bool(start) + line[start:], _CONTEXT_CHARACTERS)
