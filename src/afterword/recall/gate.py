"""Decides what is worth injecting unasked. Most of the time that is nothing."""

from afterword.recall.query import Query
from afterword.recall.search import Candidate, best_first, search_history, search_memories
from afterword.store.memories import IS_RETIRED
from afterword.store.messages import IS_SEARCHABLE
from afterword.store.tables import Tables
from afterword.store.view import View
from afterword.text.likeness import containment, term_set
from afterword.text.terms import weight

MIN_QUERY_WEIGHT = 0.6
"""Less than this is chatter: "ok", "thanks, go on", "继续"."""

SURE_COSINE = 0.83
LIKELY_COSINE = 0.795
MARGIN = 0.45
"""A hit this far behind the best one is noise beside it."""

MAX_HISTORY_HITS = 2
RESTATES = 0.6


def worth_injecting(tables: Tables, view: View, query: Query) -> list[Candidate]:
    """The records that the prompt needs, best first."""
    passed = [each for each in search_memories(tables, view, query) if _is_relevant(each)]
    if not view.strict:
        passed += _from_history(tables, view, query, passed)
    ranked = best_first(passed)
    return [each for each in ranked if each.score >= ranked[0].score - MARGIN]


def is_chatter(text: str) -> bool:
    words = term_set(text[:200])
    return len(text) < 200 and max((weight([word]) for word in words), default=0) < MIN_QUERY_WEIGHT


def _is_relevant(candidate: Candidate) -> bool:
    shared, coverage, cosine = candidate.shared, candidate.coverage, candidate.cosine
    if shared >= 0.55 and coverage >= 0.45:
        return True
    if cosine is None:
        return (
            (shared >= 0.55 and coverage >= 0.33)
            or (shared >= 1.5 and coverage >= 0.2)
            or shared >= 3
        )
    return cosine >= SURE_COSINE or (cosine >= LIKELY_COSINE and shared >= 0.8)


def _from_history(
    tables: Tables, view: View, query: Query, memories: list[Candidate]
) -> list[Candidate]:
    """The person's own words, unless a memory has taken their place or been retired."""
    found = search_history(tables, view, query, among=f"{IS_SEARCHABLE} AND role = 'user'")
    chosen: list[Candidate] = []
    for message in filter(_is_relevant, found):
        retired = search_memories(
            tables, view, Query.of(message.record.text, None), among=IS_RETIRED
        )
        if not any(_restates(message, other) for other in (*memories, *chosen, *retired)):
            chosen.append(message)
        if len(chosen) == MAX_HISTORY_HITS:
            break
    return chosen


def _restates(message: Candidate, other: Candidate) -> bool:
    stated = term_set(other.record.text)
    return max(containment(stated, message.words), containment(message.words, stated)) >= RESTATES
