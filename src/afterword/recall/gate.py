"""The relevance gate: selects the memories and passages that automatic recall injects.

For most prompts it selects none.
"""

import re

from afterword.recall import gate_model
from afterword.recall.near_duplicates import newest_version_first
from afterword.recall.query import Query
from afterword.recall.query_adapter import towards_memories
from afterword.recall.rank_memories import NoteSearch
from afterword.recall.scoring import Candidate, best_first
from afterword.recall.search import HISTORY_DISCOUNT, PASSAGE_DISCOUNT, discounted
from afterword.recall.sources.portable_dedupe import without_doubles
from afterword.recall.sources.tencentdb import LegacyLane
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.similarity import containment, restates, term_set

MIN_CANDIDATES = 6
"""The minimum number of candidates of each source that the gate scores."""
_MAX_TENCENTDB_MESSAGES = 2
_COMPARED_CHARACTERS = 4000


def worth_injecting(
    tables: Tables, view: Visibility, query: Query, limit: int, tencentdb: LegacyLane | None = None
) -> list[Candidate]:
    """Return the candidates that pass the gate, best first.

    `limit` is how many can be injected. It sizes the candidate pool and does not cut the result.
    """
    top_k = max(MIN_CANDIDATES, limit + 1)
    sizes, page_sizes = tables.memories.sizes(view), tables.passages.sizes(view)
    memories = NoteSearch(tables, "memory", sizes, towards_memories(query))
    pages = NoteSearch(tables, "passage", page_sizes, query)

    passed = gate_model.likely(memories.ranked(top_k), query, len(sizes))
    passed = newest_version_first(passed, query.terms)
    passages = gate_model.likely(pages.ranked(top_k), query, len(page_sizes), gate_model.PAGE_DOUBT)
    passed += discounted(without_doubles(tables, view, passages), PASSAGE_DISCOUNT)
    if tencentdb:
        facts, messages = tencentdb.ranked(tables, view, query, top_k, automatic=True)
        # A small corpus lowers the threshold. These rows are uncurated, so they get no such bonus.
        size = max(tencentdb.size, gate_model.USUAL_SIZE)
        for fact in gate_model.likely(facts, query, size, gate_model.PAGE_DOUBT):
            # The TencentDB database is never corrected, so the library takes precedence.
            if _is_novel(tables, view, fact, passed):
                passed += discounted([fact], PASSAGE_DISCOUNT)
        novel = _novel_messages(tables, view, _relevant_messages(messages, query, size), passed)
        passed += discounted(novel, HISTORY_DISCOUNT)
    return best_first(passed)


def _relevant_messages(messages: list[Candidate], query: Query, size: int) -> list[Candidate]:
    return gate_model.likely(
        messages,
        query,
        size,
        gate_model.HISTORY_DOUBT,
        lambda x: _is_informative(x.record.text, query),
    )


def _is_informative(message: str, query: Query) -> bool:
    """Whether the message is neither a lone question nor a repeat of the query."""
    is_one_question = message.endswith(("?", "？")) and not re.search(r"[.!;] |[\n。！；]", message)
    return (
        not is_one_question and containment(_leading_terms(message), frozenset(query.terms)) < 0.9
    )


def _novel_messages(
    tables: Tables, view: Visibility, messages: list[Candidate], others: list[Candidate]
) -> list[Candidate]:
    chosen: list[Candidate] = []
    for message in messages:
        if _is_novel(tables, view, message, [*others, *chosen]):
            chosen.append(message)
        # When a memory, passage or fact is injected too, one message is enough.
        if len(chosen) == (1 if others else _MAX_TENCENTDB_MESSAGES):
            break
    return chosen


def _is_novel(
    tables: Tables, view: Visibility, candidate: Candidate, others: list[Candidate]
) -> bool:
    """Whether the candidate repeats none of `others` and no rejected or retired memory."""
    if tables.rejections.stated_in(candidate.record.text, view.project):
        return False
    terms = _leading_terms(candidate.record.text)
    covered = [each.record.text for each in others]
    covered += tables.memories.former_texts(view, terms)
    return not any(restates(candidate.record.text, text) for text in covered)


def _leading_terms(text: str) -> frozenset[str]:
    return term_set(text[:_COMPARED_CHARACTERS])
