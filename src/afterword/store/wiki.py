"""Storage of the wiki folders that a person has bound, and of their pages' passages."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

import apsw

from afterword.records import Passage, Source
from afterword.store.cache import QueryCache
from afterword.store.graph import Graph
from afterword.store.ids import IdentityHasher, new_id
from afterword.store.publishing_ids import PUBLISHED_PREFIX
from afterword.store.search_index import SearchIndex, SqlBindings, terms_with_concepts
from afterword.store.visibility import Visibility

_IN_SCOPE = "(sources.project = :project OR sources.project IS NULL AND :personal)"


class Passages:
    """The `sources`, `pages` and `passages` tables, with the passages' search index."""

    def __init__(
        self, connection: apsw.Connection, identity: IdentityHasher, graph: Graph, cache: QueryCache
    ) -> None:
        self._connection = connection
        self._identity = identity
        self._graph = graph
        self._cache = cache
        self.index = SearchIndex(connection, "passage", "passages")

    def sources(self, visibility: Visibility) -> list[Source]:
        rows = self._connection.execute(
            f"SELECT id, project, path FROM sources WHERE {_IN_SCOPE} ORDER BY rowid",
            visibility.bindings,
        )
        return [Source(*row) for row in rows]

    def bind(self, project: str | None, path: str) -> Source:
        source = Source(new_id(), project, path)
        self._connection.execute(
            "INSERT INTO sources (id, project, home, path) VALUES (?1, ?2, ?2, ?3)",
            (source.id, project, path),
        )
        return source

    def unbind(self, source: Source) -> None:
        self.drop_pages(source, list(self.stamps(source)))
        self._connection.execute("DELETE FROM sources WHERE id = ?", (source.id,))

    def stamps(self, source: Source) -> dict[str, str]:
        """Return each page's file stamp from when it was last read, for change detection."""
        query = "SELECT json_group_object(page, stamp) FROM pages WHERE source = ?"
        return dict(json.loads(self._connection.execute(query, (source.id,)).get))

    def drop_pages(self, source: Source, pages: Sequence[str]) -> None:
        condition = "source = ? AND page IN (SELECT value FROM json_each(?))"
        values = (source.id, json.dumps(pages))
        rows = self._connection.execute(
            f"DELETE FROM passages WHERE {condition} RETURNING doc", values
        )
        docs = [doc for (doc,) in rows]
        self.index.remove(docs)
        self._graph.remove_mentions("passage", docs)
        self._connection.execute(f"DELETE FROM pages WHERE {condition}", values)

    def put_page(
        self, source: Source, page: str, stamp: str, time: float, parts: Iterable[tuple[str, str]]
    ) -> None:
        """Replace a page's passages with (title, text) parts. Unchanged ones keep id and vector."""
        if not self._connection.execute("SELECT 1 FROM sources WHERE id = ?", (source.id,)).get:
            return  # Another process unbound it while the page was being read.
        parts_by_id = {self._identity.digest(source.id, page, *part): part for part in parts}
        rows = self._connection.execute(
            """DELETE FROM passages WHERE source = ? AND page = ?
               AND id NOT IN (SELECT value FROM json_each(?)) RETURNING doc""",
            (source.id, page, json.dumps(list(parts_by_id))),
        )
        removed = [doc for (doc,) in rows]
        self.index.remove(removed)
        self._graph.remove_mentions("passage", removed)
        for passage_id, (title, text) in parts_by_id.items():
            index_terms, size = terms_with_concepts(f"{title}\n{text}")
            doc = self._connection.execute(
                """INSERT INTO passages (id, source, page, state, size, time, title, text)
                   VALUES (?, ?, ?, 'live', ?, ?, ?, ?)
                   ON CONFLICT DO NOTHING RETURNING doc""",
                (passage_id, source.id, page, size, time, title, text),
            ).get
            if doc is not None:
                self.index.add(doc, index_terms)
                self._graph.add_mentions("passage", doc, f"{title}\n{text}")
        self._connection.execute(
            "INSERT OR REPLACE INTO pages (source, page, stamp) VALUES (?, ?, ?)",
            (source.id, page, stamp),
        )

    def rewrite_page(self, source: Source, page: str, redact: Callable[[str], str]) -> None:
        """Apply `redact` to the titles and texts of a page's passages."""
        rows = self._connection.execute(
            """SELECT stamp, time, title, text FROM pages JOIN passages USING (source, page)
               WHERE source = ? AND page = ? ORDER BY doc""",
            (source.id, page),
        )
        stamps, times, titles, texts = zip(*rows, strict=True)
        parts = zip(map(redact, titles), map(redact, texts), strict=True)
        self.put_page(source, page, stamps[0], times[0], parts)

    def count_pages(self, source: Source) -> int:
        """Count the source's pages. In a portable repository only recallable memories count."""
        query = f"""SELECT count(*) FROM pages WHERE source = ?
                    AND (page NOT GLOB '{PUBLISHED_PREFIX}*' OR page GLOB '*.md')"""
        return int(self._connection.execute(query, (source.id,)).get)

    def span(self, source: Source) -> list[datetime]:
        """Return the dates of the source's oldest and newest passage, if it has any."""
        query = "SELECT min(time), max(time) FROM passages WHERE source = ?"
        times = self._connection.execute(query, (source.id,)).get
        return [datetime.fromtimestamp(x, UTC) for x in times if x is not None]

    def erase_purged(self) -> None:
        """Erase the passages read from the published files of memories that are purged here."""
        rows = self._connection.execute(
            f"""DELETE FROM passages WHERE page GLOB '{PUBLISHED_PREFIX}*' AND EXISTS (
                    SELECT 1 FROM log JOIN memories ON memories.id = subject
                    WHERE log.id = substr(page, {len(PUBLISHED_PREFIX) + 1}, 32)
                    AND memories.state = 'purged') RETURNING doc"""
        )
        docs = [doc for (doc,) in rows]
        self.index.remove(docs)
        self._graph.remove_mentions("passage", docs)

    def sizes(self, visibility: Visibility) -> Mapping[int, int]:
        """Return the length in terms of each visible passage, by document."""
        sources = tuple(source.id for source in self.sources(visibility))
        if not (sources and visibility.pages):
            return {}
        # Document numbers only grow, except in a restored library, where the id tells them apart.
        version = self._connection.execute(
            """SELECT doc, id, (SELECT count(*) FROM passages) FROM passages
               ORDER BY doc DESC LIMIT 1"""
        ).get
        # Bound folders can overlap, and a file counts once.
        query = """SELECT doc, size FROM (
                       SELECT source, page, min(sources.rowid) FROM sources CROSS JOIN pages
                       ON source = id WHERE id IN (SELECT value FROM json_each(?))
                       GROUP BY path || '/' || page
                   ) CROSS JOIN passages USING (source, page)"""
        return self._cache.get(
            sources, version, lambda: dict(self._connection.execute(query, (json.dumps(sources),)))
        )

    def written_between(self, start: datetime, end: datetime) -> dict[int, float]:
        query = "SELECT doc, time FROM passages WHERE time >= ? AND time < ?"
        return dict(self._connection.execute(query, (start.timestamp(), end.timestamp())))

    def get(self, passage_id: str) -> Passage | None:
        return next((x for _, x in self._rows("passages.id = :id", {"id": passage_id})), None)

    def by_docs(self, docs: Iterable[int]) -> dict[int, Passage]:
        parameters = {"docs": json.dumps(list(docs))}
        return dict(self._rows("doc IN (SELECT value FROM json_each(:docs))", parameters))

    def _rows(self, condition: str, bindings: SqlBindings) -> Iterator[tuple[int, Passage]]:
        rows = self._connection.execute(
            f"""SELECT doc, passages.id, project, path, page, time, title, text
                FROM passages JOIN sources ON sources.id = source WHERE {condition}""",
            bindings,
        )
        for doc, passage_id, project, folder, page, time, title, text in rows:
            moment = datetime.fromtimestamp(time, UTC)
            yield doc, Passage(passage_id, project, title, text, moment, f"{folder}/{page}")
