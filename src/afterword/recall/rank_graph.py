"""The graph retriever of a deep search: scores the records that are one entity away."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from afterword.recall.graph import CO_OCCURS, MAX_ENTITIES, EntityGraph
from afterword.recall.query import Query
from afterword.records import Record
from afterword.store.graph import Mention
from afterword.store.memory_queries import searchable_text
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.entities import endpoint_keys, entities, entity_key
from afterword.text.similarity import term_set

SEED_HITS = 2
HOP_SCORE = 0.6
# An entity in more records than this, such as the project's own name, is a hub and is not followed.
_MAX_MENTIONS = 30
_PUNCTUATION = ".,;:!?()\"'，。？"

_Corpus = Literal["memory", "passage"]
_CORPORA: tuple[_Corpus, ...] = ("memory", "passage")


def one_hop_scores(
    tables: Tables, view: Visibility, query: Query, hits: Sequence[Record]
) -> Mapping[_Corpus, Mapping[int, float]]:
    """Score records one hop from the entities of the query or of `hits`."""
    graph = EntityGraph(tables, view)
    words = [word.strip(_PUNCTUATION) for word in query.request.split()[:MAX_ENTITIES]]
    query_keys = {entity_key(name) for name in (*entities(query.text), *words)}
    strengths = {entity_key(x): 0.7 for hit in hits for x in entities(searchable_text(hit))}
    for key in query_keys:
        for edge in graph.edges_of(key):
            for other in endpoint_keys(edge):
                strength = 0.7 if edge.relation == CO_OCCURS else 1.0
                strengths[other] = max(strengths.get(other, 0.0), strength)
    linked = list(_curated_mentions(tables, graph, query))
    strengths |= {mention.key: 1.0 for mention in linked}
    mentions = {x[:3] for x in (*graph.mentions(strengths.keys() - query_keys), *linked)}
    counts = Counter(key for _, _, key in mentions)
    scores: dict[_Corpus, dict[int, float]] = defaultdict(dict)
    for corpus, doc, key in mentions:
        if corpus in ("memory", "passage") and counts[key] <= _MAX_MENTIONS:
            scores[corpus][doc] = max(scores[corpus].get(doc, 0.0), HOP_SCORE * strengths[key])
    return scores


def _curated_mentions(tables: Tables, graph: EntityGraph, query: Query) -> Iterator[Mention]:
    """For each curated edge with one end in the query, yield the mentions of its other end.

    Matching is by terms, since a person can link any names, not only extracted entities.
    """
    for edge in graph.curated:
        for near, far in ((edge.source, edge.target), (edge.target, edge.source)):
            if term_set(near) and term_set(near) <= set(query.terms) and term_set(far):
                for corpus in _CORPORA:
                    postings = map(tables.corpus(corpus).index.postings, term_set(far))
                    for doc in set(graph.visible[corpus]).intersection(*postings):
                        yield Mention(corpus, doc, entity_key(far), far)
