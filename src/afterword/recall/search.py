"""Explicit search: runs the lanes and fuses them on the record."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from afterword.recall import graph
from afterword.recall.excerpts.answers import fixes_and_commits, with_answers
from afterword.recall.near_duplicates import NEAR_OVERLAP, newest_version_first
from afterword.recall.query import Query
from afterword.recall.rank_history import HistorySearch
from afterword.recall.rank_memories import PERIOD_SCORE, NoteSearch
from afterword.recall.scoring import Candidate, best_first
from afterword.recall.sources.portable_dedupe import is_double, without_doubles
from afterword.recall.sources.tencentdb import LegacyLane
from afterword.records import Message, moment_of
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.date_ranges import Period
from afterword.text.similarity import overlap, term_set

NEAR_COSINE = 0.94
SPARE = 5
"""Ranked beyond the limit, so that a newer version can still overtake an older one."""

PASSAGE_DISCOUNT = 0.1
HISTORY_DISCOUNT = 0.4

_Corpus = Literal["memory", "passage"]
_CORPORA: tuple[_Corpus, ...] = ("memory", "passage")


def search(
    tables: Tables,
    view: Visibility,
    query: Query,
    limit: int,
    period: Period | None,
    deep: bool,
    legacy: LegacyLane | None = None,
) -> list[Candidate]:
    """The best records of all local sources, best first. `period` leaves out all others."""
    facts, said = legacy.ranked(tables, view, query, limit, period) if legacy else ([], [])
    if period and not query.text:
        return best_first([*_written_in(tables, view, period, limit), *facts, *said])[:limit]
    notes = {
        corpus: NoteSearch(tables, corpus, _sizes(tables, view, corpus, period), query)
        for corpus in _CORPORA
    }
    within = tables.messages.said_between(view, period.start, period.end) if period else None
    history = HistorySearch(tables, view, query, within=within)
    boosts: dict[_Corpus, dict[str, Mapping[int, float]]] = {
        corpus: {"time": _in_named_periods(tables, corpus, query)} for corpus in _CORPORA
    }
    if deep:
        best = [x.record for lane in notes.values() for x in lane.ranked(graph.SEED_HITS)]
        for corpus, scores in graph.one_hop(tables, view, query, best).items():
            boosts[corpus]["graph"] = scores
    pages = without_doubles(tables, view, notes["passage"].ranked(limit + SPARE, boosts["passage"]))
    messages, work = history.ranked(limit), []
    # A query that names a time asks what held then.
    if not (period or query.periods):
        messages = with_answers(tables, view, query, messages)
        ids = {each.record.id for each in messages}
        work = [x for x in fixes_and_commits(tables, view, query, limit) if x.record.id not in ids]
    found = [
        *newest_version_first(notes["memory"].ranked(limit + SPARE, boosts["memory"]), query.terms),
        *discounted([*pages, *facts], PASSAGE_DISCOUNT),
        *discounted([*messages, *work, *said], HISTORY_DISCOUNT),
    ]
    return best_first(found)[:limit]


def search_memories(
    tables: Tables, view: Visibility, query: Query, limit: int = 10
) -> list[Candidate]:
    return NoteSearch(tables, "memory", tables.memories.sizes(view), query).ranked(limit)


def similar_memories(tables: Tables, view: Visibility, query: Query) -> list[Candidate]:
    """The live memories that say nearly what the query says, or its opposite."""
    words = term_set(query.text)
    # A near copy shares the rare words too, and those take the least reading.
    lane = NoteSearch(tables, "memory", tables.memories.sizes(view), query, postings=600)
    return [
        each
        for each in lane.ranked(SPARE)
        if (each.cosine or 0) >= NEAR_COSINE
        or (each.coverage > 0.1 and overlap(words, term_set(each.record.text)) >= NEAR_OVERLAP)
    ]


def discounted(found: list[Candidate], discount: float) -> list[Candidate]:
    """What nobody chose to remember has to be the better match to outrank a memory."""
    return [
        replace(each, why={**each.why, "source": each.why.get("source", 0.0) - discount})
        for each in found
    ]


def _sizes(
    tables: Tables, view: Visibility, corpus: _Corpus, period: Period | None
) -> Mapping[int, int]:
    table = tables.memories if corpus == "memory" else tables.passages
    sizes = table.sizes(view)
    if period is None:
        return sizes
    return {
        doc: sizes[doc] for doc in table.written_between(period.start, period.end) if doc in sizes
    }


def _in_named_periods(tables: Tables, corpus: _Corpus, query: Query) -> dict[int, float]:
    table = tables.memories if corpus == "memory" else tables.passages
    periods = (table.written_between(period.start, period.end) for period in query.periods)
    return {doc: PERIOD_SCORE for docs in periods for doc in docs}


def _written_in(tables: Tables, view: Visibility, period: Period, limit: int) -> list[Candidate]:
    """Memories and pages before history, and the person's words before the assistant's."""
    records = [
        record
        for corpus in _CORPORA
        for record in tables.corpus(corpus)
        .by_docs(sorted(_sizes(tables, view, corpus, period))[-limit:])
        .values()
        if not is_double(tables, view, record)
    ]
    said = tables.messages.said_between(view, period.start, period.end, limit, users_first=True)
    records += tables.messages.searchable(view, said).values()
    records.sort(key=moment_of, reverse=True)

    def score(record: object) -> float:
        if not isinstance(record, Message):
            return PERIOD_SCORE
        return PERIOD_SCORE / (2 if record.role == "user" else 4)

    return best_first(Candidate(record, {"time": score(record)}) for record in records)[:limit]
