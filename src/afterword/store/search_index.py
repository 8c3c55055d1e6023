"""The derived indexes of one corpus: its terms and its vectors.

The term index only says which documents hold a term. How often made no difference to ranking.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

import apsw

from afterword.text.synonyms import concept_keys
from afterword.text.tokenize import terms

Bindings = Mapping[str, str | float | None]
Corpus = Literal["memory", "message", "passage", "excerpt"]

CONCEPT_MARK = "+"
"""Begins a trigger word that was generated from the glossary. No ordinary term begins so."""

_MOST_SINGLE_REMOVALS = 1000
_VECTORS_PER_READ = 512


def terms_with_triggers(text: str) -> tuple[list[str], int]:
    """What a memory or passage is indexed under, and how long it is in terms."""
    found = terms(text)
    return [*found, *(CONCEPT_MARK + key for key in concept_keys(text))], len(found)


class Index:
    def __init__(self, connection: apsw.Connection, corpus: Corpus, table: str) -> None:
        self._connection = connection
        self.corpus = corpus
        self._table = table
        self._terms = f"{corpus}_terms"
        self._vectors = f"{corpus}_vectors"
        self._gathered: dict[int, str] | None = None

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Write what the block adds in one go. The block must roll nothing back but as a whole.

        Any other write between two documents makes FTS5 write a segment, and later merge it.
        """
        self._gathered = {}
        try:
            yield
            self._write_gathered()
        finally:
            self._gathered = None

    def add(self, doc: int, some_terms: Iterable[str], prefix: str = "") -> None:
        words = prefix + f" {prefix}".join(set(some_terms))
        if self._gathered is None:
            self._insert([(doc, words)])
        else:
            self._gathered[doc] = words

    def remove(self, docs: Sequence[int]) -> None:
        """Leave no trace of the documents' terms in the index."""
        self._write_gathered()
        index, execute = self._terms, self._connection.execute
        # Past a point, rewriting the whole index is quicker than cutting each term out of it.
        is_bulk = len(docs) > _MOST_SINGLE_REMOVALS
        if is_bulk:
            execute(f"INSERT INTO {index} ({index}, rank) VALUES ('secure-delete', 0)")
        for doc in sorted(docs):
            execute(f"DELETE FROM {index} WHERE rowid = ?", (doc,))
            self.remove_vectors(doc)
        if is_bulk:
            execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
            execute(f"INSERT INTO {index} ({index}, rank) VALUES ('secure-delete', 1)")

    def remove_vectors(self, doc: int) -> None:
        self._connection.execute(f"DELETE FROM {self._vectors} WHERE doc = ?", (doc,))

    def holders(self, term: str, most: int = -1) -> list[int]:
        """The documents that hold the term, or the newest `most` of them."""
        self._write_gathered()
        # One row of JSON crosses into Python far quicker than a row for each document.
        found = self._connection.execute(
            f"""SELECT json_group_array(rowid) FROM (SELECT rowid FROM {self._terms}(?)
                ORDER BY rowid {"ASC" if most < 0 else "DESC"} LIMIT ?)""",
            # A term holds no quotation mark, so in quotes it is never syntax.
            (f'"{term}"', most),
        ).get
        docs: list[int] = json.loads(found)
        return docs

    def frequencies(self, some_terms: Iterable[str]) -> dict[str, int]:
        """In how many documents each term occurs, for those that do."""
        self._write_gathered()
        rows = self._connection.execute(
            f"""SELECT term, doc FROM json_each(?) CROSS JOIN {self.corpus}_vocabulary
                ON term = value""",
            (json.dumps(list(some_terms)),),
        )
        return dict(rows)

    def unembedded(self, model: str) -> list[int]:
        """The documents that still need a vector of `model`, newest first."""
        newest = "time" if self.corpus in ("message", "excerpt") else "doc"
        searched = "kind != 'hand-off'" if self.corpus == "excerpt" else "doc NOT NULL"
        found = self._connection.execute(
            f"""SELECT json_group_array(doc) FROM (
                    SELECT doc FROM {self._table} WHERE state IN ('live', 'held') AND {searched}
                    AND doc NOT IN (SELECT doc FROM {self._vectors} WHERE model = ?)
                    ORDER BY {newest} DESC)""",
            (model,),
        ).get
        docs: list[int] = json.loads(found)
        return docs

    def add_vectors(self, model: str, vectors: Sequence[tuple[int, bytes]]) -> None:
        """Keep the vectors whose documents have not changed or gone in the meantime."""
        self._connection.executemany(
            f"""INSERT OR IGNORE INTO {self._vectors} (doc, model, vector)
                SELECT doc, ?, ? FROM {self._table} WHERE doc = ? AND state != 'purged'""",
            [(model, vector, doc) for doc, vector in vectors],
        )

    def last_vector_row(self) -> int:
        query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        return int(self._connection.execute(query, (self._vectors,)).get or 0)

    def vectors_between(self, model: str, after: int, last: int) -> Iterator[tuple[str, bytes]]:
        """In blocks: the documents as a JSON list, and their vectors end to end."""
        for start in range(after, last, _VECTORS_PER_READ):
            docs, vectors = self._connection.execute(
                f"""SELECT json_group_array(doc), CAST(group_concat(vector, '') AS BLOB)
                    FROM {self._vectors} WHERE n > ? AND n <= ? AND model = ?""",
                (start, min(start + _VECTORS_PER_READ, last), model),
            ).get
            if vectors:
                yield docs, vectors

    def vectors_of(
        self, model: str, after: int, some_docs: Sequence[int]
    ) -> Iterator[tuple[str, bytes]]:
        """Like `vectors_between`, for these documents only."""
        docs, vectors = self._connection.execute(
            f"""SELECT json_group_array(doc), CAST(group_concat(vector, '') AS BLOB)
                FROM json_each(?) CROSS JOIN {self._vectors} ON doc = value
                WHERE model = ? AND n > ?""",
            (json.dumps(sorted(some_docs)), model, after),
        ).get
        if vectors:
            yield docs, vectors

    def drop_other_models(self, model: str) -> None:
        self._connection.execute(f"DELETE FROM {self._vectors} WHERE model != ?", (model,))

    def _write_gathered(self) -> None:
        if self._gathered:
            self._insert(sorted(self._gathered.items()))
            self._gathered.clear()

    def _insert(self, rows: Sequence[tuple[int, str]]) -> None:
        self._connection.executemany(
            f"INSERT INTO {self._terms} (rowid, terms) VALUES (?, ?)", rows
        )
