"""The embedder: turns queries and records into vectors, and caches the stored vectors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

from afterword.errors import ModelError
from afterword.records import Memory, PublishedMemory, Record
from afterword.settings import DEFAULT_MODEL
from afterword.store.database import Database
from afterword.store.memory_queries import searchable_text
from afterword.store.search_index import Corpus, StoredVector
from afterword.store.tables import Tables

if TYPE_CHECKING:
    from afterword.embedding import InstalledModel
    from afterword.embedding.factory import AnyEncoder, EncoderMode
    from afterword.recall.vectors import VectorCache

QUERY_TOKENS = 128
RECORD_TOKENS: Mapping[Corpus, int] = {
    "memory": 256,
    "passage": 256,
    "excerpt": 256,
    "message": 128,
}
"""How many tokens of a record are embedded, by corpus. Backlogs are embedded in this order."""

LOAD_WAIT_SECONDS = 60.0
HOST_WAIT_SECONDS = 2.0
"""Enough to load the model on a slow machine, and within a host's default wait for recall."""
HOOK_WAIT_SECONDS = 0.5
"""Enough for the serving engine to reload an idle model on a lightly loaded machine."""

_MAX_ONE_SHOT_VECTORS = 5000
_VECTORS_WAIT_SECONDS = 0.05
_RECENT_QUERIES = 16
# The name alone is not enough, since any folder can be installed under it.
_FITTED_MODEL = DEFAULT_MODEL, 384


class Embedder:
    """Embeds queries and records with one model, and owns a vector cache for each corpus.

    With `use` "own" it waits for the model and the vectors to load. A host's turn waits briefly,
    and then falls back on keywords.
    """

    def __init__(self, model: "InstalledModel", encoder: "AnyEncoder", use: "EncoderMode") -> None:
        self.model = model
        self.last_error: str | None = None
        """The model error that kept the last query from being embedded, if any."""
        self._waits_for_load = use == "own"
        self._is_one_shot = use == "connect"
        self._wait_seconds = _wait_seconds(use)
        self._is_unloaded = False
        self._encoder = encoder
        self._caches: dict[Corpus, VectorCache] = {}
        self._recent: Mapping[int, bytes] = {}
        """The vectors of the latest queries, by a hash, so that no text is kept."""

    def close(self) -> None:
        self._encoder.close()

    def warm_up(self) -> None:
        self._encoder.start()

    @property
    def is_fitted(self) -> bool:
        """Whether this is the model that the fitted weights were trained on."""
        return (self.model.name, self.model.dimensions) == _FITTED_MODEL

    @property
    def is_loaded(self) -> bool:
        return self._encoder.ready

    def stop_waiting(self) -> None:
        """Have queries go without a vector until the model has loaded."""
        self._is_unloaded = True

    @property
    def is_available(self) -> bool:
        """Whether a query can expect a vector."""
        if self._is_one_shot:
            return not self.last_error and self._encoder.ready
        return not self._is_unloaded

    def embed(self, text: str) -> bytes | None:
        """Return a query's vector, or None if the model is late or fails."""
        return self.embed_async(text)()

    def embed_async(self, text: str, *, is_repeated: bool = False) -> Callable[[], bytes | None]:
        """Start `embed` in the model's process, to overlap with keyword search.

        The result waits for it. A text that `is_repeated` gets its recent vector, if it has one.
        """
        if is_repeated and (vector := self._recent.get(hash(text))):
            return lambda: vector
        if self._is_one_shot and not self._encoder.ready:
            return lambda: None
        # Only one query waits in vain for a model that is slow to load.
        if self._is_unloaded and not self._encoder.ready:
            self._encoder.start()
            return lambda: None
        self._is_unloaded = False
        try:
            pending = self._encoder.submit(
                text, max_tokens=QUERY_TOKENS, timeout=self._wait_seconds
            )
        except ModelError as error:
            self._note_failure(error)
            return lambda: None
        return cache(lambda: self._wait_for(text, pending))

    def _wait_for(self, text: str, pending: Callable[[], bytes]) -> bytes | None:
        try:
            vector = pending()
        except ModelError as error:
            self._note_failure(error)
            return None
        self.last_error = None
        # Replaced and never changed, since a job's thread may drop it at any moment.
        self._recent = dict([*self._recent.items(), (hash(text), vector)][-_RECENT_QUERIES:])
        return vector

    def _note_failure(self, error: ModelError) -> None:
        self._is_unloaded = not (self._waits_for_load or self._is_one_shot or self._encoder.ready)
        self.last_error = None if self._is_unloaded else str(error)

    @contextmanager
    def vectors(
        self, tables: Tables, corpus: Corpus, shortlist: Callable[[], Sequence[int]] | None = None
    ) -> Iterator["VectorCache | None"]:
        """Lock, refresh and yield the corpus's vector cache, or None if it is still loading.

        For a large corpus, a one-shot process loads only the vectors of the `shortlist` documents.
        """
        from afterword.recall.vectors import VectorCache  # Keyword search never loads numpy.

        cache, edition = self._caches.get(corpus), tables.generation()
        if cache is None or cache.source != edition:
            if cache is not None:
                self._recent = {}  # A query may have had text that is now purged.
            cache = VectorCache(self.model.id, self.model.dimensions, edition)
            self._caches[corpus] = cache
        seconds = LOAD_WAIT_SECONDS if self._waits_for_load else _VECTORS_WAIT_SECONDS
        if not cache.lock.acquire(timeout=seconds):
            yield None
            return
        try:
            index = tables.corpus(corpus).index
            is_too_large = self._is_one_shot and index.last_vector_row() > _MAX_ONE_SHOT_VECTORS
            cache.refresh(index, shortlist() if shortlist and is_too_large else None)
            yield cache
        finally:
            cache.lock.release()

    def load_vectors(self, database: Database, corpora: Iterable[Corpus] = RECORD_TOKENS) -> None:
        """Preload the vector caches, so that no query has to."""
        for corpus in corpora:
            with database.read() as tables, self.vectors(tables, corpus):
                pass

    def vectors_for(self, corpus: Corpus, records: Mapping[int, Record]) -> list[StoredVector]:
        """Embed records, by document. Raises ModelError."""
        from afterword.recall.trigger_vectors import MAX_EMBEDDED_TRIGGERS, mean_vector
        from afterword.recall.vectors import quantize

        def texts_of(record: Record) -> list[str]:
            if isinstance(record, Memory | PublishedMemory) and record.triggers:
                text = searchable_text(replace(record, triggers=()))
                return [text, *record.triggers[:MAX_EMBEDDED_TRIGGERS]]
            return [searchable_text(record)]

        texts = {doc: texts_of(record) for doc, record in records.items()}
        distinct = list(dict.fromkeys(chain.from_iterable(texts.values())))
        vectors = self._encoder.encode(
            distinct, max_tokens=RECORD_TOKENS[corpus], timeout=LOAD_WAIT_SECONDS
        )
        by_text, stored = dict(zip(distinct, vectors, strict=True)), []
        for doc, each in texts.items():
            own, *triggers = parts = [by_text[text] for text in each]
            if triggers:
                mean = mean_vector(own, triggers)
                stored.append(StoredVector(doc, quantize(mean), b"".join(map(quantize, parts))))
            else:
                stored.append(StoredVector(doc, quantize(own)))
        return stored


def _wait_seconds(use: "EncoderMode") -> float:
    return {"own": LOAD_WAIT_SECONDS, "share": HOST_WAIT_SECONDS, "connect": HOOK_WAIT_SECONDS}[use]
