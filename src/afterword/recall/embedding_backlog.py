"""The embedding backlog: finds the records that lack a vector, and stores one for each."""

from collections.abc import Container, Iterator, Mapping
from itertools import islice

from afterword.recall.semantic import RECORD_TOKENS, Embedder
from afterword.records import Excerpt, Record
from afterword.store.database import Database
from afterword.store.search_index import Corpus, StoredVector
from afterword.store.tables import Tables

_BATCH_SIZE = 32
_HISTORY_CORPORA: tuple[Corpus, ...] = ("excerpt", "message")


class EmbeddingBacklog:
    """The records that have no vector of one embedder's model yet."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._model_id = embedder.model.id

    def size(self, tables: Tables) -> int:
        return sum(len(tables.corpus(x).index.unembedded(self._model_id)) for x in RECORD_TOKENS)

    def history_docs(self, tables: Tables) -> frozenset[tuple[Corpus, int]]:
        return frozenset((x, doc) for x in _HISTORY_CORPORA for doc in self._docs(tables, x))

    def embed(
        self, database: Database, *, history: bool = True, skip: Container[tuple[Corpus, int]] = ()
    ) -> Iterator[int]:
        """Embed the backlog, yielding the size of each stored batch.

        `skip` names documents. Raises ModelError or LibraryError; batches already stored are kept.
        """
        for corpus in RECORD_TOKENS:
            if history or corpus not in _HISTORY_CORPORA:
                with database.read() as tables:
                    pending = self._docs(tables, corpus)
                docs = (doc for doc in pending if (corpus, doc) not in skip)
                while batch := list(islice(docs, _BATCH_SIZE)):
                    self._embed_batch(database, corpus, batch)
                    yield len(batch)

    def drop_other_models(self, tables: Tables) -> None:
        """Delete the vectors of other models, which those of this one have replaced."""
        for corpus in RECORD_TOKENS:
            tables.corpus(corpus).index.drop_other_models(self._model_id)

    def _docs(self, tables: Tables, corpus: Corpus) -> list[int]:
        index = tables.corpus(corpus).index
        version = (self._model_id, index.last_vector_row(), tables.version(corpus))
        return tables.cache.get(
            ("backlog", corpus), version, lambda: index.unembedded(self._model_id)
        )

    def _embed_batch(self, database: Database, corpus: Corpus, docs: list[int]) -> None:
        with database.read() as tables:
            records = tables.corpus(corpus).by_docs(docs)
        vectors = self._embedder.vectors_for(corpus, records)
        priors = self._priors(records, vectors) if corpus == "excerpt" else {}
        # A vector that a power cut loses is in the backlog again.
        with database.write(durable=False) as tables:
            # A purge may have redacted one meanwhile.
            stored = tables.corpus(corpus).by_docs(docs)
            unchanged = {
                doc for doc, x in stored.items() if doc in records and x.text == records[doc].text
            }
            tables.corpus(corpus).index.add_vectors(
                self._model_id, [x for x in vectors if x.doc in unchanged]
            )
            tables.excerpts.set_priors(priors)

    def _priors(
        self, records: Mapping[int, Record], vectors: list[StoredVector]
    ) -> dict[int, float]:
        from afterword.recall.excerpts.priors import prior_logit
        from afterword.recall.vectors import dequantize

        is_fitted = self._embedder.is_fitted
        return {
            doc: prior_logit(record, dequantize(vector).tolist() if is_fitted else None)
            for doc, vector, _ in vectors
            if isinstance(record := records[doc], Excerpt)
        }
