"""Point-in-time search (`as_of`): recall from the library as it was at a past moment."""

from dataclasses import replace
from datetime import UTC, datetime

from afterword.errors import InvalidInput
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.revisions import may_show_revision
from afterword.recall.hits import build_hits
from afterword.recall.near_duplicates import rerank_near_duplicates
from afterword.recall.query import Query
from afterword.recall.rank_history import HistorySearch
from afterword.recall.rank_memories import CorpusSearch
from afterword.recall.scoring import HISTORY_DISCOUNT, apply_discount, best_first
from afterword.recall.search import OVERFETCH
from afterword.records import Hit, Memory, State, Trust, now
from afterword.store.revision_queries import MemoryVersion
from afterword.text.date_formats import parse_time
from afterword.text.date_ranges import parse_date_range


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
    is_readable = txn.may_read(current) and may_show_revision(txn, then, current)
    return was_live and is_trusted and not had_expired and is_here and is_readable


def _change_labels(then: Memory, current: Memory) -> tuple[str, ...]:
    """Return the label, if any, that says what has happened to the memory since."""
    if current.state is not State.LIVE:
        return (f"since {current.state}",)
    if current.is_expired:
        return ("since expired",)
    return ("since changed",) if then.text != current.text else ()
