"""The entity graph, with edges from co-occurrence in records and edges that a person curated."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import Literal

from afterword.records import Edge, Scope
from afterword.store.graph import Mention
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.entities import endpoint_keys, entity_key

CO_OCCURS = "with"
MAX_NEIGHBOURS = 12
MAX_ENTITIES = 40
_MAX_SAMPLED_RECORDS = 2000
_MAX_MATCHED_KEYS = 200

_Corpus = Literal["memory", "passage"]
_CORPORA: tuple[_Corpus, ...] = ("memory", "passage")


@dataclass(frozen=True)
class Entity:
    """A graph node: an entity and the number of visible records that mention it."""

    name: str
    records: int


@dataclass(frozen=True)
class Neighbourhood:
    """A subgraph of the entity graph."""

    entities: tuple[Entity, ...]
    edges: tuple[Edge, ...]
    """Co-occurrence edges have the relation `with`, and a count."""


class EntityGraph:
    """Queries on the entity graph, limited to the records that are visible in `view`."""

    def __init__(self, tables: Tables, view: Visibility) -> None:
        self._tables = tables
        self._graph = tables.graph
        self.visible: dict[str, Mapping[int, int]] = {
            "memory": tables.memories.sizes(view),
            "passage": tables.passages.sizes(view),
        }
        """The documents that may be seen, by corpus."""
        self.curated = [] if view.only is Scope.PERSONAL else tables.graph.edges(view.project)
        """The edges that a person drew or imported."""

    def overview(self) -> Neighbourhood:
        """Return the most mentioned entities, and every curated edge."""
        return Neighbourhood(self._entities(self.mentions(None))[:MAX_ENTITIES], (*self.curated,))

    def around(self, name: str, depth: int) -> Neighbourhood:
        """Return the subgraph within `depth` hops of an entity, by breadth-first search."""
        seen = {entity_key(name)}
        frontier = set(seen)
        edges: dict[tuple[frozenset[str], str], Edge] = {}
        for _ in range(depth):
            for key in sorted(frontier)[:MAX_ENTITIES]:
                for edge in self.edges_of(key):
                    edges.setdefault((endpoint_keys(edge), edge.relation), edge)
            frontier = {key for ends, _ in edges for key in ends} - seen
            seen |= frontier
        return Neighbourhood(self._entities(self.mentions(seen)), tuple(edges.values()))

    def top_subgraph(self, centre: str | None, limit: int) -> Neighbourhood:
        """Return a subgraph to draw: up to `limit` entities, around `centre` if given.

        It has every edge among them. For speed, the entities are chosen from the latest records,
        but the counts are over all records.
        """
        key = entity_key(centre or "")
        pool = self._postings(key) if centre else {x: set(self.visible[x]) for x in _CORPORA}
        latest = (
            self._graph.mentions_in(x, sorted(pool[x])[-_MAX_SAMPLED_RECORDS:]) for x in _CORPORA
        )
        named = [entity.name for entity in self._entities(chain(*latest))[:limit]]
        curated = [x for x in self.curated if not centre or key in endpoint_keys(x)]
        linked = [name for edge in curated for name in (edge.source, edge.target)]
        names = {entity_key(x): x for x in (*linked[: limit // 2], *named)}
        # Put the centre first: another entity in all the same records could outrank it.
        names = ({key: centre} if centre and names else {}) | names
        postings = {x: self._postings(x) for x in islice(names, limit)}
        co_occurrences = (
            Edge(names[one], CO_OCCURS, names[other], count)
            for one, other in combinations(postings, 2)
            if (count := sum(len(postings[one][x] & postings[other][x]) for x in _CORPORA))
        )
        return Neighbourhood(
            tuple(Entity(names[x], sum(map(len, docs.values()))) for x, docs in postings.items()),
            (
                *(edge for edge in self.curated if endpoint_keys(edge) <= postings.keys()),
                *co_occurrences,
            ),
        )

    def named_like(self, name: str, limit: int) -> list[Entity]:
        """Return the entities whose names contain `name`: itself, and then the most mentioned."""
        key = entity_key(name)
        drawn = {entity_key(x): x for edge in self.curated for x in (edge.source, edge.target)}
        found = {x: Entity(spelled, 0) for x, spelled in drawn.items() if key and key in x}
        for each in self._graph.keys_containing(key, _MAX_MATCHED_KEYS) if key else ():
            if docs := [(x, doc) for x, docs in self._postings(each).items() for doc in docs]:
                found[each] = Entity(self._graph.name_in(*max(docs), each), len(docs))
        best = sorted(found, key=lambda each: (each != key, -found[each].records))
        return [found[each] for each in best[:limit]]

    def documents_mentioning(self, name: str) -> list[tuple[_Corpus, int]]:
        """Return the documents that name the entity: memories and then passages, latest first."""
        postings = self._postings(entity_key(name))
        return [(x, doc) for x in _CORPORA for doc in sorted(postings[x], reverse=True)]

    def edges_of(self, key: str) -> list[Edge]:
        """Return an entity's curated edges, then its most frequent co-occurrence edges."""
        own = self.mentions([key])
        neighbours = self._entities(
            mention
            for corpus in _CORPORA
            for mention in self._graph.mentions_in(
                corpus, (x.doc for x in own if x.corpus == corpus)
            )
            if mention.key != key
        )
        return [
            *(edge for edge in self.curated if key in endpoint_keys(edge)),
            *(Edge(own[0].name, CO_OCCURS, x.name, x.records) for x in neighbours[:MAX_NEIGHBOURS]),
        ]

    def mentions(self, keys: Iterable[str] | None) -> list[Mention]:
        return [x for x in self._graph.mentions_of(keys) if x.doc in self.visible[x.corpus]]

    def _postings(self, key: str) -> dict[_Corpus, set[int]]:
        return {x: self.visible[x].keys() & self._graph.postings(x, key) for x in _CORPORA}

    def _entities(self, mentions: Iterable[Mention]) -> tuple[Entity, ...]:
        names: dict[str, str] = {}
        counts = Counter(names.setdefault(mention.key, mention.name) for mention in mentions)
        return tuple(Entity(name, count) for name, count in counts.most_common())
