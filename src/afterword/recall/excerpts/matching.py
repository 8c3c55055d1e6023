"""Keyword and vector retrieval over a project's excerpts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from afterword.recall import scoring
from afterword.recall.excerpts import weights as models
from afterword.recall.excerpts.term_cache import TermCache
from afterword.recall.postings import read_within_budget
from afterword.recall.semantic import Embedder
from afterword.store.history.excerpts import term_prefix
from afterword.store.history.reversal_links import Links
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

if TYPE_CHECKING:
    from afterword.recall.vectors import VectorCache

NEIGHBOURS = 24
COSINE_CENTRE = 0.8
"""Subtracted to centre each cosine feature, so that the two weight sets interpolate well."""

_UNRELATED_COSINE = 0.76
_MAX_TERMS = 32
_MAX_POSTINGS = 4000
_VECTOR_SHORTLIST = 200


@dataclass(frozen=True)
class TermMatches:
    """The result of a keyword lookup: term weights, posting lists and document scores."""

    weights: dict[str, float]
    """The normalized IDF of each query term."""
    postings: dict[str, set[int]]
    scores: dict[int, float]

    def terms_in(self, doc: int) -> list[str]:
        return [term for term, docs in self.postings.items() if doc in docs]

    def best(self, limit: int, without: Collection[int] = ()) -> list[int]:
        return [*islice((doc for doc in self._ranked if doc not in without), limit)]

    @cached_property
    def _ranked(self) -> list[int]:
        return scoring.top_k(self.scores, len(self.scores))


class ExcerptIndex:
    """The term index and vectors of the excerpts that are visible in `view`."""

    def __init__(
        self, tables: Tables, view: Visibility, embedder: Callable[[], Embedder | None]
    ) -> None:
        """`embedder` is called only when vectors are needed, since finding the model is slow."""
        self._tables = tables
        self._find_embedder = embedder
        self._groups = tables.excerpts.groups(view)
        self._project = view.project
        self.version: Hashable = view.project, *self._groups.items()
        """Changes whenever a searchable excerpt is added or erased."""
        self.size = sum(each.size for each in self._groups.values())
        self.has_missed_vectors = False
        """Whether a search went without the vectors, because they were still loading."""

    @property
    def model(self) -> str:
        return self._embedder.model.id if self._embedder else "words"

    @cached_property
    def _embedder(self) -> Embedder | None:
        return self._find_embedder()

    @cached_property
    def stored_reversals(self) -> Links | None:
        """The reversals that were detected in advance. None if they are out of date."""
        return self._tables.reversal_links.get(self._project, self.model, models.reversal_rules())

    def match(self, terms: Iterable[str], among: set[int] | None = None) -> TermMatches:
        """Look up the terms. `among` restricts the documents, and does not change their scores."""
        excerpts, cache, terms = self._tables.excerpts, self._terms, list(terms)
        prefixes = [term_prefix(tag) for tag in self._groups]
        counts = cache.frequencies(excerpts, [prefix + x for prefix in prefixes for x in terms])
        frequencies = {x: sum(counts[prefix + x] for prefix in prefixes) for x in terms}
        weights = {x: scoring.normalized_idf(x, n, self.size) for x, n in frequencies.items()}

        def read(term: str, budget: int) -> Sequence[int]:
            lists = [cache.postings(excerpts, prefix + term, budget) for prefix in prefixes]
            return lists[0] if len(lists) == 1 else [*chain(*lists)]

        present = filter(frequencies.get, terms)
        rarest_first = sorted(present, key=weights.__getitem__, reverse=True)[:_MAX_TERMS]
        postings: dict[str, set[int]] = {}
        scores: dict[int, float] = defaultdict(float)
        for term, docs in read_within_budget(rarest_first, read, _MAX_POSTINGS, frequencies):
            postings[term] = set(docs) if among is None else among.intersection(docs)
            weight = weights[term]
            for doc in postings[term]:
                scores[doc] += weight
        return TermMatches(weights, postings, scores)

    def nearest(
        self,
        vector: Callable[[], bytes | None],
        limit: int,
        matches: TermMatches,
        without: Collection[int] = (),
        among: Collection[int] | None = None,
    ) -> dict[int, float]:
        """Return the top cosines by document. `vector` is called last, since it may block."""
        with self._vectors(partial(matches.best, _VECTOR_SHORTLIST)) as vectors:
            if vectors is None:
                return {}
            if among is None:
                rows = vectors.rows_of_groups(self._groups, without=without)
            else:
                rows = vectors.rows_of(among)
            return vectors.nearest(query_vector, rows, limit) if (query_vector := vector()) else {}

    def cosines(self, vector: bytes | None, docs: Collection[int]) -> dict[int, float]:
        if vector is None:
            return {}
        with self._vectors() as vectors:
            return vectors.cosines(vector, vectors.rows_of(docs)) if vectors else {}

    def vector_of(self, doc: int) -> bytes | None:
        with self._vectors(lambda: [doc]) as vectors:
            return vectors.vector_of(doc) if vectors else None

    @cached_property
    def _terms(self) -> TermCache:
        cache = self._tables.cache.get(("excerpt terms", self._project), None, TermCache)
        cache.update(self._tables.excerpts, self._groups)
        return cache

    @contextmanager
    def _vectors(
        self, shortlist: Callable[[], Sequence[int]] | None = None
    ) -> Iterator["VectorCache | None"]:
        if self._embedder is None:
            yield None
            return
        with self._embedder.vectors(self._tables, "excerpt", shortlist) as vectors:
            self.has_missed_vectors |= vectors is None
            yield vectors


def mean_neighbour_cosine(nearest: Mapping[int, float]) -> float:
    """The mean cosine of the nearest neighbours, padded with unrelated ones if too few."""
    missing = NEIGHBOURS - len(nearest)
    return (sum(nearest.values()) + missing * _UNRELATED_COSINE) / NEIGHBOURS
