"""Recomputes derived data (heads, term indexes, mentions), to verify it or to rebuild it.

A memory's revisions are replayed in a scratch library by the normal write code, so there is no
second implementation of heads or indexes that could drift from the first.
"""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, get_args

import apsw

from afterword.store import schema
from afterword.store.cache import QueryCache
from afterword.store.history import excerpts
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.history.messages import term_prefix
from afterword.store.search_index import Corpus, terms_with_concepts
from afterword.store.tables import Tables
from afterword.text.tokenize import terms

CORPORA: tuple[Corpus, ...] = get_args(Corpus)

_BATCH_SIZE = 200
_TABLES = {
    "memory": "memories",
    "message": "messages",
    "passage": "passages",
    "excerpt": "excerpts",
}
_VALUES = "(SELECT value FROM json_each(?))"
_SESSION_SIZE = f"""(SELECT count(*) FROM messages
    WHERE doc >= n << {SESSION_SHIFT} AND doc < n + 1 << {SESSION_SHIFT})"""

Row = tuple[Any, ...]


@dataclass(frozen=True)
class _Expected:
    """The derived rows that a batch of one corpus's records should have."""

    corpus: Corpus
    terms: dict[int, set[str]]
    mentions: Sequence[Row] = ()
    heads: Sequence[Row] = ()
    sizes: Sequence[Row] = ()
    """Of passages, as (size, doc)."""


class Reindexer:
    """Verifies or rebuilds all derived tables and indexes."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._connection = tables.connection

    def first_difference(self, model: str, dimensions: int) -> str | None:
        """Name the first derived part that does not match its source. `model` may be empty."""
        for corpus in CORPORA:
            if not self._is_term_index_intact(corpus):
                return f"{corpus} terms"
            if self._bad_vectors(corpus, model, dimensions):
                return f"{corpus} vectors"
        if self._rows(f"SELECT 1 FROM sessions WHERE size != {_SESSION_SIZE} LIMIT 1"):
            return "session sizes"
        totals = dict.fromkeys(("memories", "mentions", *(f"{x}_terms" for x in CORPORA)), 0)
        for expected in self._compute_expected():
            if part := self._find_difference(expected):
                return f"{expected.corpus} {part}"
            totals["memories"] += len(expected.heads)
            totals["mentions"] += len(expected.mentions)
            totals[f"{expected.corpus}_terms"] += len(expected.terms)
        for table, total in totals.items():
            if self._rows(f"SELECT count(*) FROM {table}") != [(total,)]:
                return "memory heads" if table == "memories" else table.replace("_", " ")
        return None

    def rebuild(self, model: str, dimensions: int, *, drop_vectors: bool) -> None:
        """Rebuild all derived data. Without `drop_vectors`, vectors that look valid are kept."""
        execute = self._connection.execute
        for corpus in CORPORA:
            # Dropped rather than emptied: rows cannot be deleted from a corrupt index.
            index = f"{corpus}_terms"
            definition = execute("SELECT sql FROM sqlite_schema WHERE name = ?", (index,)).get
            execute(f"DROP TABLE {index}; {definition}")
            execute(f"INSERT INTO {index} ({index}, rank) VALUES ('secure-delete', 1)")
        execute(f"REINDEX; DELETE FROM mentions; UPDATE sessions SET size = {_SESSION_SIZE}")
        self._tables.excerpts.clear()
        kept = []
        for expected in self._compute_expected():
            self._write(expected)
            kept += [head[0] for head in expected.heads]
        execute(f"DELETE FROM memories WHERE id NOT IN {_VALUES}", (json.dumps(kept),))
        self._tables.rejections.rebuild()
        for corpus in CORPORA:
            bad = json.dumps(self._bad_vectors(corpus, model, dimensions))
            execute(f"DELETE FROM {corpus}_vectors WHERE ? OR n IN {_VALUES}", (drop_vectors, bad))

    def sample_vectors(self, corpus: Corpus, model: str, limit: int) -> dict[int, bytes]:
        """Return up to `limit` vectors by document, spread evenly from newest to oldest."""
        query = f"SELECT n FROM {corpus}_vectors WHERE model = ? ORDER BY n DESC"
        rows = [n for (n,) in self._rows(query, model)]
        chosen = json.dumps(rows[:: math.ceil(len(rows) / limit) or 1])
        return dict(
            self._rows(f"SELECT doc, vector FROM {corpus}_vectors WHERE n IN {_VALUES}", chosen)
        )

    def _is_term_index_intact(self, corpus: Corpus) -> bool:
        try:
            return self._rows(f"PRAGMA integrity_check({corpus}_terms)") == [("ok",)]
        except (apsw.CorruptError, apsw.SQLError):
            return False

    def _bad_vectors(self, corpus: Corpus, model: str, dimensions: int) -> list[int]:
        """Return the vector rows that belong to no record, or are malformed for their model."""
        rows = self._connection.execute(
            f"""SELECT n, model, length(vector), substr(vector, 1, 4), doc IN (
                    SELECT doc FROM {_TABLES[corpus]} WHERE state != 'purged' AND doc NOT NULL)
                FROM {corpus}_vectors"""
        )
        return [
            n
            for n, vector_model, length, scale, has_record in rows
            if not (has_record and length > 4 and 0 < struct.unpack("<f", scale)[0] < math.inf)
            or (vector_model == model and length != 4 + dimensions)
        ]

    def _find_difference(self, expected: _Expected) -> str | None:
        corpus, docs = expected.corpus, json.dumps(list(expected.terms))
        ids = json.dumps([head[0] for head in expected.heads])
        if set(self._rows(f"SELECT * FROM memories WHERE id IN {_VALUES}", ids)) != {
            *expected.heads
        }:
            return "heads"
        stored = self._rows(
            f"SELECT rowid, terms FROM {corpus}_terms WHERE rowid IN {_VALUES}", docs
        )
        if {doc: set(str(words).split()) for doc, words in stored} != expected.terms:
            return "terms"
        if set(self._tables.graph.mentions_in(corpus, expected.terms)) != {*expected.mentions}:
            return "mentions"
        sizes = f"SELECT size, doc FROM passages WHERE doc IN {_VALUES}"
        if expected.sizes and set(self._rows(sizes, docs)) != {*expected.sizes}:
            return "sizes"
        return None

    def _write(self, expected: _Expected) -> None:
        for doc in sorted(expected.terms):
            self._tables.corpus(expected.corpus).index.add(doc, expected.terms[doc])
        _insert(self._connection, "mentions", expected.mentions)
        _insert(self._connection, "memories", expected.heads)
        self._connection.executemany("UPDATE passages SET size = ? WHERE doc = ?", expected.sizes)

    def _compute_expected(self) -> Iterator[_Expected]:
        memories = """SELECT subject FROM log JOIN bodies USING (n)
                      WHERE body ->> 'id' = subject AND body ->> 'trust' NOT NULL
                      GROUP BY subject"""
        for ids in self._batches(memories):
            with closing(self._create_scratch()) as scratch:
                yield self._expected_for_memories(scratch, ids)
        for docs in self._batches("SELECT doc FROM messages WHERE state != 'purged' ORDER BY doc"):
            yield self._expected_for_messages(docs)
        for docs in self._batches("SELECT doc FROM passages"):
            with closing(self._create_scratch()) as scratch:
                yield self._expected_for_passages(scratch, docs)
        for docs in self._batches("SELECT doc FROM excerpts WHERE kind != 'hand-off'"):
            yield self._expected_for_excerpts(docs)

    def _expected_for_memories(self, scratch: apsw.Connection, ids: str) -> _Expected:
        _insert(scratch, "log", self._rows(f"SELECT * FROM log WHERE subject IN {_VALUES}", ids))
        revisions = self._connection.execute(
            f"SELECT bodies.* FROM log JOIN bodies USING (n) WHERE subject IN {_VALUES} ORDER BY n",
            (ids,),
        )
        tables = Tables(scratch, "", QueryCache())
        for revision in revisions:
            _insert(scratch, "bodies", [revision])
            tables.memory_writer.replay(revision[0])
        indexed = scratch.execute("SELECT rowid, terms FROM memory_terms")
        return _Expected(
            "memory",
            {doc: set(words.split()) for doc, words in indexed},
            tables.graph.mentions_of(None),
            scratch.execute("SELECT * FROM memories").fetchall(),
        )

    def _expected_for_messages(self, docs: str) -> _Expected:
        rows = self._connection.execute(
            f"""SELECT doc, tag, role, text FROM messages CROSS JOIN sessions
                ON n = doc >> {SESSION_SHIFT} WHERE doc IN {_VALUES}""",
            (docs,),
        )
        # A message without a term is indexed under its prefix alone.
        return _Expected(
            "message",
            {
                doc: {term_prefix(tag, role) + term for term in terms(text) or [""]}
                for doc, tag, role, text in rows
            },
        )

    def _expected_for_passages(self, scratch: apsw.Connection, docs: str) -> _Expected:
        graph, indexed, sizes = Tables(scratch, "", QueryCache()).graph, {}, []
        query = f"SELECT doc, title || char(10) || text FROM passages WHERE doc IN {_VALUES}"
        for doc, text in self._connection.execute(query, (docs,)):
            index_terms, size = terms_with_concepts(text)
            indexed[doc] = set(index_terms)
            sizes.append((size, doc))
            graph.add_mentions("passage", doc, text)
        return _Expected("passage", indexed, graph.mentions_of(None), sizes=sizes)

    def _expected_for_excerpts(self, docs: str) -> _Expected:
        query = f"""SELECT doc, (SELECT group_concat(value ->> 1, char(10)) FROM json_each(parts))
                    FROM excerpts WHERE doc IN {_VALUES}"""
        return _Expected(
            "excerpt",
            {
                doc: {
                    excerpts.term_prefix(doc >> SESSION_SHIFT) + x for x in excerpts.terms_of(text)
                }
                for doc, text in self._rows(query, docs)
            },
        )

    def _create_scratch(self) -> apsw.Connection:
        scratch = apsw.Connection(":memory:")
        scratch.pragma("foreign_keys", False)
        schema.create(scratch)
        scratch.execute("BEGIN")
        _insert(scratch, "keys", self._rows("SELECT * FROM keys WHERE purpose = 'identity'"))
        _insert(scratch, "projects", self._rows("SELECT * FROM projects"))
        return scratch

    def _batches(self, query: str) -> Iterator[str]:
        """Yield the query's single column in batches, each as a JSON array."""
        keys = [key for (key,) in self._rows(query)]
        for start in range(0, len(keys), _BATCH_SIZE):
            yield json.dumps(keys[start : start + _BATCH_SIZE])

    def _rows(self, query: str, *values: str | bool) -> list[Row]:
        return self._connection.execute(query, values).fetchall()


def _insert(connection: apsw.Connection, table: str, rows: Iterable[Row]) -> None:
    for row in rows:
        placeholders = ",".join("?" * len(row))
        connection.execute(f"INSERT OR REPLACE INTO {table} VALUES ({placeholders})", row)
