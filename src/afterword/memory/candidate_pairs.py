"""Blocking: picks the pairs of memories worth comparing, without an all-pairs scan."""

from collections import Counter
from collections.abc import Iterable, Set
from functools import cache
from itertools import chain, islice

from afterword.store.tables import Tables
from afterword.text.tokenize import salience

_RAREST_TERMS = 6
_MAX_POSTINGS = 150
_TOP_K = 3
_MIN_OVERLAP = 0.3


def candidate_pairs(tables: Tables, new: Set[int], among: Set[int]) -> set[tuple[int, int]]:
    """Pair each `new` document with the few `among` these that share most of its rare terms."""
    index, salient = tables.memories.index, _salient_terms(tables, new)
    frequencies = index.document_frequencies(set(chain.from_iterable(salient.values())))
    # Terms are ranked by rarity once, so that each document sorts only integers.
    by_rarity = [x for _, x in sorted((n, term) for term, n in frequencies.items() if n > 1)]
    ranks = {term: rank for rank, term in enumerate(by_rarity)}

    @cache
    def newest_postings(rank: int) -> list[int]:
        docs = (x for x in reversed(index.postings(by_rarity[rank])) if x in among)
        return [*islice(docs, _MAX_POSTINGS)]

    def nearest(doc: int) -> list[int]:
        lists = map(newest_postings, sorted(ranks[x] for x in salient[doc] if x in ranks))
        rarest = islice((docs for docs in lists if len(docs) > 1), _RAREST_TERMS)
        shared = Counter(islice(chain.from_iterable(rarest), _MAX_POSTINGS))
        del shared[doc]
        return sorted(shared, key=shared.__getitem__, reverse=True)[:_TOP_K]

    pairs = {(min(doc, other), max(doc, other)) for doc in salient for other in nearest(doc)}
    salient |= _salient_terms(tables, set(chain.from_iterable(pairs)) - salient.keys())
    return {pair for pair in pairs if _overlap_enough(salient[pair[0]], salient[pair[1]])}


def _salient_terms(tables: Tables, docs: Iterable[int]) -> dict[int, set[str]]:
    terms_by_doc = tables.comparisons.terms(docs)
    vocabulary = set(chain.from_iterable(terms_by_doc.values()))
    salient = {term for term in vocabulary if salience(term) > 0.5 and not term[0].isdigit()}
    return {doc: salient.intersection(terms) for doc, terms in terms_by_doc.items()}


def _overlap_enough(ours: set[str], theirs: set[str]) -> bool:
    return len(ours & theirs) >= _MIN_OVERLAP * min(len(ours), len(theirs))
