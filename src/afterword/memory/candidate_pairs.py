"""Blocking: picks the pairs of memories worth comparing, without an all-pairs scan."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from afterword.text.tokenize import salience

_RAREST_TERMS = 6
_MAX_POSTINGS = 150
_TOP_K = 3
_MIN_OVERLAP = 0.3


def candidate_pairs(terms_by_doc: Mapping[int, list[str]]) -> Iterator[tuple[int, int]]:
    """Pair each document with the few that share most of its rare terms, in linear time."""
    vocabulary = set(chain.from_iterable(terms_by_doc.values()))
    salient = {term for term in vocabulary if salience(term) > 0.5 and not term[0].isdigit()}
    salient_by_doc = {doc: salient.intersection(terms) for doc, terms in terms_by_doc.items()}
    docs_by_term: dict[str, list[int]] = defaultdict(list)
    for doc in sorted(salient_by_doc, reverse=True):
        for term in salient_by_doc[doc]:
            docs_by_term[term].append(doc)
    # Terms are ranked by rarity once, so that each document sorts only integers.
    by_rarity = sorted((len(docs), term) for term, docs in docs_by_term.items() if len(docs) > 1)
    ranks = {term: rank for rank, (_, term) in enumerate(by_rarity, 1)}
    postings = [[], *(docs_by_term[term] for _, term in by_rarity)]
    seen: set[tuple[int, int]] = set()
    for doc, ours in salient_by_doc.items():
        scanned: list[int] = []
        for rank in sorted(filter(None, map(ranks.get, ours)))[:_RAREST_TERMS]:
            scanned += postings[rank][: _MAX_POSTINGS - len(scanned)]
        shared = Counter(scanned)
        del shared[doc]
        for other in sorted(shared, key=shared.__getitem__, reverse=True)[:_TOP_K]:
            pair, theirs = (min(doc, other), max(doc, other)), salient_by_doc[other]
            min_shared = _MIN_OVERLAP * min(len(ours), len(theirs))
            if pair not in seen and len(ours & theirs) >= min_shared:
                seen.add(pair)
                yield pair
