"""Keyword and vector retrieval over a project's excerpts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from afterword.recall import scoring
from afterword.recall.excerpts import weights as models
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
        ranked = scoring.top_k(self.scores, limit + len(without))
        return [doc for doc in ranked if doc not in without][:limit]


class ExcerptIndex:
    """The term index and vectors of the excerpts that are visible in `view`."""

    def __init__(self, tables: Tables, view: Visibility, embedder: Embedder | None) -> None:
        self._tables = tables
        self._embedder = embedder
        self._groups = tables.excerpts.groups(view)
        self._project = view.project
        self.size = sum(self._groups.values())
        self.model = embedder.model.id if embedder else "words"
        self.has_missed_vectors = False
        """Whether a search went without the vectors, because they were still loading."""

    @cached_property
    def stored_reversals(self) -> Links | None:
        """The reversals that were detected in advance. None if they are out of date."""
        return self._tables.reversal_links.get(self._project, self.model, models.reversal_rules())

    def match(self, terms: Iterable[str]) -> TermMatches:
        index = self._tables.excerpts.index
        prefixes = [term_prefix(tag) for tag in self._groups]
        terms = list(terms)
        counts = index.document_frequencies(prefix + term for prefix in prefixes for term in terms)
        frequencies = {x: sum(counts.get(prefix + x, 0) for prefix in prefixes) for x in terms}
        weights = {x: scoring.normalized_idf(x, n, self.size) for x, n in frequencies.items()}

        def read(term: str, budget: int) -> set[int]:
            keys = (prefix + term for prefix in prefixes if prefix + term in counts)
            return {doc for key in keys for doc in index.postings(key, budget)}

        present = filter(frequencies.get, terms)
        rarest_first = sorted(present, key=weights.__getitem__, reverse=True)[:_MAX_TERMS]
        postings: dict[str, set[int]] = {}
        scores: dict[int, float] = defaultdict(float)
        for term, docs in read_within_budget(rarest_first, read, _MAX_POSTINGS, frequencies):
            postings[term] = docs
            for doc in docs:
                scores[doc] += weights[term]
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
