"""Decides which memories and pages are worth injecting unasked. Usually none is."""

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

CONSIDERED = 6
"""The fewest candidates of each source that are judged."""
_MOST_LEGACY_MESSAGES = 2
_COMPARED_CHARACTERS = 4000


def worth_injecting(
    tables: Tables, view: Visibility, query: Query, limit: int, legacy: LegacyLane | None = None
) -> list[Candidate]:
    """The records that the prompt needs, best first. `limit` is how many can be injected."""
    most = max(CONSIDERED, limit + 1)
    sizes, page_sizes = tables.memories.sizes(view), tables.passages.sizes(view)
    memories = NoteSearch(tables, "memory", sizes, towards_memories(query))
    pages = NoteSearch(tables, "passage", page_sizes, query)

    needed = gate_model.likely(memories.ranked(most), query, len(sizes))
    needed = newest_version_first(needed, query.terms)
    found = gate_model.likely(pages.ranked(most), query, len(page_sizes), gate_model.PAGE_DOUBT)
    needed += discounted(without_doubles(tables, view, found), PASSAGE_DISCOUNT)
    if legacy:
        facts, said = legacy.ranked(tables, view, query, most, automatic=True)
        # A small library has a lower bar, but nobody chose these few rows to be remembered.
        size = max(legacy.size, gate_model.USUAL_SIZE)
        for fact in gate_model.likely(facts, query, size, gate_model.PAGE_DOUBT):
            # The file is never corrected, so the library has the last word.
            if _is_news(tables, view, fact, needed):
                needed += discounted([fact], PASSAGE_DISCOUNT)
        messages = _news(tables, view, _telling(said, query, size), needed)
        needed += discounted(messages, HISTORY_DISCOUNT)
    return best_first(needed)


def _telling(said: list[Candidate], query: Query, size: int) -> list[Candidate]:
    return gate_model.likely(
        said, query, size, gate_model.HISTORY_DOUBT, lambda x: _tells(x.record.text, query)
    )


def _tells(message: str, query: Query) -> bool:
    """Having asked something before, or the same as now, is nothing that the model can use."""
    is_one_question = message.endswith(("?", "？")) and not re.search(r"[.!;] |[\n。！；]", message)
    return not is_one_question and containment(_words(message), frozenset(query.terms)) < 0.9


def _news(
    tables: Tables, view: Visibility, messages: list[Candidate], notes: list[Candidate]
) -> list[Candidate]:
    chosen: list[Candidate] = []
    for message in messages:
        if _is_news(tables, view, message, [*notes, *chosen]):
            chosen.append(message)
        # Beside what someone chose to remember, one excerpt is enough.
        if len(chosen) == (1 if notes else _MOST_LEGACY_MESSAGES):
            break
    return chosen


def _is_news(tables: Tables, view: Visibility, found: Candidate, others: list[Candidate]) -> bool:
    """Whether it neither repeats another hit nor states a memory that was retired."""
    if tables.rejections.stated_in(found.record.text, view.project):
        return False
    words = _words(found.record.text)
    covered = [each.record.text for each in others]
    covered += tables.memories.former_texts(view, words)
    return not any(restates(found.record.text, text) for text in covered)


def _words(text: str) -> frozenset[str]:
    return term_set(text[:_COMPARED_CHARACTERS])
