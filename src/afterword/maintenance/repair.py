"""Integrity checks, rebuilding of derived indexes, and salvage of a damaged library."""

from contextlib import suppress
from typing import TYPE_CHECKING

from afterword.errors import RESTORE_REMEDY, LibraryDamaged, ModelError
from afterword.history.commits import index_commits
from afterword.history.excerpts.job import refresh_excerpts
from afterword.maintenance import model_setup, queued_saves
from afterword.memory.permissions import require_person
from afterword.recall.semantic import Embedder
from afterword.records import Progress
from afterword.runtime.workspace import Workspace
from afterword.store.database import LOCK_WAIT_SECONDS, Database
from afterword.store.reindex import CORPORA, Reindexer
from afterword.store.tables import QueryTimeout, Tables

if TYPE_CHECKING:
    from afterword.store.salvage.report import SalvageReport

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
    if difference := derived.first_difference(*_model_id_and_dimensions(embedder)):
        return difference
    if embed and embedder and model_responds(embedder):
        from afterword.recall.vectors import quantized_cosine

        for corpus in CORPORA:
            stored = derived.sample_vectors(corpus, embedder.model.id, _SAMPLED_VECTORS)
            try:
                fresh = embedder.vectors_for(corpus, tables.corpus(corpus).by_docs(stored))
            except ModelError:
                return None  # The model's own health check reports this.
            if any(quantized_cosine(stored[doc], vector) < _MIN_COSINE for doc, vector in fresh):
                return f"{corpus} vectors"
    return None


def salvage(workspace: Workspace, progress: Progress | None) -> "SalvageReport | None":
    """Salvage a damaged library, and store the queued saves. Returns None if it is intact."""
    from afterword.store.salvage import job

    require_person(workspace.caller, "salvage the library")
    runtime = workspace.runtime
    if not is_damaged(runtime.database):
        return None
    report = job.salvage(runtime.database, progress)
    queued_saves.store_all(runtime.locations, LOCK_WAIT_SECONDS)
    _refresh_derived(workspace, progress)
    return report


def rebuild(workspace: Workspace, progress: Progress | None) -> bool:
    """Rebuild the derived indexes. Returns False if there is no library.

    Raises LibraryDamaged, and changes nothing, if the source data is damaged.
    """
    require_person(workspace.caller, "rebuild the indexes")
    runtime = workspace.runtime
    if not runtime.database.exists():
        return False
    embedder = runtime.embedder()
    can_embed = embedder is not None and model_responds(embedder)
    with runtime.database.write() as tables:
        # Verify first, or altered text would be indexed as genuine.
        verify_revision_log(tables)
        verify_ledger(tables)
        Reindexer(tables).rebuild(*_model_id_and_dimensions(embedder), drop_vectors=can_embed)
    _refresh_derived(workspace, progress)
    return True


def _refresh_derived(workspace: Workspace, progress: Progress | None) -> None:
    """Bring the excerpts, commits and vectors up to date."""
    runtime = workspace.runtime
    refresh_excerpts(runtime.database)
    index_commits(runtime, workspace.cwd)
    if (embedder := runtime.embedder()) and model_responds(embedder):
        model_setup.embed_backlog(runtime, progress)


def model_responds(embedder: Embedder) -> bool:
    """Whether the model returns an embedding for a test text."""
    return embedder.embed("Does the model answer?") is not None


def _model_id_and_dimensions(embedder: Embedder | None) -> tuple[str, int]:
    return (embedder.model.id, embedder.model.dimensions) if embedder else ("", 0)
