"""Explicit search: runs the retrievers over all local sources and merges results by score."""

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
"""How many extra candidates are ranked, so that a newer version can overtake an older one."""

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
    tencentdb: LegacyLane | None = None,
) -> list[Candidate]:
    """Return the top records of all local sources, best first. `period` filters by date."""
    facts, external_messages = (
        tencentdb.ranked(tables, view, query, limit, period) if tencentdb else ([], [])
    )
    if period and not query.text:
        return best_first(
            [*_list_date_range(tables, view, period, limit), *facts, *external_messages]
        )[:limit]
    searches = {
        corpus: NoteSearch(tables, corpus, _eligible_sizes(tables, view, corpus, period), query)
        for corpus in _CORPORA
    }
    within = tables.messages.said_between(view, period.start, period.end) if period else None
    history = HistorySearch(tables, view, query, within=within)
    boosts: dict[_Corpus, dict[str, Mapping[int, float]]] = {
        corpus: {"time": _date_boosts(tables, corpus, query)} for corpus in _CORPORA
    }
    if deep:
        best = [x.record for one in searches.values() for x in one.ranked(graph.SEED_HITS)]
        for corpus, scores in graph.one_hop(tables, view, query, best).items():
            boosts[corpus]["graph"] = scores
    pages = without_doubles(
        tables, view, searches["passage"].ranked(limit + SPARE, boosts["passage"])
    )
    messages, excerpts = history.ranked(limit), []
    # A query with a date asks what was true then, so later statements are not added.
    if not (period or query.periods):
        messages = with_answers(tables, view, query, messages)
        ids = {each.record.id for each in messages}
        excerpts = [
            x for x in fixes_and_commits(tables, view, query, limit) if x.record.id not in ids
        ]
    candidates = [
        *newest_version_first(
            searches["memory"].ranked(limit + SPARE, boosts["memory"]), query.terms
        ),
        *discounted([*pages, *facts], PASSAGE_DISCOUNT),
        *discounted([*messages, *excerpts, *external_messages], HISTORY_DISCOUNT),
    ]
    return best_first(candidates)[:limit]


def search_memories(
    tables: Tables, view: Visibility, query: Query, limit: int = 10
) -> list[Candidate]:
    return NoteSearch(tables, "memory", tables.memories.sizes(view), query).ranked(limit)


def similar_memories(tables: Tables, view: Visibility, query: Query) -> list[Candidate]:
    """Return the live memories that nearly duplicate the query, or state its opposite."""
    terms = term_set(query.text)
    # A near-duplicate shares the rare terms too, and their posting lists are short.
    memories = NoteSearch(tables, "memory", tables.memories.sizes(view), query, postings=600)
    return [
        each
        for each in memories.ranked(SPARE)
        if (each.cosine or 0) >= NEAR_COSINE
        or (each.coverage > 0.1 and overlap(terms, term_set(each.record.text)) >= NEAR_OVERLAP)
    ]


def discounted(candidates: list[Candidate], discount: float) -> list[Candidate]:
    """Lower the scores of an uncurated source, so that a memory wins when both match as well."""
    return [
        replace(each, why={**each.why, "source": each.why.get("source", 0.0) - discount})
        for each in candidates
    ]


def _eligible_sizes(
    tables: Tables, view: Visibility, corpus: _Corpus, period: Period | None
) -> Mapping[int, int]:
    table = tables.memories if corpus == "memory" else tables.passages
    sizes = table.sizes(view)
    if period is None:
        return sizes
    return {
        doc: sizes[doc] for doc in table.written_between(period.start, period.end) if doc in sizes
    }


def _date_boosts(tables: Tables, corpus: _Corpus, query: Query) -> dict[int, float]:
    table = tables.memories if corpus == "memory" else tables.passages
    periods = (table.written_between(period.start, period.end) for period in query.periods)
    return {doc: PERIOD_SCORE for docs in periods for doc in docs}


def _list_date_range(
    tables: Tables, view: Visibility, period: Period, limit: int
) -> list[Candidate]:
    """List a date range's records: memories and passages, the person's messages, then replies."""
    records = [
        record
        for corpus in _CORPORA
        for record in tables.corpus(corpus)
        .by_docs(sorted(_eligible_sizes(tables, view, corpus, period))[-limit:])
        .values()
        if not is_double(tables, view, record)
    ]
    docs = tables.messages.said_between(view, period.start, period.end, limit, users_first=True)
    records += tables.messages.searchable(view, docs).values()
    records.sort(key=moment_of, reverse=True)

    def score(record: object) -> float:
        if not isinstance(record, Message):
            return PERIOD_SCORE
        return PERIOD_SCORE / (2 if record.role == "user" else 4)

    return best_first(Candidate(record, {"time": score(record)}) for record in records)[:limit]
