"""Repairs the library: rebuilds its derived indexes, or salvages it when it is damaged."""

from typing import TYPE_CHECKING

from afterword.history.commits import index_commits
from afterword.history.excerpts.job import refresh_excerpts
from afterword.maintenance import model_setup, queue_when_busy
from afterword.maintenance.verify import (
    is_damaged,
    model_id_and_dimensions,
    model_responds,
    verify_ledger,
    verify_revision_log,
)
from afterword.records import Progress
from afterword.runtime.workspace import Workspace
from afterword.store.batched_write import BatchedWrite
from afterword.store.database import LOCK_WAIT_SECONDS
from afterword.store.reindex import Reindexer, discard_unverified

if TYPE_CHECKING:
    from afterword.store.salvage.report import SalvageReport


def salvage(workspace: Workspace, progress: Progress | None) -> "SalvageReport | None":
    """Salvage a damaged library, and store the queued saves. Returns None if it is intact."""
    from afterword.store.salvage import job

    runtime = workspace.runtime
    if not is_damaged(runtime.database):
        return None
    report = job.salvage(runtime.database, progress)
    queue_when_busy.store_all(runtime.locations, LOCK_WAIT_SECONDS)
    _refresh_derived(workspace, progress)
    return report


def rebuild(workspace: Workspace, progress: Progress | None) -> bool:
    """Rebuild the derived indexes. Returns False if there is no library.

    Raises LibraryDamaged, and changes nothing, if the source data is damaged.
    """
    runtime = workspace.runtime
    if not runtime.database.exists():
        return False
    embedder = runtime.embedder()
    can_embed = embedder is not None and model_responds(embedder)
    database, model = runtime.database, model_id_and_dimensions(embedder)
    with database.read() as tables:
        # Verify first, or altered text would be indexed as genuine.
        verify_revision_log(tables)
        verify_ledger(tables)
        derived = Reindexer(tables)
        is_exact = derived.is_current() and not derived.first_difference(*model)
    if is_exact:
        # A rebuild would write the same rows again, and keep other writers out for long.
        with BatchedWrite(database.write) as write:
            discard_unverified(write, vectors=can_embed)
    else:
        with database.write() as tables:
            Reindexer(tables).rebuild(*model, drop_vectors=can_embed)
    _refresh_derived(workspace, progress)
    return True


def _refresh_derived(workspace: Workspace, progress: Progress | None) -> None:
    """Bring the excerpts, commits and vectors up to date."""
    runtime = workspace.runtime
    refresh_excerpts(runtime.database)
    index_commits(runtime, workspace.cwd)
    if (embedder := runtime.embedder()) and model_responds(embedder):
        model_setup.embed_backlog(runtime, progress)
