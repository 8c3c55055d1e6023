"""Integrity checks of the library's file, its hash chains and its derived indexes."""

from contextlib import suppress

from afterword.errors import RESTORE_REMEDY, LibraryDamaged, ModelError
from afterword.recall.semantic import Embedder
from afterword.store.database import Database
from afterword.store.reindex import CORPORA, Reindexer
from afterword.store.tables import QueryTimeout, Tables

_SAMPLED_VECTORS = 16
_MIN_COSINE = 0.98


def verify_file(database: Database, seconds: float | None = None) -> None:
    """Check every page and b-tree, and update the damage marker.

    Raises LibraryDamaged or OutOfTime.
    """
    try:
        with database.read() as tables, tables.timeout(seconds):
            tables.check_integrity()
    except LibraryDamaged:
        database.damage.write()
        raise
    # SQLite's check skips free pages, and may have read others from its cache.
    if database.check_pages(seconds):
        raise QueryTimeout
    database.damage.remove()


def is_damaged(database: Database) -> bool:
    with suppress(LibraryDamaged):
        if database.exists():
            verify_file(database)
        return False
    return True


def verify_revision_log(tables: Tables) -> None:
    """Raise LibraryDamaged if the revision log fails verification."""
    if altered := tables.revision_log.first_altered():
        raise LibraryDamaged(
            f"A revision of {altered} was altered or removed outside Afterword. {RESTORE_REMEDY}"
        )


def verify_ledger(tables: Tables) -> None:
    """Raise LibraryDamaged if the evidence ledger fails verification."""
    if altered := tables.ledger.first_altered():
        raise LibraryDamaged(
            f"The evidence ledger's {altered} was altered or removed outside Afterword. "
            f"{RESTORE_REMEDY}"
        )


def first_difference(tables: Tables, embedder: Embedder | None, *, embed: bool) -> str | None:
    """Return the name of the first derived data that differs from its source, or None.

    With `embed`, a sample of the records is embedded again and compared.
    """
    derived = Reindexer(tables)
    if difference := derived.first_difference(*model_id_and_dimensions(embedder)):
        return difference
    if embed and embedder and model_responds(embedder):
        from afterword.recall.vectors import quantized_cosine

        for corpus in CORPORA:
            stored = derived.sample_vectors(corpus, embedder.model.id, _SAMPLED_VECTORS)
            try:
                fresh = embedder.vectors_for(corpus, tables.corpus(corpus).by_docs(stored))
            except ModelError:
                return None  # The model's own health check reports this.
            if any(quantized_cosine(stored[x.doc], x.vector) < _MIN_COSINE for x in fresh):
                return f"{corpus} vectors"
    return None


def model_responds(embedder: Embedder) -> bool:
    """Whether the model returns an embedding for a test text."""
    return embedder.embed("Does the model answer?") is not None


def model_id_and_dimensions(embedder: Embedder | None) -> tuple[str, int]:
    return (embedder.model.id, embedder.model.dimensions) if embedder else ("", 0)
