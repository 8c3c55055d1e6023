"""Compares what is derived with its source, rebuilds it, and salvages a damaged library."""

from contextlib import suppress
from typing import TYPE_CHECKING

from afterword.errors import RESTORE_REMEDY, LibraryDamaged, ModelError
from afterword.history.commits import read_commits
from afterword.history.excerpts.job import catch_up
from afterword.maintenance import model_setup, queued_saves
from afterword.recall.semantic import Embedder
from afterword.runtime import Progress, Workspace, require_person
from afterword.store.database import LOCK_WAIT_SECONDS, Database
from afterword.store.reindex import CORPORA, Derived
from afterword.store.tables import OutOfTime, Tables

if TYPE_CHECKING:
    from afterword.store.salvage.report import Salvaged

_SAMPLED_VECTORS = 16
_LEAST_COSINE = 0.98


def require_sound_file(database: Database, seconds: float | None = None) -> None:
    """Check every page and b-tree, and note the verdict. Raises LibraryDamaged or OutOfTime."""
    try:
        with database.read() as tables, tables.within(seconds):
            tables.check_integrity()
    except LibraryDamaged:
        database.damage.write()
        raise
    # SQLite has not read the free pages, and may have had others in its cache.
    if database.check_pages(seconds):
        raise OutOfTime
    database.damage.remove()


def is_damaged(database: Database) -> bool:
    with suppress(LibraryDamaged):
        if database.exists():
            require_sound_file(database)
        return False
    return True


def require_sound_log(tables: Tables) -> None:
    if altered := tables.log.first_altered():
        raise LibraryDamaged(
            f"A revision of {altered} was altered or removed outside Afterword. {RESTORE_REMEDY}"
        )


def require_sound_ledger(tables: Tables) -> None:
    if altered := tables.ledger.first_altered():
        raise LibraryDamaged(
            f"The evidence ledger's {altered} was altered or removed outside Afterword. "
            f"{RESTORE_REMEDY}"
        )


def first_difference(tables: Tables, meaning: Embedder | None, *, embed: bool) -> str | None:
    """With `embed`, a sample of the records is embedded again and compared."""
    derived = Derived(tables)
    if difference := derived.first_difference(*_shape(meaning)):
        return difference
    if embed and meaning and answers(meaning):
        from afterword.recall.vectors import stored_cosine

        for corpus in CORPORA:
            stored = derived.sample_vectors(corpus, meaning.model.id, _SAMPLED_VECTORS)
            try:
                fresh = meaning.vectors_for(corpus, tables.corpus(corpus).by_docs(stored))
            except ModelError:
                return None  # That is for the model's own check to report.
            if any(stored_cosine(stored[doc], vector) < _LEAST_COSINE for doc, vector in fresh):
                return f"{corpus} vectors"
    return None


def salvage(workspace: Workspace, progress: Progress | None) -> "Salvaged | None":
    """None unless the file is damaged."""
    from afterword.store.salvage import job

    require_person(workspace.caller, "salvage the library")
    runtime = workspace.runtime
    if not is_damaged(runtime.database):
        return None
    report = job.salvage(runtime.database, progress)
    queued_saves.store_all(runtime.locations, LOCK_WAIT_SECONDS)
    _derive(workspace, progress)
    return report


def rebuild(workspace: Workspace, progress: Progress | None) -> bool:
    """False if there is no library. Raises LibraryDamaged, changing nothing, if a source is."""
    require_person(workspace.caller, "rebuild the indexes")
    runtime = workspace.runtime
    if not runtime.database.exists():
        return False
    meaning = runtime.embedder()
    can_embed = meaning is not None and answers(meaning)
    with runtime.database.write() as tables:
        # Or the altered text would be indexed as if it were true.
        require_sound_log(tables)
        require_sound_ledger(tables)
        Derived(tables).rebuild(*_shape(meaning), drop_vectors=can_embed)
    _derive(workspace, progress)
    return True


def _derive(workspace: Workspace, progress: Progress | None) -> None:
    runtime = workspace.runtime
    catch_up(runtime.database)
    read_commits(runtime, workspace.cwd)
    if (meaning := runtime.embedder()) and answers(meaning):
        model_setup.embed_backlog(runtime, progress)


def answers(meaning: Embedder) -> bool:
    return meaning.embed("Does the model answer?") is not None


def _shape(meaning: Embedder | None) -> tuple[str, int]:
    return (meaning.model.id, meaning.model.dimensions) if meaning else ("", 0)
