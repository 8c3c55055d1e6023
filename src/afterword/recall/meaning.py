"""Recall by meaning: embeds queries and records, and compares them."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from afterword.errors import ModelError
from afterword.recall.encoder import Encoder, InstalledModel
from afterword.store.database import Database
from afterword.store.index import Index
from afterword.store.memories import searchable_text
from afterword.store.tables import Tables

if TYPE_CHECKING:
    from afterword.recall.vectors import VectorCache

QUERY_TOKENS = 128
MEMORY_TOKENS = 256
MESSAGE_TOKENS = 128
LOAD_WAIT_SECONDS = 60.0
HOST_WAIT_SECONDS = 1.0
_BATCH = 32


class Meaning:
    """With `patient` it waits for the model to load. A host's turn never does."""

    def __init__(self, model: InstalledModel, *, patient: bool) -> None:
        self.model = model
        self.fault: str | None = None
        """Why the last query could not be embedded, if the model is at fault."""
        self._patient = patient
        self._encoder = Encoder(model)
        self._caches: dict[str, VectorCache] = {}

    def close(self) -> None:
        self._encoder.close()

    def warm_up(self) -> None:
        self._encoder.start()

    def embed(self, text: str) -> bytes | None:
        """The vector of a query, or None if keywords have to do for now."""
        try:
            if not self._patient and not self._encoder.ready:
                self._encoder.start()
                return None
            timeout = LOAD_WAIT_SECONDS if self._patient else HOST_WAIT_SECONDS
            (vector,) = self._encoder.encode([text], max_tokens=QUERY_TOKENS, timeout=timeout)
        except ModelError as error:
            self.fault = str(error)
            return None
        self.fault = None
        return vector

    def cosines(self, index: Index, query: bytes, docs: Sequence[int]) -> dict[int, float]:
        from afterword.recall.vectors import VectorCache  # Keyword search never loads numpy.

        cache = self._caches.get(index.corpus)
        if cache is None or cache.source is not index.source:
            cache = VectorCache(self.model.id, self.model.dimensions, index.source)
            self._caches[index.corpus] = cache
        return cache.cosines(index, query, docs)

    def backlog(self, tables: Tables) -> int:
        """How many records have no vector of this model yet."""
        return sum(len(index.unembedded(self.model.id)) for index in _indexes(tables))

    def embed_backlog(
        self, database: Database, *, history: bool = True, skip: Container[int] = ()
    ) -> Iterator[int]:
        """Embed what lacks a vector, memories first, yielding the size of each stored batch.

        Raises ModelError or LibraryError. What was stored until then is kept.
        """
        with database.reading() as tables:
            memories = tables.memories.index.unembedded(self.model.id)
            messages = tables.messages.index.unembedded(self.model.id) if history else []
        for docs in _batches(memories):
            with database.reading() as tables:
                found = tables.memories.by_docs(docs)
            texts = {doc: searchable_text(memory) for doc, memory in found.items()}
            vectors = self._vectors(texts, MEMORY_TOKENS)
            with database.writing() as tables:
                tables.memories.index.add_vectors(self.model.id, vectors)
            yield len(docs)
        for docs in _batches([doc for doc in messages if doc not in skip]):
            with database.reading() as tables:
                texts = {doc: each.text for doc, each in tables.messages.by_docs(docs).items()}
            vectors = self._vectors(texts, MESSAGE_TOKENS)
            with database.writing() as tables:
                tables.messages.index.add_vectors(self.model.id, vectors)
            yield len(docs)

    def drop_other_models(self, tables: Tables) -> None:
        for index in _indexes(tables):
            index.drop_other_models(self.model.id)

    def _vectors(self, texts: dict[int, str], max_tokens: int) -> list[tuple[int, bytes]]:
        from afterword.recall.vectors import compact

        # One text a call, so that a query never waits behind a whole batch.
        return [
            (doc, compact(vector))
            for doc, text in texts.items()
            for vector in self._encoder.encode(
                [text], max_tokens=max_tokens, timeout=LOAD_WAIT_SECONDS
            )
        ]


def _indexes(tables: Tables) -> tuple[Index, Index]:
    return tables.memories.index, tables.messages.index


def _batches(docs: list[int]) -> Iterator[list[int]]:
    remaining = iter(docs)
    return iter(lambda: list(islice(remaining, _BATCH)), [])
