"""Explains why automatic recall leaves out the memories that are nearest to a prompt."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from afterword.recall import gate_model
from afterword.recall.distilled_notes import is_standing
from afterword.recall.gate import MIN_MEMORY_CANDIDATES, memory_logits
from afterword.recall.query import Query
from afterword.recall.query_adapter import adapt_query
from afterword.recall.rank_memories import CorpusSearch
from afterword.records import Kind, Memory, Record, State, Trust
from afterword.store.tables import Tables
from afterword.store.unrecalled import unrecalled_sizes
from afterword.store.visibility import Visibility

_MAX_BELOW_THRESHOLD = 3
_MAX_UNRECALLED = 4
# An unrecalled memory is worth naming only if it would have come near the threshold.
_MIN_UNRECALLED_LOGIT = -2.0
_MIN_UNRECALLED_COVERAGE = 0.4


class Reason(StrEnum):
    """Why a record is left out."""

    BELOW_THRESHOLD = "below threshold"
    OUTRANKED = "outranked"
    OVER_BUDGET = "over budget"
    AT_START = "at start"
    """It comes at a session's start instead."""
    WAITING = "waiting"
    HELD = "held"
    EXPIRED = "expired"
    FORGOTTEN = "forgotten"
    REPLACED = "replaced"
    OTHER_PROJECT = "other project"
    OTHER_TASK = "other task"
    OVERRIDDEN = "overridden"
    HISTORY = "history"
    """It is a message, an excerpt or a page, which only a search finds for this prompt."""


class Miss(NamedTuple):
    """A record that is left out, with the gate's logit for it if the gate scores its kind."""

    record: Record
    reason: Reason
    logit: float | None = None


def missed_memories(
    tables: Tables,
    view: Visibility,
    query: Query,
    limit: int,
    injected: Collection[str],
    passed: Collection[str],
) -> list[Miss]:
    """Return the nearest memories that are not `injected`. `passed` are the gate's choice."""
    near = [
        Miss(x.record, _gate_reason(x.record, logit, passed), logit)
        for logit, x in memory_logits(tables, view, query, limit, _nearest(tables, view, query))
        if x.record.id not in injected
    ]
    near.sort(key=lambda each: -(each.logit or 0.0))
    below = [x for x in near if (x.logit or 0.0) < 0]
    above = [x for x in near if x not in below][:limit]
    return [*_unrecalled(tables, view, query), *above, *below[:_MAX_BELOW_THRESHOLD]]


def _nearest(tables: Tables, view: Visibility, query: Query) -> list[int]:
    """Return the documents nearest in meaning, however far. A paraphrase is the usual miss."""
    adapted = adapt_query(query)
    if not (adapted.embedder and adapted.vector):
        return []
    with adapted.embedder.vectors(tables, "memory") as vectors:
        if vectors is None:
            return []
        rows = vectors.rows_of(tables.memories.sizes(view))
        return [*vectors.nearest(adapted.vector, rows, _MAX_BELOW_THRESHOLD)]


def _gate_reason(record: Record, logit: float, passed: Collection[str]) -> Reason:
    if record.id in passed:
        return Reason.OVER_BUDGET
    if isinstance(record, Memory):
        # It would have been injected, had it fitted.
        if record.pinned or (record.kind is Kind.RULE and record.trust is Trust.CONFIRMED):
            return Reason.OVER_BUDGET
        if record.is_distilled and is_standing(record):
            return Reason.AT_START
    return Reason.BELOW_THRESHOLD if logit < 0 else Reason.OUTRANKED


def _unrecalled(tables: Tables, view: Visibility, query: Query) -> list[Miss]:
    search = CorpusSearch(tables, "memory", unrecalled_sizes(tables, view), adapt_query(query))
    candidates = search.ranked(MIN_MEMORY_CANDIDATES)
    logits = gate_model.logits(candidates, query, len(tables.memories.sizes(view)))
    return [
        Miss(x.record, _state_reason(x.record, view))
        for logit, x in zip(logits, candidates, strict=True)
        if isinstance(x.record, Memory)
        and (logit >= _MIN_UNRECALLED_LOGIT or x.coverage >= _MIN_UNRECALLED_COVERAGE)
    ][:_MAX_UNRECALLED]


def _state_reason(memory: Memory, view: Visibility) -> Reason:
    if not view.covers(memory):
        return Reason.OTHER_TASK if memory.project == view.project else Reason.OTHER_PROJECT
    if memory.state is State.SUPERSEDED:
        return Reason.REPLACED
    if memory.state in (State.FORGOTTEN, State.REJECTED):
        return Reason.FORGOTTEN
    if memory.is_expired:
        return Reason.EXPIRED
    if memory.trust is Trust.PENDING or (memory.trust is Trust.AGENT and view.strict):
        return Reason.WAITING
    return Reason.HELD if memory.state is State.HELD else Reason.OVERRIDDEN
