"""Picks the pairs of memories that are worth comparing, without looking at every pair."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from afterword.text.tokenize import salience

_RAREST_TERMS = 6
_MOST_POSTINGS = 150
_NEAREST = 3
_LEAST_SHARED = 0.3


def neighbours(terms_by_doc: Mapping[int, list[str]]) -> Iterator[tuple[int, int]]:
    """Each document with the few that share most of its rarer words. The work is linear."""
    vocabulary = set(chain.from_iterable(terms_by_doc.values()))
    telling = {term for term in vocabulary if salience(term) > 0.5 and not term[0].isdigit()}
    words = {doc: telling.intersection(terms) for doc, terms in terms_by_doc.items()}
    holders: dict[str, list[int]] = defaultdict(list)
    for doc in sorted(words, reverse=True):
        for term in words[doc]:
            holders[term].append(doc)
    # Terms are ranked once, so that each document has only numbers to sort.
    by_rarity = sorted((len(docs), term) for term, docs in holders.items() if len(docs) > 1)
    ranks = {term: rank for rank, (_, term) in enumerate(by_rarity, 1)}
    postings = [[], *(holders[term] for _, term in by_rarity)]
    seen: set[tuple[int, int]] = set()
    for doc, ours in words.items():
        read: list[int] = []
        for rank in sorted(filter(None, map(ranks.get, ours)))[:_RAREST_TERMS]:
            read += postings[rank][: _MOST_POSTINGS - len(read)]
        shared = Counter(read)
        del shared[doc]
        for other in sorted(shared, key=shared.__getitem__, reverse=True)[:_NEAREST]:
            pair, theirs = (min(doc, other), max(doc, other)), words[other]
            least = _LEAST_SHARED * min(len(ours), len(theirs))
            if pair not in seen and len(ours & theirs) >= least:
                seen.add(pair)
                yield pair
