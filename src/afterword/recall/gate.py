"""The relevance gate: selects the memories and passages that automatic recall injects.

For most prompts it selects none.
"""

from collections.abc import Iterable, Mapping

from afterword.recall import gate_model
from afterword.recall.near_duplicates import rerank_near_duplicates
from afterword.recall.query import Query
from afterword.recall.query_adapter import adapt_query
from afterword.recall.rank_memories import CorpusSearch
from afterword.recall.scoring import PASSAGE_DISCOUNT, ScoredRecord, apply_discount, best_first
from afterword.recall.sources.portable_selection import drop_published_duplicates
from afterword.recall.sources.tencentdb import TencentDBRetriever
from afterword.records import Memory, Record
from afterword.store.search_index import SearchIndex
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

MIN_CANDIDATES = 6
"""The minimum number of candidates of each source that the gate scores."""
MIN_MEMORY_CANDIDATES = 16
"""More, since the ranking weighs a memory's triggers less than the gate does."""


def passing_gate(
    tables: Tables,
    view: Visibility,
    query: Query,
    limit: int,
    tencentdb: TencentDBRetriever | None = None,
    threshold: float = 0.0,
) -> list[ScoredRecord]:
    """Return the candidates that pass the gate, best first.

    `limit` is how many can be injected. It sizes the candidate pool and does not cut the result.
    `threshold` is a logit.
    """
    top_k = max(MIN_CANDIDATES, limit + 1)
    page_sizes = tables.passages.sizes(view, published=False)
    # Before the memories are ranked, which waits for the query's vector.
    pages = CorpusSearch(tables, "passage", page_sizes, query)
    candidates, size, triggered = _memory_candidates(tables, view, query, limit)
    passed = gate_model.above_threshold(candidates, query, size, threshold, triggered=triggered)
    passed = rerank_near_duplicates(passed, query.terms)
    passages = gate_model.above_threshold(
        pages.ranked(top_k), query, len(page_sizes), gate_model.PAGE_PENALTY + threshold
    )
    passed += apply_discount(passages, PASSAGE_DISCOUNT)
    if tencentdb:
        facts, messages = tencentdb.ranked(tables, view, query, top_k, automatic=True)
        if facts or messages:
            from afterword.recall.sources import tencentdb_gate  # Few projects have such a source.

            passed += tencentdb_gate.passing_rows(
                tables, view, query, facts, messages, tencentdb.size, passed
            )
    return best_first(passed)


def memory_logits(
    tables: Tables, view: Visibility, query: Query, limit: int, also: Iterable[int] = ()
) -> list[tuple[float, ScoredRecord]]:
    """Return the memories that `passing_gate` scores, and the documents `also`, with logits."""
    candidates, size, triggered = _memory_candidates(tables, view, query, limit, also)
    logits = gate_model.logits(candidates, query, size, triggered=triggered)
    return list(zip(logits, candidates, strict=True))


def _memory_candidates(
    tables: Tables, view: Visibility, query: Query, limit: int, also: Iterable[int] = ()
) -> tuple[list[ScoredRecord], int, int]:
    """Return the candidates, how many memories they came from, and how many have triggers."""
    sizes, published_sizes = tables.memories.sizes(view), tables.published.sizes(view)
    adapted = adapt_query(query)
    memories = CorpusSearch(tables, "memory", sizes, adapted)
    published = CorpusSearch(tables, "passage", published_sizes, adapted)

    # A hand-off comes at a session's start, and is out of date for any other purpose.
    pool = max(limit + 1, MIN_MEMORY_CANDIDATES)
    boosts = {"nearest": dict.fromkeys(also, 0.0)} if also else {}
    candidates = [x for x in memories.ranked(pool, boosts) if not _is_hand_off(x.record)]
    # A teammate's memory is scored as one's own, so that both of them find it by the same prompts.
    if theirs := drop_published_duplicates(tables, view, published.ranked(pool)):
        candidates = best_first([*candidates, *theirs])
    triggered = 0
    if any(x.part_cosine is not None for x in candidates):
        triggered = _count_triggered(tables, tables.memories.index, sizes)
        triggered += _count_triggered(tables, tables.passages.index, published_sizes)
    return candidates, len(sizes) + len(published_sizes), triggered


def _count_triggered(tables: Tables, index: SearchIndex, sizes: Mapping[int, int]) -> int:
    """Count the documents of `sizes` whose triggers are embedded."""
    if not sizes:
        return 0
    key = "docs with parts", index.corpus
    return len(sizes.keys() & tables.cache.get(key, index.last_vector_row(), index.docs_with_parts))


def _is_hand_off(record: Record) -> bool:
    return isinstance(record, Memory) and record.is_hand_off
