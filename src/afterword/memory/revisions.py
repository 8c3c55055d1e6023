"""A memory's earlier revisions: lists them, compares them, and finds the one to revert to."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from afterword.errors import NotFound
from afterword.memory.read_transaction import MIN_PREFIX, ReadTransaction
from afterword.records import Author, Memory
from afterword.store.revision_queries import MemoryVersion
from afterword.text.secrets import redact

REVERTED_FIELDS = (
    "title",
    "text",
    "kind",
    "importance",
    "pinned",
    "tags",
    "triggers",
    "anchors",
    "expires",
)
"""The fields that `revert` restores. A memory keeps its scope and its links to other memories."""

_LINKS = ("parent", "supersedes", "merges", "superseded_by")
_COMPARED = (*REVERTED_FIELDS, *_LINKS, "state", "trust", "scope", "task", "ref")


@dataclass(frozen=True)
class Difference:
    """One field that differs between two revisions, formatted for display."""

    field: str
    before: str
    after: str


@dataclass(frozen=True)
class LogEntry:
    """One revision in a memory's revision log, for display."""

    number: int
    revision: str
    action: str
    author: Author
    time: datetime
    title: str
    text: str
    changes: tuple[Difference, ...]
    """The differences from the previous entry."""
    imported: bool
    """Whether the action and the author were taken from an imported file."""


def log(txn: ReadTransaction, prefix: str) -> list[LogEntry]:
    """Return the revisions that the caller may read, oldest first, with secrets redacted."""
    entries, before = [], None
    for number, version in _readable_versions(txn, prefix).items():
        memory = version.memory
        changes = tuple(differences(before, memory)) if before else ()
        when = (version.action, version.author, version.time)
        texts = redact(memory.title), redact(memory.text)
        entries.append(LogEntry(number, memory.revision, *when, *texts, changes, version.imported))
        before = memory
    return entries


def find_revision(txn: ReadTransaction, prefix: str, revision: int | str | None) -> Memory:
    """Return the revision with this number or id, or by default the latest that differs."""
    versions = {number: each.memory for number, each in _readable_versions(txn, prefix).items()}
    current, requested = txn.find_memory(prefix), str(revision).strip().lower()
    if revision is None:
        found = [
            x
            for x in versions.values()
            if any(d.field in REVERTED_FIELDS for d in differences(x, current))
        ][-1:]
    else:
        found = [x for number, x in versions.items() if str(number) == requested] or [
            x
            for x in versions.values()
            if requested[MIN_PREFIX - 1 :] and x.revision.startswith(requested)
        ]
    if len(found) != 1:
        short_id = txn.short_id(current)
        which = (
            "earlier revision that differs" if revision is None else f"revision {requested[:40]!r}"
        )
        raise NotFound(f"{short_id} has no {which}. `afterword log {short_id}` lists them.")
    return found[0]


def _readable_versions(txn: ReadTransaction, prefix: str) -> dict[int, MemoryVersion]:
    current = txn.find_memory(prefix)
    if not txn.may_read(current):
        raise NotFound(str(txn.inactive_error(current)))
    versions = enumerate(txn.tables.revisions.of(current.id), 1)
    return {
        number: each for number, each in versions if may_show_revision(txn, each.memory, current)
    }


def may_show_revision(txn: ReadTransaction, then: Memory, current: Memory) -> bool:
    """Whether the caller may see `then`, a revision of the memory that is now `current`."""
    if txn.caller.is_agent and not txn.may_read(then):
        return False
    # The same text may have been purged as another memory.
    is_former = then.text != current.text
    return not (is_former and txn.tables.tombstones.blocks(then.text, then.project))


def differences(before: Memory, after: Memory) -> Iterator[Difference]:
    """Yield the fields that differ, formatted and redacted."""
    for name in _COMPARED:
        old, new = getattr(before, name), getattr(after, name)
        if old != new:
            formatted = _format_value(old)
            is_rerecorded = name == "anchors" and formatted == _format_value(new)
            yield Difference(
                name, formatted, _format_value(new) + (" (recorded anew)" if is_rerecorded else "")
            )


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_format_value, value))
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else redact(str(value))
