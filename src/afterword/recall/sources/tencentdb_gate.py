"""The relevance gate's rules for rows of a TencentDB database, which nobody curates or corrects."""

import re

from afterword.recall import gate_model
from afterword.recall.query import Query
from afterword.recall.scoring import (
    HISTORY_DISCOUNT,
    PASSAGE_DISCOUNT,
    ScoredRecord,
    apply_discount,
)
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.similarity import containment, is_near_duplicate, term_set

_MAX_MESSAGES = 2
_COMPARED_CHARACTERS = 4000


def passing_rows(
    tables: Tables,
    view: Visibility,
    query: Query,
    facts: list[ScoredRecord],
    messages: list[ScoredRecord],
    corpus_size: int,
    others: list[ScoredRecord],
) -> list[ScoredRecord]:
    """Return the facts and messages that pass the gate and add something to `others`.

    `others` are the library's own records that passed, which take precedence.
    """
    # A small corpus lowers the threshold. These rows are uncurated, so they get no such bonus.
    size = max(corpus_size, gate_model.FITTED_CORPUS_SIZE)
    passed: list[ScoredRecord] = []
    for fact in gate_model.above_threshold(facts, query, size, gate_model.PAGE_PENALTY):
        if _is_novel(tables, view, fact, [*others, *passed]):
            passed += apply_discount([fact], PASSAGE_DISCOUNT)
    relevant = _relevant_messages(messages, query, size)
    novel = _novel_messages(tables, view, relevant, [*others, *passed])
    return passed + apply_discount(novel, HISTORY_DISCOUNT)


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
        if len(chosen) == (1 if others else _MAX_MESSAGES):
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
