"""The entity graph: which records mention which entities, and the edges between entities."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import apsw

from afterword.records import Author, Edge
from afterword.store.search_index import Corpus
from afterword.text.entities import entities, entity_key


class Mention(NamedTuple):
    """One document's mention of an entity: its normalized `key`, and its `name` as written."""

    corpus: Corpus
    doc: int
    key: str
    name: str


class Graph:
    """The `mentions` and `edges` tables."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def add_mentions(self, corpus: Corpus, doc: int, text: str, tags: Iterable[str] = ()) -> None:
        """Index the tags, and the entities extracted from `text`, as the document's mentions."""
        self._connection.executemany(
            "INSERT OR IGNORE INTO mentions (corpus, doc, key, name) VALUES (?, ?, ?, ?)",
            [(corpus, doc, entity_key(name), name) for name in (*tags, *entities(text))],
        )

    def remove_mentions(self, corpus: Corpus, docs: Sequence[int]) -> None:
        self._connection.executemany(
            "DELETE FROM mentions WHERE corpus = ? AND doc = ?", [(corpus, doc) for doc in docs]
        )

    def mentions_of(self, keys: Iterable[str] | None) -> list[Mention]:
        """Return the mentions of these entities, or of all with None.

        They are from every scope, so the caller must filter for the documents that it may see.
        """
        if keys is None:
            return self._mentions("true")
        return self._mentions("key IN (SELECT value FROM json_each(?))", json.dumps(list(keys)))

    def mentions_in(self, corpus: Corpus, docs: Iterable[int]) -> list[Mention]:
        condition = "corpus = ? AND doc IN (SELECT value FROM json_each(?))"
        return self._mentions(condition, corpus, json.dumps(list(docs)))

    def postings(self, corpus: Corpus, key: str) -> list[int]:
        """Return the entity's posting list: the documents that mention it."""
        query = "SELECT json_group_array(doc) FROM mentions WHERE key = ? AND corpus = ?"
        return list(json.loads(self._connection.execute(query, (key, corpus)).get))

    def keys_containing(self, part: str, limit: int) -> list[str]:
        """Return the keys, of every scope, that contain `part`. The shortest come first."""
        query = "SELECT DISTINCT key FROM mentions WHERE instr(key, ?) ORDER BY length(key) LIMIT ?"
        return [key for (key,) in self._connection.execute(query, (part, limit))]

    def name_in(self, corpus: Corpus, doc: int, key: str) -> str:
        """Return the entity's name as that document spells it."""
        query = "SELECT name FROM mentions WHERE corpus = ? AND doc = ? AND key = ?"
        return str(self._connection.execute(query, (corpus, doc, key)).get)

    def edges(self, project: str | None) -> list[Edge]:
        rows = self._connection.execute(
            "SELECT source, relation, target, author FROM edges WHERE project = ? ORDER BY rowid",
            (project,),
        )
        return [Edge(a, relation, b, author=by and Author(by)) for a, relation, b, by in rows]

    def add_edge(self, project: str, edge: Edge) -> None:
        self._connection.execute(
            """INSERT INTO edges (project, home, source, relation, target, author)
               VALUES (?1, ?1, ?2, ?3, ?4, ?5)""",
            (project, edge.source, edge.relation, edge.target, edge.author),
        )

    def remove_edge(self, project: str, edge: Edge) -> None:
        self._connection.execute(
            "DELETE FROM edges WHERE project = ? AND source = ? AND relation = ? AND target = ?",
            (project, edge.source, edge.relation, edge.target),
        )

    def _mentions(self, condition: str, *values: str) -> list[Mention]:
        rows = self._connection.execute(f"SELECT * FROM mentions WHERE {condition}", values)
        return [Mention(*row) for row in rows]
