"""A memory's earlier revisions: listing them, going back to one, and searching among them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from afterword.errors import InvalidInput, NotFound
from afterword.memory.read_transaction import MIN_PREFIX, ReadTransaction
from afterword.recall.hits import hits_of
from afterword.recall.near_duplicates import newest_version_first
from afterword.recall.query import Query
from afterword.recall.rank_history import HistorySearch
from afterword.recall.rank_memories import NoteSearch
from afterword.recall.scoring import best_first
from afterword.recall.search import HISTORY_DISCOUNT, SPARE, discounted
from afterword.records import Author, Hit, Memory, State, Trust, now
from afterword.store.revisions import Version
from afterword.text.date_ranges import parse_period
from afterword.text.secrets import redact
from afterword.text.timestamps import parse_time

RESTORED = (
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
"""What `revert` brings back. A memory keeps its scope, and its place among the others."""

_LINKS = ("parent", "supersedes", "merges", "superseded_by")
_COMPARED = (*RESTORED, *_LINKS, "state", "trust", "scope", "task", "ref")


@dataclass(frozen=True)
class Difference:
    field: str
    before: str
    after: str


@dataclass(frozen=True)
class LogEntry:
    number: int
    revision: str
    action: str
    author: Author
    time: datetime
    title: str
    text: str
    changes: tuple[Difference, ...]
    """Against the entry before it."""
    imported: bool
    """Whether the action and the author are what an imported file said."""


def log(txn: ReadTransaction, prefix: str) -> list[LogEntry]:
    """Oldest first, with secrets redacted. It lacks the revisions that the caller may not read."""
    entries, before = [], None
    for number, version in _readable(txn, prefix).items():
        memory = version.memory
        changes = tuple(differences(before, memory)) if before else ()
        when = (version.action, version.author, version.time)
        words = redact(memory.title), redact(memory.text)
        entries.append(LogEntry(number, memory.revision, *when, *words, changes, version.imported))
        before = memory
    return entries


def earlier(txn: ReadTransaction, prefix: str, revision: int | str | None) -> Memory:
    """The revision with this number or id, or else the latest that says something else."""
    versions = {number: each.memory for number, each in _readable(txn, prefix).items()}
    current, wanted = txn.find_memory(prefix), str(revision).strip().lower()
    if revision is None:
        found = [
            x
            for x in versions.values()
            if any(d.field in RESTORED for d in differences(x, current))
        ][-1:]
    else:
        found = [x for number, x in versions.items() if str(number) == wanted] or [
            x
            for x in versions.values()
            if wanted[MIN_PREFIX - 1 :] and x.revision.startswith(wanted)
        ]
    if len(found) != 1:
        short_id = txn.short_id(current)
        which = "earlier revision that differs" if revision is None else f"revision {wanted[:40]!r}"
        raise NotFound(f"{short_id} has no {which}. `afterword log {short_id}` lists them.")
    return found[0]


def moment_of(as_of: object) -> datetime:
    """A time, or the end of a day or period. Raises InvalidInput."""
    try:
        return parse_time(as_of, "as_of", end_of_day=True)
    except InvalidInput as unclear:
        try:
            return parse_period(str(as_of), now().astimezone()).end.astimezone(UTC)
        except InvalidInput:
            raise unclear from None


def recall_as_of(txn: ReadTransaction, query: Query, limit: int, moment: datetime) -> list[Hit]:
    """The memories that were live at `moment`, as they read then, and what had been said."""
    tables, view = txn.tables, txn.view
    believed: dict[int, Memory] = {}
    sizes: dict[int, int] = {}
    marks: dict[str, tuple[str, ...]] = {}
    for life in tables.past.in_view(view):
        version, current = _standing(txn, life, moment), life[-1].memory
        if version and version.doc and _was_recallable(txn, version.memory, current, moment):
            believed[version.doc], sizes[version.doc] = version.memory, version.size
            marks[current.id] = _fate(version.memory, current)
    notes = NoteSearch(tables, "memory", sizes, query).ranked(limit + SPARE, records=believed)
    said = tables.messages.said_between(view, datetime.min.replace(tzinfo=UTC), moment)
    history = HistorySearch(tables, view, query, within=said).ranked(limit) if said else []
    found = best_first(
        [*newest_version_first(notes, query.terms), *discounted(history, HISTORY_DISCOUNT)]
    )
    return [replace(x, marks=marks.get(x.id, x.marks)) for x in hits_of(tables, found[:limit])]


def _standing(txn: ReadTransaction, life: list[Version], moment: datetime) -> Version | None:
    """The revision in force. Before its import, a memory goes by the dates that it brought."""
    if stored := [each for each in life if each.time <= moment]:
        return stored[-1]
    first = life[0]
    if first.action != "import" or first.memory.updated > moment:
        return None
    heir = txn.tables.memories.get(life[-1].memory.superseded_by or "")
    if heir is None:
        return first
    if heir.created <= moment:
        return None
    return replace(first, memory=replace(first.memory, state=State.LIVE))


def _was_recallable(txn: ReadTransaction, then: Memory, current: Memory, moment: datetime) -> bool:
    is_trusted = then.trust is Trust.CONFIRMED or not txn.view.strict
    was_live = then.is_active and then.state is State.LIVE
    had_expired = then.expires is not None and then.expires <= moment
    is_here = txn.view.covers(then) and txn.view.only in (None, then.scope)
    is_readable = txn.may_read(current) and _may_show(txn, then, current)
    return was_live and is_trusted and not had_expired and is_here and is_readable


def _fate(then: Memory, current: Memory) -> tuple[str, ...]:
    if current.state is not State.LIVE:
        return (f"since {current.state}",)
    if current.is_expired:
        return ("since expired",)
    return ("since changed",) * (then.text != current.text)


def _readable(txn: ReadTransaction, prefix: str) -> dict[int, Version]:
    current = txn.find_memory(prefix)
    if not txn.may_read(current):
        raise NotFound(str(txn.not_active(current)))
    versions = enumerate(txn.tables.past.of(current.id), 1)
    return {number: each for number, each in versions if _may_show(txn, each.memory, current)}


def _may_show(txn: ReadTransaction, then: Memory, current: Memory) -> bool:
    if txn.caller.is_agent and not txn.may_read(then):
        return False
    # The same words may have been purged as another memory.
    is_former = then.text != current.text
    return not (is_former and txn.tables.memories.was_purged(then.text, then.project))


def differences(before: Memory, after: Memory) -> Iterator[Difference]:
    for name in _COMPARED:
        old, new = getattr(before, name), getattr(after, name)
        if old != new:
            shown = _shown(old)
            is_rerecorded = name == "anchors" and shown == _shown(new)
            yield Difference(name, shown, _shown(new) + " (recorded anew)" * is_rerecorded)


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else redact(str(value))
