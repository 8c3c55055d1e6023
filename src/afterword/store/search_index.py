"""The search indexes of one corpus: an inverted index (FTS5) and the embedding vectors.

The inverted index stores only which documents contain a term. Term frequency did not improve
ranking.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, NamedTuple

import apsw

from afterword.store.index_state import IndexState
from afterword.text.languages import stem_keys
from afterword.text.synonyms import synonym_keys
from afterword.text.tokenize import terms

SqlBindings = Mapping[str, str | float | None]
Corpus = Literal["memory", "message", "passage", "excerpt"]

CONCEPT_PREFIX = "+"
"""The prefix of a concept term: a group of synonyms or a stem. No ordinary term starts with it."""

_LARGE_INDEX_PAGES = 100
_MAX_SINGLE_REMOVALS = 1000
_VECTORS_PER_READ = 256


class VectorBlock(NamedTuple):
    """Some rows of a table of vectors."""

    row_ids: list[int]
    docs: list[int]
    vectors: bytes
    """Concatenated."""


class StoredVector(NamedTuple):
    """A document's quantized vector."""

    doc: int
    vector: bytes
    parts: bytes = b""
    """Of a memory with triggers: the vectors of its text and of each, concatenated."""


def terms_with_concepts(text: str) -> tuple[list[str], int]:
    """Return a memory's or passage's terms plus its concept terms, and its length without them."""
    text_terms = terms(text)
    concepts = (CONCEPT_PREFIX + key for key in (*synonym_keys(text), *stem_keys(text)))
    return [*text_terms, *concepts], len(text_terms)


def compact(connection: apsw.Connection, corpus: Corpus) -> None:
    """Write the term index anew, without the deleted terms that its pages and their keys retain.

    The caller must be in a transaction.
    """
    index = f"{corpus}_terms"
    # Merging is quicker than tokenizing again, but can keep deleted terms if all segments are on
    # one level. They cannot be the second time, unless the index is as small as the placeholder.
    for _ in range(2):
        if not is_large(connection, corpus):
            connection.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
            return
        # FTS5 does not optimize an index of one segment, so a placeholder makes a second.
        connection.execute(
            f"""INSERT INTO {index} (rowid, terms) VALUES (0, '0');
                INSERT INTO {index} ({index}) VALUES ('optimize');
                DELETE FROM {index} WHERE rowid = 0"""
        )


def is_large(connection: apsw.Connection, corpus: Corpus) -> bool:
    """Whether the term index has so many pages on disk that compacting it takes a while."""
    pages = connection.execute(f"SELECT count(*) FROM {corpus}_terms_data").get
    return bool(pages > _LARGE_INDEX_PAGES)


class SearchIndex:
    """The posting lists and vectors of one corpus, by document number."""

    def __init__(self, connection: apsw.Connection, corpus: Corpus, table: str) -> None:
        self._connection = connection
        self.corpus = corpus
        self._table = table
        self._terms = f"{corpus}_terms"
        self._vectors = f"{corpus}_vectors"
        self._parts = f"{corpus}_part_vectors"  # Only memories and passages have triggers.
        self._batch: dict[int, str] | None = None
        self._removals: list[int] | None = None

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Batch the block's additions into one write. The block must not roll back in part.

        Any other write between two documents makes FTS5 write a segment, and later merge it.
        """
        self._batch = {}
        try:
            yield
            self._flush_batch()
        finally:
            self._batch = None

    def add(self, doc: int, tokens: Iterable[str], prefix: str = "") -> None:
        words = prefix + f" {prefix}".join(set(tokens))
        if self._batch is None:
            self._insert([(doc, words)])
        else:
            self._batch[doc] = words

    @contextmanager
    def bulk_removal(self) -> Iterator[None]:
        """Apply the block's removals together at its end. Their terms stay on disk until `compact`.

        Securely deleting a term rewrites its posting list, which is too slow for many documents.
        """
        self._removals = []
        try:
            yield
            if self._removals:
                self._set_secure_delete(False)
                self._delete(self._removals)
                self._set_secure_delete(True)
        finally:
            self._removals = None

    def remove(self, docs: Sequence[int]) -> None:
        """Delete the documents' terms and vectors, leaving no trace of the terms in the index."""
        if self._removals is not None:
            self._removals += docs
        elif len(docs) <= _MAX_SINGLE_REMOVALS:
            self._delete(docs)
        else:
            with self.bulk_removal():
                self.remove(docs)
            compact(self._connection, self.corpus)

    def replace_terms(self, terms_by_doc: Mapping[int, Iterable[str]]) -> None:
        """Replace these documents' terms, and keep their vectors."""
        self._connection.executemany(
            f"UPDATE {self._terms} SET terms = ? WHERE rowid = ?",
            [(" ".join(terms_by_doc[doc]), doc) for doc in sorted(terms_by_doc)],
        )

    def remove_vectors(self, doc: int) -> None:
        self._connection.execute(f"DELETE FROM {self._vectors} WHERE doc = ?", (doc,))

    def postings(self, term: str, limit: int = -1) -> list[int]:
        """Return the term's posting list, or its newest `limit` documents."""
        self._flush_batch()
        # One row of JSON is much faster to fetch than a row for each document.
        found = self._connection.execute(
            f"""SELECT json_group_array(rowid) FROM (SELECT rowid FROM {self._terms}(?)
                ORDER BY rowid {"ASC" if limit < 0 else "DESC"} LIMIT ?)""",
            # A term contains no quotation mark, so quoting it escapes all FTS5 syntax.
            (f'"{term}"', limit),
        ).get
        docs: list[int] = json.loads(found)
        return docs

    def document_frequencies(self, tokens: Iterable[str]) -> dict[str, int]:
        """Return the document frequency of each of these terms that is in the index."""
        self._flush_batch()
        rows = self._connection.execute(
            f"""SELECT term, doc FROM json_each(?) CROSS JOIN {self.corpus}_vocabulary
                ON term = value""",
            (json.dumps(list(tokens)),),
        )
        return dict(rows)

    def terms_starting_with(self, prefix: str) -> list[str]:
        self._flush_batch()
        rows = self._connection.execute(
            f"SELECT term FROM {self.corpus}_vocabulary WHERE term >= ?1 AND term < ?1 || ?2",
            (prefix, chr(sys.maxunicode)),
        )
        return [term for (term,) in rows]

    def unembedded(self, model: str) -> list[int]:
        """Return the documents that still need a vector of `model`, newest first."""
        newest = "time" if self.corpus in ("message", "excerpt") else "doc"
        searched = "kind != 'hand-off'" if self.corpus == "excerpt" else "doc NOT NULL"
        # The inner query reads only indexes, which are far smaller than the table.
        found = self._connection.execute(
            f"""SELECT json_group_array(doc) FROM (
                    SELECT doc FROM {self._table} WHERE state IN ('live', 'held') AND doc IN (
                        SELECT doc FROM {self._table} AS record WHERE {searched} AND NOT EXISTS (
                            SELECT 1 FROM {self._vectors} WHERE doc = record.doc AND model = ?))
                    ORDER BY {newest} DESC)""",
            (model,),
        ).get
        docs: list[int] = json.loads(found)
        return docs

    def add_vectors(self, model: str, vectors: Sequence[StoredVector]) -> None:
        """Store the vectors, skipping documents that have been changed or deleted meanwhile."""
        self._connection.executemany(
            f"""INSERT OR IGNORE INTO {self._vectors} (doc, model, vector)
                SELECT doc, ?, ? FROM {self._table} WHERE doc = ? AND state != 'purged'""",
            [(model, each.vector, each.doc) for each in vectors],
        )
        if with_parts := [(x.parts, x.doc, model) for x in vectors if x.parts]:
            self._connection.executemany(
                f"""INSERT OR IGNORE INTO {self._parts}
                    SELECT n, ? FROM {self._vectors} WHERE doc = ? AND model = ?""",
                with_parts,
            )

    def docs_with_parts(self) -> frozenset[int]:
        query = f"""SELECT json_group_array(doc) FROM {self._vectors}
                    WHERE n IN (SELECT n FROM {self._parts})"""
        return frozenset(json.loads(self._connection.execute(query).get))

    def part_vectors(self, model: str, docs: Sequence[int]) -> dict[int, bytes]:
        """Return the `parts` of those of the documents that have some."""
        rows = self._connection.execute(
            f"""SELECT doc, parts FROM json_each(?) CROSS JOIN {self._vectors} ON doc = value
                CROSS JOIN {self._parts} USING (n) WHERE model = ?""",
            (json.dumps(docs), model),
        )
        return dict(rows)

    def last_vector_row(self) -> int:
        query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        return int(self._connection.execute(query, (self._vectors,)).get or 0)

    def vectors_between(self, model: str, after: int, last: int) -> Iterator[VectorBlock]:
        """Yield a row range's vectors in blocks."""
        for start in range(after, last, _VECTORS_PER_READ):
            bindings = start, min(start + _VECTORS_PER_READ, last), model
            yield self._block(f"{self._vectors} WHERE n > ? AND n <= ? AND model = ?", bindings)

    def vectors_of(self, model: str, after: int, doc_ids: Sequence[int]) -> VectorBlock:
        """Return these documents' vectors in the rows `after` that one."""
        source = f"json_each(?) CROSS JOIN {self._vectors} ON doc = value WHERE model = ? AND n > ?"
        return self._block(source, (json.dumps(sorted(doc_ids)), model, after))

    def vectors_in_rows(self, row_ids: Sequence[int]) -> VectorBlock:
        source = f"json_each(?) CROSS JOIN {self._vectors} ON n = value"
        return self._block(source, (json.dumps(sorted(row_ids)),))

    def drop_other_models(self, model: str) -> None:
        self._connection.execute(f"DELETE FROM {self._vectors} WHERE model != ?", (model,))

    def _delete(self, docs: Sequence[int]) -> None:
        self._flush_batch()
        for table, key in ((self._terms, "rowid"), (self._vectors, "doc")):
            self._connection.executemany(
                f"DELETE FROM {table} WHERE {key} = ?", [(doc,) for doc in sorted(docs)]
            )

    def _set_secure_delete(self, is_on: bool) -> None:
        query = f"INSERT INTO {self._terms} ({self._terms}, rank) VALUES ('secure-delete', ?)"
        self._connection.execute(query, (is_on,))

    def _block(self, source: str, bindings: tuple[str | int, ...]) -> VectorBlock:
        row_ids, docs, vectors = self._connection.execute(
            f"""SELECT json_group_array(n), json_group_array(doc),
                CAST(group_concat(vector, '') AS BLOB) FROM {source}""",
            bindings,
        ).get
        return VectorBlock(json.loads(row_ids), json.loads(docs), vectors or b"")

    def _flush_batch(self) -> None:
        if self._batch:
            self._insert(sorted(self._batch.items()))
            self._batch.clear()

    @cached_property
    def _is_of_other_analyzer(self) -> bool:
        return IndexState(self._connection).is_of_other_analyzer(self.corpus)

    def _insert(self, rows: Sequence[tuple[int, str]]) -> None:
        if self._is_of_other_analyzer:
            IndexState(self._connection).mark_stale(self.corpus, min(doc for doc, _ in rows))
        self._connection.executemany(
            f"INSERT INTO {self._terms} (rowid, terms) VALUES (?, ?)", rows
        )
