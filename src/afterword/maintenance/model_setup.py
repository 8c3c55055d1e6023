"""Installs the embedding model, and backfills missing vectors."""

from collections.abc import Collection
from pathlib import Path

from afterword.embedding import InstalledModel, install_model
from afterword.errors import InvalidInput
from afterword.history.excerpts.job import refresh_excerpts
from afterword.recall.embedding_backlog import EmbeddingBacklog
from afterword.recall.excerpts.reversal_job import refresh_reversals
from afterword.records import Progress
from afterword.runtime.resources import NO_MODEL, Runtime
from afterword.store.search_index import Corpus

LONG_BACKLOG = 2000


def install(runtime: Runtime, source: Path | None, progress: Progress | None) -> InstalledModel:
    """Install the model that the settings name, and embed the library with it."""
    name = runtime.layers().resolve().model
    if name.lower() == NO_MODEL:
        raise InvalidInput(
            'The setting `model` is "none". Unset it, and AFTERWORD_MODEL, to use a model.'
        )
    model = install_model(name, runtime.locations.models_dir, source=source, progress=progress)
    embed_backlog(runtime, progress)
    if embedder := runtime.embedder():
        with runtime.database.write() as tables:
            EmbeddingBacklog(embedder).drop_other_models(tables)
    return model


def long_backlog(runtime: Runtime) -> frozenset[tuple[Corpus, int]]:
    """Return the unembedded history documents if there are too many to embed inline, else none."""
    if embedder := runtime.embedder():
        with runtime.database.read() as tables:
            docs = EmbeddingBacklog(embedder).history_docs(tables)
        if len(docs) > LONG_BACKLOG:
            return docs
    return frozenset()


def embed_backlog(
    runtime: Runtime, progress: Progress | None, skip: Collection[tuple[Corpus, int]] = ()
) -> None:
    """Embed the records that lack a vector from the current model, if any. Raises ModelError."""
    refresh_excerpts(runtime.database)
    if embedder := runtime.embedder():
        with runtime.database.read() as tables:
            total = EmbeddingBacklog(embedder).size(tables) - len(skip)
        done = 0
        for batch in EmbeddingBacklog(embedder).embed(runtime.database, skip=skip):
            done += batch
            if progress:
                progress("Embedding", done, max(total, done))
    refresh_reversals(runtime.database, embedder)
