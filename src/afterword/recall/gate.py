"""The relevance gate: selects the memories and passages that automatic recall injects.

For most prompts it selects none.
"""

import re

from afterword.recall import gate_model
from afterword.recall.near_duplicates import rerank_near_duplicates
from afterword.recall.query import Query
from afterword.recall.query_adapter import adapt_query
from afterword.recall.rank_memories import CorpusSearch
from afterword.recall.scoring import ScoredRecord, best_first
from afterword.recall.search import HISTORY_DISCOUNT, PASSAGE_DISCOUNT, apply_discount
from afterword.recall.sources.portable_dedupe import drop_published_duplicates
from afterword.recall.sources.tencentdb import TencentDBRetriever
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.similarity import containment, is_near_duplicate, term_set

MIN_CANDIDATES = 6
"""The minimum number of candidates of each source that the gate scores."""
_MAX_TENCENTDB_MESSAGES = 2
_COMPARED_CHARACTERS = 4000


def passing_gate(
    tables: Tables,
    view: Visibility,
    query: Query,
    limit: int,
    tencentdb: TencentDBRetriever | None = None,
) -> list[ScoredRecord]:
    """Return the candidates that pass the gate, best first.

    `limit` is how many can be injected. It sizes the candidate pool and does not cut the result.
    """
    top_k = max(MIN_CANDIDATES, limit + 1)
    sizes, page_sizes = tables.memories.sizes(view), tables.passages.sizes(view)
    memories = CorpusSearch(tables, "memory", sizes, adapt_query(query))
    pages = CorpusSearch(tables, "passage", page_sizes, query)

    passed = gate_model.above_threshold(memories.ranked(top_k), query, len(sizes))
    passed = rerank_near_duplicates(passed, query.terms)
    passages = gate_model.above_threshold(
        pages.ranked(top_k), query, len(page_sizes), gate_model.PAGE_PENALTY
    )
    passed += apply_discount(drop_published_duplicates(tables, view, passages), PASSAGE_DISCOUNT)
    if tencentdb:
        facts, messages = tencentdb.ranked(tables, view, query, top_k, automatic=True)
        # A small corpus lowers the threshold. These rows are uncurated, so they get no such bonus.
        size = max(tencentdb.size, gate_model.FITTED_CORPUS_SIZE)
        for fact in gate_model.above_threshold(facts, query, size, gate_model.PAGE_PENALTY):
            # The TencentDB database is never corrected, so the library takes precedence.
            if _is_novel(tables, view, fact, passed):
                passed += apply_discount([fact], PASSAGE_DISCOUNT)
        novel = _novel_messages(tables, view, _relevant_messages(messages, query, size), passed)
        passed += apply_discount(novel, HISTORY_DISCOUNT)
    return best_first(passed)


def _relevant_messages(messages: list[ScoredRecord], query: Query, size: int) -> list[ScoredRecord]:
    return gate_model.above_threshold(
        messages,
        query,
        size,
        gate_model.HISTORY_PENALTY,
        lambda x: _is_informative(x.record.text, query),
    )


def _is_informative(message: str, query: Query) -> bool:
    """Whether the message is neither a lone question nor a repeat of the query."""
    is_one_question = message.endswith(("?", "？")) and not re.search(r"[.!;] |[\n。！；]", message)
    return (
        not is_one_question and containment(_leading_terms(message), frozenset(query.terms)) < 0.9
    )


def _novel_messages(
    tables: Tables, view: Visibility, messages: list[ScoredRecord], others: list[ScoredRecord]
) -> list[ScoredRecord]:
    chosen: list[ScoredRecord] = []
    for message in messages:
        if _is_novel(tables, view, message, [*others, *chosen]):
            chosen.append(message)
        # When a memory, passage or fact is injected too, one message is enough.
        if len(chosen) == (1 if others else _MAX_TENCENTDB_MESSAGES):
            break
    return chosen


def _is_novel(
    tables: Tables, view: Visibility, candidate: ScoredRecord, others: list[ScoredRecord]
) -> bool:
    """Whether the candidate repeats none of `others` and no rejected or retired memory."""
    if tables.rejections.occurs_in(candidate.record.text, view.project):
        return False
    terms = _leading_terms(candidate.record.text)
    covered = [each.record.text for each in others]
    covered += tables.memories.former_texts(view, terms)
    return not any(is_near_duplicate(candidate.record.text, text) for text in covered)


def _leading_terms(text: str) -> frozenset[str]:
    return term_set(text[:_COMPARED_CHARACTERS])
