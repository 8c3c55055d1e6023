"""Explicit search: runs the retrievers over all local sources and merges results by score."""

from collections.abc import Mapping
from typing import Literal

from afterword.recall.excerpts.answers import fixes_and_commits, with_answers
from afterword.recall.near_duplicates import NEAR_DUPLICATE_OVERLAP, rerank_near_duplicates
from afterword.recall.query import Query
from afterword.recall.rank_history import HistorySearch
from afterword.recall.rank_memories import DATE_BOOST, CorpusSearch
from afterword.recall.scoring import (
    HISTORY_DISCOUNT,
    PASSAGE_DISCOUNT,
    ScoredRecord,
    apply_discount,
    best_first,
)
from afterword.recall.sources.portable_selection import (
    drop_published_duplicates,
    is_published_duplicate,
)
from afterword.recall.sources.tencentdb import TencentDBRetriever
from afterword.records import Message, PublishedMemory, Record, record_time
from afterword.store.listings import LabelFilter
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.date_ranges import DateRange
from afterword.text.similarity import dice_similarity, term_set

NEAR_DUPLICATE_COSINE = 0.94
OVERFETCH = 5
"""How many extra candidates are ranked, so that a newer version can overtake an older one."""

_Corpus = Literal["memory", "passage"]
_Sizes = dict[_Corpus, Mapping[int, int]]
_CORPORA: tuple[_Corpus, ...] = ("memory", "passage")


def search(
    tables: Tables,
    view: Visibility,
    query: Query,
    limit: int,
    date_range: DateRange | None,
    deep: bool,
    tencentdb: TencentDBRetriever | None = None,
) -> list[ScoredRecord]:
    """Return the top records of all local sources, best first. `date_range` filters by date."""
    facts, external_messages = (
        tencentdb.ranked(tables, view, query, limit, date_range) if tencentdb else ([], [])
    )
    sizes = {corpus: _eligible_sizes(tables, view, corpus, date_range) for corpus in _CORPORA}
    if date_range and not query.text:
        listed = _list_date_range(tables, view, date_range, sizes, limit)
        return best_first([*listed, *facts, *external_messages])[:limit]
    searches = _start_searches(tables, query, sizes)
    within = (
        tables.messages.docs_between(view, date_range.start, date_range.end) if date_range else None
    )
    history = HistorySearch(tables, view, query, within=within)
    memories, pages = _rank_corpora(tables, view, query, limit, deep, searches)
    messages, excerpts = history.ranked(limit), []
    # A query with a date asks what was true then, so later statements are not added.
    if not (date_range or query.date_ranges):
        messages = with_answers(tables, view, query, messages)
        ids = {each.record.id for each in messages}
        excerpts = [
            x for x in fixes_and_commits(tables, view, query, limit) if x.record.id not in ids
        ]
    candidates = [
        *memories,
        *apply_discount([*pages, *facts], PASSAGE_DISCOUNT),
        *apply_discount([*messages, *excerpts, *external_messages], HISTORY_DISCOUNT),
    ]
    return best_first(candidates)[:limit]


def search_labelled(
    tables: Tables,
    view: Visibility,
    query: Query,
    limit: int,
    date_range: DateRange | None,
    deep: bool,
    labels: LabelFilter,
) -> list[ScoredRecord]:
    """Like `search`, among the memories with these labels, a team's too. Nothing else has any."""
    published = tables.passages.by_docs(tables.published.docs(view, kind=labels.kind))
    docs: dict[_Corpus, set[int]] = {
        "memory": tables.listings.labelled(labels, "doc"),
        "passage": {
            doc
            for doc, x in published.items()
            if isinstance(x, PublishedMemory) and labels.matches(x.kind, x.tags)
        },
    }
    sizes: _Sizes = {}
    for corpus, matching in docs.items():
        eligible = _eligible_sizes(tables, view, corpus, date_range) if matching else {}
        sizes[corpus] = {doc: eligible[doc] for doc in eligible.keys() & matching}
    if date_range and not query.text:
        return _by_date(_newest(tables, view, sizes, limit), limit)
    searches = _start_searches(tables, query, sizes)
    memories, pages = _rank_corpora(tables, view, query, limit, deep, searches)
    return best_first([*memories, *apply_discount(pages, PASSAGE_DISCOUNT)])[:limit]


def search_memories(
    tables: Tables, view: Visibility, query: Query, limit: int = 10
) -> list[ScoredRecord]:
    return CorpusSearch(tables, "memory", tables.memories.sizes(view), query).ranked(limit)


def similar_memories(tables: Tables, view: Visibility, query: Query) -> list[ScoredRecord]:
    """Return the live memories that nearly duplicate the query, or state its opposite."""
    terms = term_set(query.text)
    # A near-duplicate shares the rare terms too, and their posting lists are short.
    memories = CorpusSearch(tables, "memory", tables.memories.sizes(view), query, postings=600)
    return [
        each
        for each in memories.ranked(OVERFETCH)
        if (each.part_cosine or each.cosine or 0) >= NEAR_DUPLICATE_COSINE
        or (
            each.coverage > 0.1
            and dice_similarity(terms, term_set(each.record.text)) >= NEAR_DUPLICATE_OVERLAP
        )
    ]


def _start_searches(tables: Tables, query: Query, sizes: _Sizes) -> dict[_Corpus, CorpusSearch]:
    return {corpus: CorpusSearch(tables, corpus, sizes[corpus], query) for corpus in _CORPORA}


def _rank_corpora(
    tables: Tables,
    view: Visibility,
    query: Query,
    limit: int,
    deep: bool,
    searches: Mapping[_Corpus, CorpusSearch],
) -> tuple[list[ScoredRecord], list[ScoredRecord]]:
    """Return the best memories, and the best passages."""
    boosts: dict[_Corpus, dict[str, Mapping[int, float]]] = {
        corpus: {"time": _date_boosts(tables, corpus, query)} for corpus in _CORPORA
    }
    if deep:
        from afterword.recall.rank_graph import SEED_HITS, one_hop_scores  # Seldom asked for.

        best = [x.record for one in searches.values() for x in one.ranked(SEED_HITS)]
        for corpus, scores in one_hop_scores(tables, view, query, best).items():
            boosts[corpus]["graph"] = scores
    pages = drop_published_duplicates(
        tables, view, searches["passage"].ranked(limit + OVERFETCH, boosts["passage"])
    )
    memories = searches["memory"].ranked(limit + OVERFETCH, boosts["memory"])
    return rerank_near_duplicates(memories, query.terms), pages


def _eligible_sizes(
    tables: Tables, view: Visibility, corpus: _Corpus, date_range: DateRange | None
) -> Mapping[int, int]:
    table = tables.memories if corpus == "memory" else tables.passages
    sizes = table.sizes(view)
    if date_range is None:
        return sizes
    return {
        doc: sizes[doc]
        for doc in table.written_between(date_range.start, date_range.end)
        if doc in sizes
    }


def _date_boosts(tables: Tables, corpus: _Corpus, query: Query) -> dict[int, float]:
    table = tables.memories if corpus == "memory" else tables.passages
    ranges = (
        table.written_between(date_range.start, date_range.end) for date_range in query.date_ranges
    )
    return {doc: DATE_BOOST for docs in ranges for doc in docs}


def _list_date_range(
    tables: Tables, view: Visibility, date_range: DateRange, sizes: _Sizes, limit: int
) -> list[ScoredRecord]:
    """List a date range's records: memories and passages, the person's messages, then replies."""
    docs = tables.messages.docs_between(
        view, date_range.start, date_range.end, limit, users_first=True
    )
    messages = tables.messages.searchable(view, docs).values()
    return _by_date([*_newest(tables, view, sizes, limit), *messages], limit)


def _newest(tables: Tables, view: Visibility, sizes: _Sizes, limit: int) -> list[Record]:
    return [
        record
        for corpus in _CORPORA
        for record in tables.corpus(corpus).by_docs(sorted(sizes[corpus])[-limit:]).values()
        if not is_published_duplicate(tables, view, record)
    ]


def _by_date(records: list[Record], limit: int) -> list[ScoredRecord]:
    records = sorted(records, key=record_time, reverse=True)

    def score(record: object) -> float:
        if not isinstance(record, Message):
            return DATE_BOOST
        return DATE_BOOST / (2 if record.role == "user" else 4)

    return best_first(ScoredRecord(record, {"time": score(record)}) for record in records)[:limit]
