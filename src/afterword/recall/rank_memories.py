"""Hybrid keyword and vector ranking of standalone records: memories and wiki passages."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Literal

from afterword.recall import scoring
from afterword.recall.postings import read_within_budget
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord
from afterword.records import Record
from afterword.store.search_index import CONCEPT_PREFIX
from afterword.store.tables import Tables
from afterword.text.spelling import corrections

# The size of the candidate pool that the retrievers fill.
MIN_POOL = 30
POOL_PER_HIT = 5
_RESCORED_EXTRA = 10
_MIN_SURE_TYPO_LETTERS = 9
_NEIGHBOURS = slice(2, 10)

SYNONYM_WEIGHT = 0.8
"""The weight of a synonym match, relative to a match of the query's own term."""
VARIANT_WEIGHT = 0.8
"""The same for another inflection of the term, or for what a misspelt one stands for."""
DATE_BOOST = 0.5
"""The boost for a record from a date range that the query mentions."""


class CorpusSearch:
    """A search of memories or of wiki passages.

    The constructor runs the keyword and synonym retrievers. `ranked` adds vector search, which has
    to wait for the query's embedding.
    """

    def __init__(
        self,
        tables: Tables,
        corpus: Literal["memory", "passage"],
        sizes: Mapping[int, int],
        query: Query,
        postings: int = 6000,
    ) -> None:
        """`sizes` maps the eligible documents to their lengths. `postings` is a soft read limit."""
        self._tables = tables
        self._corpus = corpus
        self._sizes = sizes
        self._query = query
        self._keyword_scores: dict[int, float] = defaultdict(float)
        self._synonym_scores: dict[int, float] = defaultdict(float)
        self._idf_postings: list[tuple[float, Collection[int]]] = []
        self._query_idf = 0.0
        self._query_norm = 1.0
        if sizes:
            self._match_keywords(postings)

    def ranked(
        self,
        limit: int,
        boosts: Mapping[str, Mapping[int, float]] = {},
        records: Mapping[int, Record] = {},
    ) -> list[ScoredRecord]:
        """Return the top `limit` candidates, best first.

        `boosts` has the scores of further retrievers, by name and document. `records` replaces the
        lookup of documents, for those that are earlier revisions.
        """
        if not self._sizes:
            return []
        sizes, keyword_scores, synonym_scores = (
            self._sizes,
            self._keyword_scores,
            self._synonym_scores,
        )
        pool = max(MIN_POOL, limit * POOL_PER_HIT)
        docs = {
            *scoring.top_k(keyword_scores, pool * 2),
            *scoring.top_k(synonym_scores, pool // 2),
            *(doc for boost in boosts.values() for doc in boost if doc in sizes),
        }
        average_length = sum(sizes.values()) / len(sizes) or 1.0
        cosines = self._cosines(docs, pool)
        docs.update(doc for doc, cosine in cosines.items() if cosine >= scoring.MIN_RESULT_COSINE)
        neighbours = sorted(cosines.values(), reverse=True)[_NEIGHBOURS]
        neighbour_cosine = sum(neighbours) / (len(neighbours) or 1)
        # A record that is not embedded yet is given the mean cosine of the other candidates.
        known = [cosines[doc] for doc in docs if doc in cosines]
        mean_cosine = sum(known) / len(known) if known else scoring.UNRELATED_COSINE

        def why(doc: int) -> dict[str, float]:
            scale = scoring.bm25_length_norm(sizes[doc], average_length) / self._query_norm
            parts = {
                "keyword": keyword_scores.get(doc, 0.0) * scale,
                "trigger": synonym_scores.get(doc, 0.0) * scale,
                "meaning": scoring.semantic_score(cosines.get(doc, mean_cosine)),
            }
            for name, boost in boosts.items():
                parts[name] = boost.get(doc, 0.0)
            return parts

        # Newest first, so that ties are broken by recency.
        parts = {doc: why(doc) for doc in sorted(docs, reverse=True)}

        def best_of(count: int) -> list[int]:
            return scoring.top_k({doc: sum(each.values()) for doc, each in parts.items()}, count)

        part_cosines = self._rescore(best_of(limit + _RESCORED_EXTRA), cosines)
        parts |= {doc: why(doc) for doc in part_cosines}
        best = best_of(limit)
        records = records or self._tables.corpus(self._corpus).by_docs(best)
        candidates = []
        for doc in best:
            matched_idf = sum(weight for weight, postings in self._idf_postings if doc in postings)
            coverage = min(matched_idf / (self._query_idf or 1.0), 1.0)
            features = cosines.get(doc), matched_idf, coverage, part_cosines.get(doc)
            candidates.append(ScoredRecord(records[doc], parts[doc], *features, neighbour_cosine))
        return candidates

    def _match_keywords(self, budget: int) -> None:
        index, query, size = self._tables.corpus(self._corpus).index, self._query, len(self._sizes)
        stems = {x: [CONCEPT_PREFIX + key for key in keys] for x, keys in query.stem_keys.items()}
        frequencies = index.document_frequencies(
            [*query.terms, *query.concept_terms, *chain.from_iterable(stems.values())]
        )
        corrected = corrections(
            [x for x in query.terms if x not in frequencies], index.terms_starting_with
        )
        if corrected:
            frequencies |= index.document_frequencies(chain.from_iterable(corrected.values()))
        rarest_first = sorted(frequencies, key=frequencies.__getitem__)
        # The index covers every project, so a list's length in this one is known only once read.
        postings = dict(
            read_within_budget(
                rarest_first, lambda term, _: self._sizes.keys() & index.postings(term), budget
            )
        )
        frequencies |= {term: len(docs) for term, docs in postings.items()}
        variant_docs = {}
        for term in query.terms:
            variants = (*stems.get(term, ()), *corrected.get(term, ()))
            if docs := {doc for each in variants for doc in postings.get(each, ())}:
                variant_docs[term] = docs - postings.get(term, set())
                frequencies[term] = frequencies.get(term, 0) + len(variant_docs[term])
        weights = {x: scoring.bm25_idf(x, frequencies.get(x, 0), size) for x in query.terms}
        self._query_norm = scoring.query_norm(weights.values())
        for term, weight in weights.items():
            idf = scoring.normalized_idf(term, frequencies.get(term, 0), size)
            self._query_idf += idf
            self._accumulate(self._keyword_scores, postings.get(term, ()), weight, idf)
            if docs := variant_docs.get(term, set()):
                # "contract" is one error from "contact", and no reason to inject it.
                is_doubtful = term in corrected and len(term) < _MIN_SURE_TYPO_LETTERS
                evidence = 0.0 if is_doubtful else VARIANT_WEIGHT * idf
                self._accumulate(self._keyword_scores, docs, VARIANT_WEIGHT * weight, evidence)
        for concept in query.concept_terms.keys() & postings.keys():
            # A synonym counts only in documents that lack the query's own terms.
            own = [postings.get(term, set()) for term in query.concept_terms[concept]]
            docs = postings[concept] - (set.intersection(*own) if own else set())
            weight = scoring.bm25_idf(concept, frequencies[concept], size)
            idf = scoring.normalized_idf(concept, frequencies[concept], size)
            self._accumulate(
                self._synonym_scores, docs, SYNONYM_WEIGHT * weight, SYNONYM_WEIGHT * idf
            )

    def _accumulate(
        self, scores: dict[int, float], docs: Collection[int], weight: float, idf: float
    ) -> None:
        self._idf_postings.append((idf, docs))
        for doc in docs:
            scores[doc] += weight

    def _rescore(self, docs: list[int], cosines: dict[int, float]) -> dict[int, float]:
        """Refine the `cosines` of the memories with triggers, and return their nearest parts'."""
        embedder, vector = self._query.embedder, self._query.vector
        if not (embedder and vector and cosines):
            return {}
        from afterword.recall import trigger_vectors  # Keyword search never loads numpy.

        index = self._tables.corpus(self._corpus).index
        stored = index.part_vectors(embedder.model.id, [x for x in docs if x in cosines])
        nearest = {doc: trigger_vectors.nearest_part_cosine(vector, x) for doc, x in stored.items()}
        cosines |= {x: trigger_vectors.blended_cosine(cosines[x], y) for x, y in nearest.items()}
        return nearest

    def _cosines(self, docs: Collection[int], pool: int) -> dict[int, float]:
        embedder, vector = self._query.embedder, self._query.vector
        if embedder is None or vector is None:
            return {}
        with embedder.vectors(self._tables, self._corpus) as vectors:
            if vectors is None:
                return {}
            nearest = vectors.nearest(vector, vectors.rows_of(self._sizes), pool)
            return nearest | vectors.cosines(vector, vectors.rows_of(docs))
