"""The derived indexes of one corpus: its terms and its vectors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import apsw

from afterword.store.sessions import USER_BIT
from afterword.text.terms import terms

Bindings = Mapping[str, str | float | None]

_MOST_SINGLE_REMOVALS = 1000


def any_term(some_terms: Iterable[str]) -> str:
    """An FTS query. A term holds no quotation mark, so in quotes it is never syntax."""
    return " OR ".join(f'"{term}"' for term in some_terms)


class Index:
    def __init__(
        self, connection: apsw.Connection, corpus: Literal["memory", "message"], table: str
    ) -> None:
        self._connection = connection
        self.corpus = corpus
        self._table = table

    @property
    def source(self) -> object:
        """Changes when the library is opened anew, so a cache knows to start over."""
        return self._connection

    def add(self, doc: int, text: str) -> None:
        self._connection.execute(
            f"INSERT INTO {self.corpus}_terms (rowid, terms) VALUES (?, ?)",
            (doc, " ".join(terms(text))),
        )

    def remove(self, docs: Sequence[int]) -> None:
        """Leave no trace of the documents' terms in the index."""
        index, execute = f"{self.corpus}_terms", self._connection.execute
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
        self._connection.execute(f"DELETE FROM {self.corpus}_vectors WHERE doc = ?", (doc,))

    def match(
        self, any_of: Iterable[str], condition: str, bindings: Bindings, limit: int
    ) -> dict[int, float]:
        """The BM25 scores of the best documents that meet `condition` and hold any of the terms."""
        query = any_term(any_of)
        if not query:
            return {}
        index = f"{self.corpus}_terms"
        rows = self._connection.execute(
            f"""SELECT doc, -bm25({index}) AS score FROM {index}
                CROSS JOIN {self._table} ON doc = {index}.rowid
                WHERE {index} MATCH :query AND {condition}
                ORDER BY score DESC, doc DESC LIMIT :limit""",
            {**bindings, "query": query, "limit": limit},
        )
        return dict(rows)

    def docs(self, condition: str, bindings: Bindings) -> list[int]:
        rows = self._connection.execute(
            f"SELECT doc FROM {self._table} WHERE doc IS NOT NULL AND {condition}", bindings
        )
        return [doc for (doc,) in rows]

    def size(self) -> int:
        return int(
            self._connection.execute(f"SELECT count(*) FROM {self.corpus}_terms_docsize").get
        )

    def frequencies(self, some_terms: Iterable[str]) -> dict[str, int]:
        """In how many documents each term occurs."""
        query = f"SELECT doc FROM {self.corpus}_vocabulary WHERE term = ?"
        return {term: self._connection.execute(query, (term,)).get or 0 for term in some_terms}

    def unembedded(self, model: str) -> list[int]:
        """The documents that still need a vector of `model`: the person's words, then newest."""
        rows = self._connection.execute(
            f"""SELECT doc FROM {self._table} AS record
                WHERE state IN ('live', 'held') AND doc IS NOT NULL AND NOT EXISTS (
                    SELECT 1 FROM {self.corpus}_vectors WHERE doc = record.doc AND model = ?)
                ORDER BY doc & {USER_BIT if self.corpus == "message" else 0} DESC, doc DESC""",
            (model,),
        )
        return [doc for (doc,) in rows]

    def add_vectors(self, model: str, vectors: Sequence[tuple[int, bytes]]) -> None:
        """Keep the vectors whose documents have not changed or gone in the meantime."""
        self._connection.executemany(
            f"""INSERT OR IGNORE INTO {self.corpus}_vectors (doc, model, vector)
                SELECT doc, ?, ? FROM {self._table} WHERE doc = ? AND state != 'purged'""",
            [(model, vector, doc) for doc, vector in vectors],
        )

    def vectors_after(self, model: str, n: int) -> Iterator[tuple[int, int, bytes]]:
        """Row number, document and vector, for the rows added after row `n`."""
        return self._connection.execute(
            f"""SELECT n, doc, vector FROM {self.corpus}_vectors
                WHERE n > ? AND model = ? ORDER BY n""",
            (n, model),
        )

    def drop_other_models(self, model: str) -> None:
        self._connection.execute(f"DELETE FROM {self.corpus}_vectors WHERE model != ?", (model,))
