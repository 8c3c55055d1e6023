"""Storage of the wiki folders that a person has bound, and of their pages' passages."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import apsw

from afterword.records import Anchor, Kind, Passage, PublishedMemory, Source
from afterword.store.cache import QueryCache
from afterword.store.graph import Graph
from afterword.store.ids import IdentityHasher, new_id
from afterword.store.memory_queries import joined_text
from afterword.store.publishing_ids import PUBLISHED_PREFIX
from afterword.store.search_index import SearchIndex, SqlBindings, terms_with_concepts
from afterword.store.visibility import Visibility
from afterword.text.portable_labels import Labels, labels_in

SOURCE_IN_SCOPE = "(sources.project = :project OR sources.project IS NULL AND :personal)"
WHOLE_SOURCE = ""
"""The name of the only page of a source that is one file."""


def page_path(source_path: str, page: str) -> str:
    return source_path if page == WHOLE_SOURCE else f"{source_path}/{page}"


class PageText(NamedTuple):
    """A passage as it is stored. Only a published memory has more than a title and a text."""

    title: str
    text: str
    kind: str | None = None
    labels: str | None = None
    """The revision's tags, one a line."""
    expires: float | None = None

    @property
    def parsed_labels(self) -> Labels:
        return labels_in(self.labels.split("\n") if self.labels else ())

    @property
    def indexed_text(self) -> str:
        if self.kind is None:
            return f"{self.title}\n{self.text}"
        tags, triggers, _ = self.parsed_labels
        return joined_text(self.title, self.text, (*tags, *triggers))

    def redacted(self, redact: Callable[[str], str]) -> "PageText":
        labels = self.labels and redact(self.labels)
        return self._replace(title=redact(self.title), text=redact(self.text), labels=labels)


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

    def sources(self, visibility: Visibility, *, watched: bool = False) -> list[Source]:
        """Return the bound folders, and with `watched` also those that are only watched."""
        rows = self._connection.execute(
            f"""SELECT id, project, path, is_bound FROM sources
                WHERE {SOURCE_IN_SCOPE} AND (is_bound OR :watched) ORDER BY rowid""",
            {**visibility.bindings, "watched": watched},
        )
        return [Source(id, project, path, bool(is_bound)) for id, project, path, is_bound in rows]

    def bind(self, project: str | None, path: str) -> Source:
        for source in self.sources(Visibility(project), watched=True):
            if source.path == path and not source.is_bound:
                # Its pages are read again for their text. Only they recall a deleted revocation.
                self._connection.execute(
                    """UPDATE sources SET is_bound = true WHERE id = :id;
                       UPDATE pages SET stamp = '' WHERE source = :id""",
                    {"id": source.id},
                )
                return Source(source.id, project, path)
        return self._add(Source(new_id(), project, path))

    def watch(self, project: str, path: str) -> Source:
        """Follow a portable repository's revisions without its text, unless it is bound."""
        known = (x for x in self.sources(Visibility(project), watched=True) if x.path == path)
        return next(known, None) or self._add(Source(new_id(), project, path, is_bound=False))

    def _add(self, source: Source) -> Source:
        self._connection.execute(
            "INSERT INTO sources (id, project, home, path, is_bound) VALUES (?1, ?2, ?2, ?3, ?4)",
            (source.id, source.project, source.path, source.is_bound),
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
        self, source: Source, page: str, stamp: str, time: float, parts: Iterable[PageText]
    ) -> None:
        """Replace a page's passages. Unchanged ones keep their id and vector."""
        if not self._connection.execute("SELECT 1 FROM sources WHERE id = ?", (source.id,)).get:
            return  # Another process unbound it while the page was being read.
        parts_by_id = {self._id_of(source, page, part): part for part in parts}
        rows = self._connection.execute(
            """DELETE FROM passages WHERE source = ? AND page = ?
               AND id NOT IN (SELECT value FROM json_each(?)) RETURNING doc""",
            (source.id, page, json.dumps(list(parts_by_id))),
        )
        removed = [doc for (doc,) in rows]
        self.index.remove(removed)
        self._graph.remove_mentions("passage", removed)
        for passage_id, part in parts_by_id.items():
            index_terms, size = terms_with_concepts(part.indexed_text)
            doc = self._connection.execute(
                """INSERT INTO passages
                   (id, source, page, state, size, time, title, text, kind, labels, expires)
                   VALUES (?, ?, ?, 'live', ?, ?, ?, ?, ?, ?, ?)
                   ON CONFLICT DO NOTHING RETURNING doc""",
                (passage_id, source.id, page, size, time, *part),
            ).get
            if doc is not None:
                self.index.add(doc, index_terms)
                self._graph.add_mentions("passage", doc, f"{part.title}\n{part.text}")
        self._connection.execute(
            """INSERT INTO pages (source, page, stamp) VALUES (?, ?, ?)
               ON CONFLICT DO UPDATE SET stamp = excluded.stamp""",
            (source.id, page, stamp),
        )

    def put_revisions(
        self, source: Source, page: str, revisions: Sequence[Sequence[object]], is_corrected: bool
    ) -> None:
        """Store the summaries of a published memory's revisions with its page."""
        self._connection.execute(
            "UPDATE pages SET revisions = ?, is_corrected = ? WHERE source = ? AND page = ?",
            (json.dumps(revisions), is_corrected, source.id, page),
        )

    def _id_of(self, source: Source, page: str, part: PageText) -> str:
        published = (part.kind, part.labels or "") if part.kind else ()
        return self._identity.digest(source.id, page, part.title, part.text, *published)

    def rewrite_page(self, source: Source, page: str, redact: Callable[[str], str]) -> None:
        """Apply `redact` to the titles, texts and labels of a page's passages."""
        rows = self._connection.execute(
            """SELECT stamp, time, title, text, kind, labels, expires
               FROM pages JOIN passages USING (source, page)
               WHERE source = ? AND page = ? ORDER BY doc""",
            (source.id, page),
        )
        stored = list(rows)
        stamp, time, *_ = stored[0]
        parts = [PageText(*fields).redacted(redact) for _, _, *fields in stored]
        self.put_page(source, page, stamp, time, parts)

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
        """Erase the passages read from the published files of memories that are purged here.

        That is by the memory's author, or by the writer of a head. See `RevisionSummary`.
        """
        rows = self._connection.execute(
            f"""DELETE FROM passages WHERE page GLOB '{PUBLISHED_PREFIX}*' AND EXISTS (
                    SELECT 1 FROM log JOIN memories ON memories.id = subject
                    WHERE log.id IN (
                        SELECT substr(passages.page, {len(PUBLISHED_PREFIX) + 1}, 32) UNION ALL
                        SELECT value ->> 1 FROM pages, json_each(revisions) WHERE value ->> 3
                        AND pages.source = passages.source AND pages.page = passages.page)
                    AND memories.state = 'purged') RETURNING doc"""
        )
        docs = [doc for (doc,) in rows]
        self.index.remove(docs)
        self._graph.remove_mentions("passage", docs)

    def sizes(self, visibility: Visibility, *, published: bool = True) -> Mapping[int, int]:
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
        query = f"""SELECT doc, size FROM (
                       SELECT source, page, min(sources.rowid) FROM sources CROSS JOIN pages
                       ON source = id WHERE id IN (SELECT value FROM json_each(?))
                       AND (? OR page NOT GLOB '{PUBLISHED_PREFIX}*')
                       GROUP BY rtrim(path || '/' || page, '/')
                   ) CROSS JOIN passages USING (source, page)"""
        values = json.dumps(sources), published
        return self._cache.get(
            values, version, lambda: dict(self._connection.execute(query, values))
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
            f"""SELECT doc, passages.id, project, path, page, time,
                title, text, kind, labels, expires
                FROM passages JOIN sources ON sources.id = source WHERE {condition}""",
            bindings,
        )
        for doc, passage_id, project, folder, page, time, *fields in rows:
            part, moment = PageText(*fields), datetime.fromtimestamp(time, UTC)
            common = passage_id, project, part.title, part.text, moment, page_path(folder, page)
            if part.kind is None:
                yield doc, Passage(*common)
                continue
            name = page.removeprefix(PUBLISHED_PREFIX).partition("/")[0]
            tags, triggers, paths = part.parsed_labels
            yield (
                doc,
                PublishedMemory(
                    *common,
                    name=name,
                    kind=Kind(part.kind),
                    tags=tags,
                    triggers=triggers,
                    anchors=tuple(map(Anchor, paths)),
                    expires=datetime.fromtimestamp(part.expires, UTC) if part.expires else None,
                ),
            )
