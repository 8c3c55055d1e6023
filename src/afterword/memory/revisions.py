"""A memory's earlier revisions: listing, reverting to one, and point-in-time search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.errors import InvalidInput, NotFound
from afterword.memory.read_transaction import MIN_PREFIX, ReadTransaction
from afterword.recall.hits import build_hits
from afterword.recall.near_duplicates import rerank_near_duplicates
from afterword.recall.query import Query
from afterword.recall.rank_history import HistorySearch
from afterword.recall.rank_memories import CorpusSearch
from afterword.recall.scoring import best_first
from afterword.recall.search import HISTORY_DISCOUNT, OVERFETCH, apply_discount
from afterword.records import Author, Hit, Memory, State, Trust, now
from afterword.store.revisions import MemoryVersion
from afterword.text.date_ranges import parse_date_range
from afterword.text.secrets import redact
from afterword.text.timestamps import parse_time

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


def parse_as_of(as_of: object) -> datetime:
    """Parse a time, or a day or date range as its end. Raises InvalidInput."""
    try:
        return parse_time(as_of, "as_of", end_of_day=True)
    except InvalidInput as error:
        try:
            return parse_date_range(str(as_of), now().astimezone()).end.astimezone(UTC)
        except InvalidInput:
            raise error from None


def recall_as_of(txn: ReadTransaction, query: Query, limit: int, moment: datetime) -> list[Hit]:
    """Search the memories that were live at `moment`, as they were then, and history up to it."""
    tables, view = txn.tables, txn.view
    live_then: dict[int, Memory] = {}
    sizes: dict[int, int] = {}
    labels: dict[str, tuple[str, ...]] = {}
    for versions in tables.revisions.in_view(view):
        version, current = _version_at(txn, versions, moment), versions[-1].memory
        if version and version.doc and _was_recallable(txn, version.memory, current, moment):
            live_then[version.doc], sizes[version.doc] = version.memory, version.size
            labels[current.id] = _change_labels(version.memory, current)
    memory_hits = CorpusSearch(tables, "memory", sizes, query).ranked(
        limit + OVERFETCH, records=live_then
    )
    message_docs = tables.messages.docs_between(view, datetime.min.replace(tzinfo=UTC), moment)
    history = (
        HistorySearch(tables, view, query, within=message_docs).ranked(limit)
        if message_docs
        else []
    )
    found = best_first(
        [
            *rerank_near_duplicates(memory_hits, query.terms),
            *apply_discount(history, HISTORY_DISCOUNT),
        ]
    )
    return [replace(x, marks=labels.get(x.id, x.marks)) for x in build_hits(tables, found[:limit])]


def _version_at(
    txn: ReadTransaction, versions: list[MemoryVersion], moment: datetime
) -> MemoryVersion | None:
    """Return the revision that was current at `moment`.

    For a time before its import, a memory's own imported dates decide.
    """
    if stored := [each for each in versions if each.time <= moment]:
        return stored[-1]
    first = versions[0]
    if first.action != "import" or first.memory.updated > moment:
        return None
    successor = txn.tables.memories.get(versions[-1].memory.superseded_by or "")
    if successor is None:
        return first
    if successor.created <= moment:
        return None
    return replace(first, memory=replace(first.memory, state=State.LIVE))


def _was_recallable(txn: ReadTransaction, then: Memory, current: Memory, moment: datetime) -> bool:
    is_trusted = then.trust is Trust.CONFIRMED or not txn.view.strict
    was_live = then.is_active and then.state is State.LIVE
    had_expired = then.expires is not None and then.expires <= moment
    is_here = txn.view.covers(then) and txn.view.only in (None, then.scope)
    is_readable = txn.may_read(current) and _may_show(txn, then, current)
    return was_live and is_trusted and not had_expired and is_here and is_readable


def _change_labels(then: Memory, current: Memory) -> tuple[str, ...]:
    """Return the label, if any, that says what has happened to the memory since."""
    if current.state is not State.LIVE:
        return (f"since {current.state}",)
    if current.is_expired:
        return ("since expired",)
    return ("since changed",) * (then.text != current.text)


def _readable_versions(txn: ReadTransaction, prefix: str) -> dict[int, MemoryVersion]:
    current = txn.find_memory(prefix)
    if not txn.may_read(current):
        raise NotFound(str(txn.inactive_error(current)))
    versions = enumerate(txn.tables.revisions.of(current.id), 1)
    return {number: each for number, each in versions if _may_show(txn, each.memory, current)}


def _may_show(txn: ReadTransaction, then: Memory, current: Memory) -> bool:
    if txn.caller.is_agent and not txn.may_read(then):
        return False
    # The same text may have been purged as another memory.
    is_former = then.text != current.text
    return not (is_former and txn.tables.memories.was_purged(then.text, then.project))


def differences(before: Memory, after: Memory) -> Iterator[Difference]:
    """Yield the fields that differ, formatted and redacted."""
    for name in _COMPARED:
        old, new = getattr(before, name), getattr(after, name)
        if old != new:
            formatted = _format_value(old)
            is_rerecorded = name == "anchors" and formatted == _format_value(new)
            yield Difference(
                name, formatted, _format_value(new) + " (recorded anew)" * is_rerecorded
            )


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_format_value, value))
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else redact(str(value))
