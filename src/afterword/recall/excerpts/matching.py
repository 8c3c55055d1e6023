"""Retrieves a project's excerpts by their terms and their vectors."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from afterword.recall import scoring
from afterword.recall.semantic import Embedder
from afterword.store.history.excerpts import term_prefix
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

NEIGHBOURS = 24
USUAL_COSINE = 0.8
"""Taken off each cosine, so that the fitted weights of two sizes interpolate well."""

_UNRELATED_COSINE = 0.76
_MOST_TERMS = 32
_MOST_POSTINGS = 4000
_RESCORED = 200


@dataclass(frozen=True)
class TermMatches:
    weights: dict[str, float]
    """The evidence in each of the terms that were asked for."""
    postings: dict[str, set[int]]
    scores: dict[int, float]

    def terms_in(self, doc: int) -> list[str]:
        return [term for term, docs in self.postings.items() if doc in docs]

    def best(self, most: int, without: Collection[int] = ()) -> list[int]:
        ranked = scoring.top(self.scores, most + len(without))
        return [doc for doc in ranked if doc not in without][:most]


class ExcerptIndex:
    def __init__(self, tables: Tables, view: Visibility, meaning: Embedder | None) -> None:
        self._tables = tables
        self._meaning = meaning
        self._groups = tables.excerpts.groups(view)
        self.size = sum(self._groups.values())

    def match(self, terms: Iterable[str]) -> TermMatches:
        index = self._tables.excerpts.index
        prefixes = [term_prefix(tag) for tag in self._groups]
        terms = list(terms)
        counts = index.frequencies(prefix + term for prefix in prefixes for term in terms)
        frequencies = {x: sum(counts.get(prefix + x, 0) for prefix in prefixes) for x in terms}
        weights = {x: scoring.evidence_weight(x, n, self.size) for x, n in frequencies.items()}
        postings: dict[str, set[int]] = {}
        scores: dict[int, float] = defaultdict(float)
        left = _MOST_POSTINGS
        # The commonest terms cost the most and say the least, so they are the ones left out.
        present = sorted(filter(frequencies.get, terms), key=weights.__getitem__, reverse=True)
        for term in present[:_MOST_TERMS]:
            if frequencies[term] <= left or not postings:
                keys = (prefix + term for prefix in prefixes if prefix + term in counts)
                postings[term] = {doc for key in keys for doc in index.holders(key, left)}
                left -= len(postings[term])
                for doc in postings[term]:
                    scores[doc] += weights[term]
        return TermMatches(weights, postings, scores)

    def nearest(
        self,
        vector: Callable[[], bytes | None],
        most: int,
        matches: TermMatches,
        without: Collection[int] = (),
        among: Collection[int] | None = None,
    ) -> dict[int, float]:
        """The best cosines. `vector` is asked for last, since the model may be at work on it."""
        if self._meaning is None:
            return {}
        likely = partial(matches.best, _RESCORED)
        with self._meaning.vectors(self._tables, "excerpt", likely) as vectors:
            if vectors is None:
                return {}
            if among is None:
                rows = vectors.rows_of_groups(self._groups, without=without)
            else:
                rows = vectors.rows_of(among)
            return vectors.nearest(wanted, rows, most) if (wanted := vector()) else {}

    def cosines(self, vector: bytes | None, docs: Collection[int]) -> dict[int, float]:
        if self._meaning is None or vector is None:
            return {}
        with self._meaning.vectors(self._tables, "excerpt") as vectors:
            return vectors.cosines(vector, vectors.rows_of(docs)) if vectors else {}

    def vector_of(self, doc: int) -> bytes | None:
        if self._meaning is None:
            return None
        with self._meaning.vectors(self._tables, "excerpt", lambda: [doc]) as vectors:
            return vectors.vector_of(doc) if vectors else None


def background(nearest: Mapping[int, float]) -> float:
    """The neighbours' mean cosine. Where there are too few, the rest count as unrelated."""
    missing = NEIGHBOURS - len(nearest)
    return (sum(nearest.values()) + missing * _UNRELATED_COSINE) / NEIGHBOURS
