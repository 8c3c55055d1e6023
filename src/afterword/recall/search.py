"""Finds candidates by keyword and by meaning, and fuses the two on the record."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from afterword.recall.query import Query
from afterword.records import Memory, Record, Trust
from afterword.store.index import Bindings, Index
from afterword.store.memories import searchable_text
from afterword.store.messages import IS_SEARCHABLE
from afterword.store.tables import Tables
from afterword.store.view import IS_RECALLABLE, View
from afterword.text.likeness import overlap, term_set
from afterword.text.terms import salience

POOL = 30
"""How many candidates each lane hands on, at least."""

UNRELATED_COSINE = 0.75
COSINE_SPAN = 0.08
FOUND_COSINE = 0.78
"""Below this, a record that shares no word with the query is not a result."""

NEAR_OVERLAP = 0.6
NEAR_COSINE = 0.94

HISTORY_DISCOUNT = 0.15
_PRIOR_DOCUMENTS = 50


@dataclass(frozen=True)
class Candidate:
    record: Record
    words: frozenset[str]
    score: float
    cosine: float | None
    shared: float
    """The weight of the query's terms that the record holds. A rare word weighs about 1."""
    coverage: float
    """`shared` as a part of the whole query."""


def search_memories(
    tables: Tables, view: View, query: Query, limit: int = POOL, among: str = IS_RECALLABLE
) -> list[Candidate]:
    memories = tables.memories
    found = _search(memories.index, memories.by_docs, among, view.bindings, query, limit)
    return _newest_version_first(found)


def search_history(
    tables: Tables, view: View, query: Query, limit: int = POOL, among: str = IS_SEARCHABLE
) -> list[Candidate]:
    messages = tables.messages
    found = _search(messages.index, messages.by_docs, among, view.bindings, query, limit)
    return [replace(each, score=each.score - HISTORY_DISCOUNT) for each in found]


def search(tables: Tables, view: View, query: Query, limit: int) -> list[Candidate]:
    """The best records of all sources, best first."""
    found = search_memories(tables, view, query, limit) + search_history(tables, view, query, limit)
    return best_first(found)[:limit]


def similar_memories(tables: Tables, view: View, query: Query) -> list[Candidate]:
    """The live memories that say nearly what the query says, or its opposite."""
    words = term_set(query.text)
    return [
        each
        for each in search_memories(tables, view, query)
        if (each.cosine or 0) >= NEAR_COSINE or _likeness(words, each) >= NEAR_OVERLAP
    ]


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: each.score, reverse=True)


def _search(
    index: Index,
    load: Callable[[Iterable[int]], Mapping[int, Record]],
    among: str,
    bindings: Bindings,
    query: Query,
    limit: int,
) -> list[Candidate]:
    pool = max(POOL, limit)
    by_keyword = index.match(query.terms, among, bindings, pool * 10)
    cosines: dict[int, float] = {}
    if query.meaning and query.vector:
        cosines = query.meaning.cosines(index, query.vector, index.docs(among, bindings))
    near = [
        doc
        for doc in heapq.nlargest(pool, cosines, cosines.__getitem__)
        if cosines[doc] >= FOUND_COSINE
    ]
    records = load({*list(by_keyword)[:pool], *near})
    if not records:
        return []

    weights = _term_weights(index, query)
    words = {doc: _words_of(record) for doc, record in records.items()}
    shared = {doc: sum(weights.get(term, 0) for term in words[doc]) for doc in records}
    total = sum(weights.values()) or 1.0
    # BM25 has no scale of its own, so its best match counts for as much of the query as it covers.
    keyword_scale = math.sqrt(max(shared.values()) / total) / max(by_keyword.values(), default=1.0)
    # A record that awaits its vector is taken to be as near as the other candidates are.
    known = [cosines[doc] for doc in records if doc in cosines]
    typical = sum(known) / len(known) if known else UNRELATED_COSINE
    return best_first(
        Candidate(
            record,
            words[doc],
            by_keyword.get(doc, 0.0) * keyword_scale
            + (cosines.get(doc, typical) - UNRELATED_COSINE) / COSINE_SPAN,
            cosines.get(doc),
            shared[doc],
            shared[doc] / total,
        )
        for doc, record in records.items()
    )


def _term_weights(index: Index, query: Query) -> dict[str, float]:
    """Salience times rarity. The prior keeps a word rare in a library of three records."""
    size = index.size() + _PRIOR_DOCUMENTS
    return {
        term: salience(term) * math.log(size / max(frequency, 1)) / math.log(size)
        for term, frequency in index.frequencies(query.terms).items()
    }


def _words_of(record: Record) -> frozenset[str]:
    return term_set(searchable_text(record) if isinstance(record, Memory) else record.text)


def _likeness(words: frozenset[str], candidate: Candidate) -> float:
    return overlap(words, term_set(candidate.record.text))


def _newest_version_first(ranked: list[Candidate]) -> list[Candidate]:
    """Among memories of nearly the same text, higher trust gets the best score, then the newer."""
    result: list[Candidate] = []
    head, tail = ranked[:POOL], ranked[POOL:]
    while head:
        versions = [each for each in head if each is head[0] or _is_version(head[0], each)]
        head = [each for each in head if each not in versions]
        scores = [each.score for each in versions]
        versions.sort(key=_precedence)
        result += (replace(each, score=score) for each, score in zip(versions, scores, strict=True))
    return best_first(result) + tail


def _is_version(first: Candidate, second: Candidate) -> bool:
    # One that matches more of the query is the better answer, not another version of it.
    return math.isclose(first.shared, second.shared, abs_tol=0.25) and (
        overlap(first.words, second.words) >= NEAR_OVERLAP
    )


def _precedence(candidate: Candidate) -> tuple[int, float]:
    memory = candidate.record
    assert isinstance(memory, Memory)
    return list(Trust).index(memory.trust), -memory.updated.timestamp()
