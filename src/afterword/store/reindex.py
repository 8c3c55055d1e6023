"""Recomputes derived data (heads, term indexes, mentions), to verify, rebuild or update it.

A memory's revisions are replayed in a scratch library by the normal write code, so there is no
second implementation of heads or indexes that could drift from the first.
"""

import json
import math
import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import apsw

from afterword.store import schema
from afterword.store.batched_write import BatchedWrite
from afterword.store.cache import QueryCache
from afterword.store.history import excerpts
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.history.messages import term_prefix
from afterword.store.index_state import IndexState
from afterword.store.search_index import Corpus, terms_with_concepts
from afterword.store.tables import Tables
from afterword.store.wiki import PageText
from afterword.text.tokenize import terms

CORPORA: tuple[Corpus, ...] = ("memory", "passage", "excerpt", "message")
"""In the order of reindexing: what automatic recall uses comes first."""

_BATCH_SIZE = 200
# Small, since an update checks its deadline only between batches.
_UPDATE_BATCH_SIZE = 10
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
    """The lengths in terms of memories or passages, as (size, doc)."""


class Reindexer:
    """Verifies, rebuilds or updates the derived tables and indexes."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._connection = tables.connection
        self._state = IndexState(tables.connection)

    def is_current(self) -> bool:
        """Whether this release's analyzer indexed every document."""
        return all(map(self._state.is_current, CORPORA))

    def first_difference(self, model: str, dimensions: int) -> str | None:
        """Name the first derived part that does not match its source. `model` may be empty.

        What another release's analyzer produced is not compared, since it differs without damage.
        """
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
        if not self.is_current():
            del totals["mentions"]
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
        self._state.record_all_current()
        kept = []
        for expected in self._compute_expected():
            self._write(expected)
            kept += [head[0] for head in expected.heads]
        execute(f"DELETE FROM memories WHERE id NOT IN {_VALUES}", (json.dumps(kept),))
        self._tables.rejections.rebuild()
        self._tables.comparisons.clear()
        for corpus in CORPORA:
            bad = json.dumps(self._bad_vectors(corpus, model, dimensions))
            execute(f"DELETE FROM {corpus}_vectors WHERE ? OR n IN {_VALUES}", (drop_vectors, bad))
        for x in ("memory", "passage"):
            execute(f"DELETE FROM {x}_part_vectors WHERE n NOT IN (SELECT n FROM {x}_vectors)")

    def update_outdated(self, seconds: float) -> bool:
        """Reindex outdated documents in place for about `seconds`. Returns whether any remain."""
        deadline = time.monotonic() + seconds
        while outdated := self._state.outdated():
            corpus = next(each for each in CORPORA if each in outdated)
            query = f"SELECT rowid FROM {corpus}_terms WHERE rowid >= ? ORDER BY rowid LIMIT ?"
            if docs := [doc for (doc,) in self._rows(query, outdated[corpus], _UPDATE_BATCH_SIZE)]:
                self._update(corpus, docs)
                self._state.record_progress(corpus, docs[-1] + 1)
            else:
                self._state.record_progress(corpus, None)
                self._tables.invalidate_caches()
            if time.monotonic() > deadline:
                break
        return bool(self._state.outdated())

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
            # FTS5's check uses the segment list of its last search, though others have written.
            self._tables.corpus(corpus).index.postings("0", 1)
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
        heads = self._rows(f"SELECT * FROM memories WHERE id IN {_VALUES}", ids)
        stored_terms = self._stored_terms(corpus, docs)
        if not self._state.is_current(corpus):
            if self._without_sizes(heads) != self._without_sizes(expected.heads):
                return "heads"
            return "terms" if stored_terms.keys() != expected.terms.keys() else None
        if {*heads} != {*expected.heads}:
            return "heads"
        if stored_terms != expected.terms:
            return "terms"
        if set(self._tables.graph.mentions_in(corpus, expected.terms)) != {*expected.mentions}:
            return "mentions"
        sizes = f"SELECT size, doc FROM {_TABLES[corpus]} WHERE doc IN {_VALUES}"
        if expected.sizes and set(self._rows(sizes, docs)) != {*expected.sizes}:
            return "sizes"
        return None

    def _stored_terms(self, corpus: Corpus, docs: str) -> dict[int, set[str]]:
        query = f"SELECT rowid, terms FROM {corpus}_terms WHERE rowid IN {_VALUES}"
        return {doc: set(str(words).split()) for doc, words in self._rows(query, docs)}

    def _without_sizes(self, heads: Iterable[Row]) -> set[Row]:
        query = "SELECT cid FROM pragma_table_info('memories') WHERE name = 'size'"
        column = self._connection.execute(query).get
        return {head[:column] + head[column + 1 :] for head in heads}

    def _update(self, corpus: Corpus, docs: Sequence[int]) -> None:
        """Rewrite the terms, mentions and sizes of these documents, where they differ."""
        expected, graph = self._expected_for_docs(corpus, json.dumps(docs)), self._tables.graph
        stored = self._stored_terms(corpus, json.dumps(list(expected.terms)))
        self._tables.corpus(corpus).index.replace_terms(
            {doc: expected.terms[doc] for doc in stored if stored[doc] != expected.terms[doc]}
        )
        if {*graph.mentions_in(corpus, stored)} != {*expected.mentions}:
            graph.remove_mentions(corpus, list(stored))
            _insert(self._connection, "mentions", expected.mentions)
        self._write_sizes(expected)

    def _write(self, expected: _Expected) -> None:
        for doc in sorted(expected.terms):
            self._tables.corpus(expected.corpus).index.add(doc, expected.terms[doc])
        _insert(self._connection, "mentions", expected.mentions)
        _insert(self._connection, "memories", expected.heads)
        self._write_sizes(expected)

    def _write_sizes(self, expected: _Expected) -> None:
        if expected.sizes:
            query = f"UPDATE {_TABLES[expected.corpus]} SET size = ?1 WHERE doc = ?2 AND size != ?1"
            self._connection.executemany(query, expected.sizes)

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
            yield self._expected_for_docs("passage", docs)
        for docs in self._batches("SELECT doc FROM excerpts WHERE kind != 'hand-off'"):
            yield self._expected_for_excerpts(docs)

    def _expected_for_docs(self, corpus: Corpus, docs: str) -> _Expected:
        if corpus == "message":
            return self._expected_for_messages(docs)
        if corpus == "excerpt":
            return self._expected_for_excerpts(docs)
        with closing(self._create_scratch()) as scratch:
            if corpus == "passage":
                return self._expected_for_passages(scratch, docs)
            # A memory's document number is the revision log row that brought its text.
            query = f"SELECT json_group_array(DISTINCT subject) FROM log WHERE n IN {_VALUES}"
            return self._expected_for_memories(scratch, self._rows(query, docs)[0][0])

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
            scratch.execute("SELECT size, doc FROM memories WHERE doc NOT NULL").fetchall(),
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
        query = f"SELECT doc, title, text, kind, labels FROM passages WHERE doc IN {_VALUES}"
        for doc, *fields in self._connection.execute(query, (docs,)):
            part = PageText(*fields)
            index_terms, size = terms_with_concepts(part.indexed_text)
            indexed[doc] = set(index_terms)
            sizes.append((size, doc))
            graph.add_mentions("passage", doc, f"{part.title}\n{part.text}")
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

    def _rows(self, query: str, *values: str | int) -> list[Row]:
        return self._connection.execute(query, values).fetchall()


def discard_unverified(write: BatchedWrite[Tables], *, vectors: bool) -> None:
    """Have the derived data that `first_difference` cannot check in full derived again."""
    write.txn.rejections.rebuild()
    write.txn.comparisons.clear()
    write.txn.connection.execute(
        "UPDATE sessions SET rules_version = NULL; UPDATE excerpt_groups SET commits_read = NULL"
    )
    for corpus in CORPORA if vectors else ():
        rows = write.txn.connection.execute(f"SELECT json_group_array(n) FROM {corpus}_vectors").get
        for batch in write.batches(json.loads(rows)):
            query = f"DELETE FROM {corpus}_vectors WHERE n IN {_VALUES}"
            write.txn.connection.execute(query, (json.dumps(batch),))


def _insert(connection: apsw.Connection, table: str, rows: Iterable[Row]) -> None:
    for row in rows:
        placeholders = ",".join("?" * len(row))
        connection.execute(f"INSERT OR REPLACE INTO {table} VALUES ({placeholders})", row)
