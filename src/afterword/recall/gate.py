"""Decides what is worth injecting unasked. Most of the time that is nothing."""

import math

from afterword.recall.query import Query
from afterword.recall.search import Candidate, best_first, search_history, search_memories
from afterword.store.messages import IS_SEARCHABLE
from afterword.store.tables import Tables
from afterword.store.view import View
from afterword.text.likeness import canonical, containment, term_set
from afterword.text.terms import weight

MIN_QUERY_WEIGHT = 0.6
"""Less than this is chatter: "ok", "thanks, go on", "继续"."""

SURE_COSINE = 0.83
COSINE_PER_WORD = 0.016
WORD_EVIDENCE = 3.6
USUAL_SIZE = 60
MARGIN = 0.45
"""A hit this far behind the best one is noise beside it."""

MAX_HISTORY_HITS = 2
RESTATES = 0.6


def worth_injecting(tables: Tables, view: View, query: Query) -> list[Candidate]:
    """The records that the prompt needs, best first."""
    size = tables.memories.count_recallable(view)
    passed = [each for each in search_memories(tables, view, query) if _is_relevant(each, size)]
    if not view.strict:
        passed += _from_history(tables, view, query, passed)
    ranked = best_first(passed)
    return [each for each in ranked if each.score >= ranked[0].score - MARGIN]


def is_chatter(text: str) -> bool:
    words = term_set(text[:200])
    return len(text) < 200 and max((weight([word]) for word in words), default=0) < MIN_QUERY_WEIGHT


def _is_relevant(candidate: Candidate, size: int) -> bool:
    """`size` is the number of records, since fewer of them bring fewer chance matches."""
    by_words = 1.7 * candidate.shared + 4 * candidate.coverage
    by_words += 0.4 * math.log(USUAL_SIZE / min(max(size, 5), USUAL_SIZE))
    if candidate.cosine is None:
        return by_words >= WORD_EVIDENCE
    by_meaning = candidate.cosine + COSINE_PER_WORD * candidate.shared
    return by_meaning >= SURE_COSINE or (candidate.shared >= 0.55 and candidate.coverage >= 0.45)


def _from_history(
    tables: Tables, view: View, query: Query, memories: list[Candidate]
) -> list[Candidate]:
    """The person's own words, unless a memory has taken their place or been retired."""
    found = search_history(tables, view, query, among=f"{IS_SEARCHABLE} AND role = 'user'")
    chosen: list[Candidate] = []
    for message in (each for each in found if _is_relevant(each, USUAL_SIZE)):
        # The same prompt, typed before, says nothing new and would outrank what answers it.
        if canonical(message.record.text).casefold() == canonical(query.text).casefold():
            continue
        former = tables.memories.former_texts(view, Query.of(message.record.text, None).terms)
        covered = [*former, *(each.record.text for each in (*memories, *chosen))]
        if not any(_restates(message, text) for text in covered):
            chosen.append(message)
        if len(chosen) == MAX_HISTORY_HITS:
            break
    return chosen


def _restates(message: Candidate, text: str) -> bool:
    stated = term_set(text)
    return max(containment(stated, message.words), containment(message.words, stated)) >= RESTATES
