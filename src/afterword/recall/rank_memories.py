"""Ranks the records that stand by themselves: memories, and wiki passages."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal

from afterword.recall import scoring
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate
from afterword.records import Record
from afterword.store.tables import Tables

# How many documents each lane hands on.
MIN_POOL = 30
POOL_PER_HIT = 5

TRIGGER_WEIGHT = 0.8
PERIOD_SCORE = 0.5


class NoteSearch:
    """Making one runs the keyword lanes. `ranked` adds meaning, which takes longer to arrive."""

    def __init__(
        self,
        tables: Tables,
        corpus: Literal["memory", "passage"],
        sizes: Mapping[int, int],
        query: Query,
        postings: int = 6000,
    ) -> None:
        """`sizes` has the documents that may be returned. About `postings` matches are read."""
        self._tables = tables
        self._corpus = corpus
        self._sizes = sizes
        self._query = query
        self._words: dict[int, float] = defaultdict(float)
        self._triggers: dict[int, float] = defaultdict(float)
        self._evidence: list[tuple[float, Collection[int]]] = []
        self._most_evidence = 0.0
        self._norm = 1.0
        if sizes:
            self._match(postings)

    def ranked(
        self,
        most: int,
        boosts: Mapping[str, Mapping[int, float]] = {},
        records: Mapping[int, Record] = {},
    ) -> list[Candidate]:
        """The best candidates, best first. `boosts` has further lanes' scores by document.

        `records` is for documents that are earlier revisions.
        """
        if not self._sizes:
            return []
        sizes, words, triggers = self._sizes, self._words, self._triggers
        pool = max(MIN_POOL, most * POOL_PER_HIT)
        docs = {
            *scoring.top(words, pool * 2),
            *scoring.top(triggers, pool // 2),
            *(doc for lane in boosts.values() for doc in lane if doc in sizes),
        }
        usual = sum(sizes.values()) / len(sizes) or 1.0
        cosines = self._cosines(docs, pool)
        docs.update(doc for doc, cosine in cosines.items() if cosine >= scoring.FOUND_COSINE)
        # A record that awaits its vector is taken to be as near as the other candidates are.
        known = [cosines[doc] for doc in docs if doc in cosines]
        typical = sum(known) / len(known) if known else scoring.UNRELATED_COSINE

        def why(doc: int) -> dict[str, float]:
            scale = scoring.length_factor(sizes[doc], usual) / self._norm
            parts = {
                "keyword": words.get(doc, 0.0) * scale,
                "trigger": triggers.get(doc, 0.0) * scale,
                "meaning": scoring.meaning_score(cosines.get(doc, typical)),
            }
            for name, lane in boosts.items():
                parts[name] = lane.get(doc, 0.0)
            return parts

        # Newest first, which is the order that equal scores keep.
        parts = {doc: why(doc) for doc in sorted(docs, reverse=True)}
        best = scoring.top({doc: sum(each.values()) for doc, each in parts.items()}, most)
        records = records or self._tables.corpus(self._corpus).by_docs(best)
        found = []
        for doc in best:
            shared = sum(weight for weight, holders in self._evidence if doc in holders)
            coverage = min(shared / (self._most_evidence or 1.0), 1.0)
            found.append(Candidate(records[doc], parts[doc], cosines.get(doc), shared, coverage))
        return found

    def _match(self, budget: int) -> None:
        index, query, size = self._tables.corpus(self._corpus).index, self._query, len(self._sizes)
        frequencies = index.frequencies([*query.terms, *query.triggers])
        holders: dict[str, set[int]] = {}
        # The commonest terms cost the most and say the least, so they are the ones left out.
        for term in sorted(frequencies, key=frequencies.__getitem__):
            if budget > 0:
                holders[term] = self._sizes.keys() & index.holders(term)
                frequencies[term] = len(holders[term])
                budget -= frequencies[term]
        weights = {x: scoring.rank_weight(x, frequencies.get(x, 0), size) for x in query.terms}
        self._norm = scoring.norm(weights.values())
        for term, weight in weights.items():
            evidence = scoring.evidence_weight(term, frequencies.get(term, 0), size)
            self._most_evidence += evidence
            self._add(self._words, holders.get(term, ()), weight, evidence)
        for trigger in query.triggers.keys() & holders.keys():
            # It stands in for the query's own word, so it counts only where that is absent.
            own = [holders.get(term, set()) for term in query.triggers[trigger]]
            docs = holders[trigger] - (set.intersection(*own) if own else set())
            weight = scoring.rank_weight(trigger, frequencies[trigger], size)
            evidence = scoring.evidence_weight(trigger, frequencies[trigger], size)
            self._add(self._triggers, docs, TRIGGER_WEIGHT * weight, TRIGGER_WEIGHT * evidence)

    def _add(
        self, scores: dict[int, float], docs: Collection[int], weight: float, evidence: float
    ) -> None:
        self._evidence.append((evidence, docs))
        for doc in docs:
            scores[doc] += weight

    def _cosines(self, docs: Collection[int], pool: int) -> dict[int, float]:
        meaning, vector = self._query.meaning, self._query.vector
        if meaning is None or vector is None:
            return {}
        with meaning.vectors(self._tables, self._corpus) as vectors:
            if vectors is None:
                return {}
            nearest = vectors.nearest(vector, vectors.rows_of(self._sizes), pool)
            return nearest | vectors.cosines(vector, vectors.rows_of(docs))
