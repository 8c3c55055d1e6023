"""`afterword status`: a quick summary of the library, the project, the model and sync."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from afterword.embedding import runtime_available
from afterword.errors import HealthState, LibraryError
from afterword.locations import Locations, default_tencentdb_path
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.review import count_waiting
from afterword.projects.link_hints import link_hint
from afterword.recall.embedding_backlog import EmbeddingBacklog
from afterword.runtime.resources import NO_MODEL, Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables
from afterword.text.plurals import counted

if TYPE_CHECKING:
    from afterword.projects.tencentdb_sources import TencentDBHealth

_SCAN_SECONDS, _HOST_SCAN_SECONDS = 5.0, 0.3


@dataclass(frozen=True)
class SyncStatus:
    """The state of sync with the remote."""

    target: str
    history: bool
    waiting: int
    """The changes, and with `history` the messages, that the remote does not have yet."""
    conflicts: int
    synced: datetime | None
    failure: str | None
    warning: str | None
    """What to do about devices on the remote whose key this one does not have."""

    @property
    def summary(self) -> str:
        when = (
            f"last synced {self.synced.astimezone():%Y-%m-%d %H:%M}"
            if self.synced
            else "never synced"
        )
        waiting = counted(self.waiting, "change waits", "changes wait")
        conflicts = f" {counted(self.conflicts, 'conflict waits', 'conflicts wait')} for review."
        summary = f"{self.target}: {when}, {waiting} to be sent."
        if self.conflicts:
            summary += conflicts
        return f"{summary} {self.warning}" if self.warning else summary


@dataclass(frozen=True)
class DistillStatus:
    """Whether the person's model takes notes, what that has cost today, and why it fails."""

    is_on: bool
    spent_today: int
    daily_limit: int
    queued: int
    """This project's sessions that wait for their end, for the limit or for a retry."""
    failures: tuple[str, ...]
    """For each host whose latest request failed, the cause."""
    is_at_limit: bool = False

    @property
    def summary(self) -> str:
        parts = [f"{self.spent_today:,} of {self.daily_limit:,} tokens spent today."]
        parts += ["The daily limit holds back the rest."] * self.is_at_limit
        if self.queued:
            parts.append(f"{counted(self.queued, 'session waits', 'sessions wait')} for notes.")
        if self.failures:
            later = "It is tried again later, or now by" if self.queued else "To try again, run"
            parts += [*self.failures, f"{later} `afterword distill`."]
        return " ".join(parts)


@dataclass(frozen=True)
class ModelStatus:
    """Whether the embedding model is usable, and the remedy if it is not."""

    name: str
    state: HealthState
    detail: str
    remedy: str | None = None
    installable: bool = False


@dataclass(frozen=True, kw_only=True)
class Status:
    """What `Library.status` reports."""

    library: str
    state: HealthState
    """`not connected` before the first write. A LibraryError's message is in `fault`."""
    fault: str | None = None
    project: str
    mode: str
    strict: bool
    acting_as: str
    model: ModelStatus
    memories: int = 0
    pending: int = 0
    messages: int = 0
    link_hint: str | None = None
    """For a person: a hint that this checkout may belong to another project."""
    remote_hint: str | None = None
    unembedded: int = 0
    """Records that are found by keyword only, until they have a vector of the current model."""
    read_only: str | None = None
    """Why nothing can be saved, on a full disk or in a read-only folder."""
    unchecked_pages: int = 0
    """The pages of a very large library that there was no time to authenticate."""
    sync: SyncStatus | None = None
    distill: DistillStatus | None = None
    """None if it is off, and has spent nothing today."""
    legacy: "tuple[TencentDBHealth, ...]" = ()


def report(
    workspace: Workspace, scan_seconds: float = _SCAN_SECONDS, *, counts_backlog: bool = True
) -> Status:
    from afterword.recall.sources.remote import unused_endpoint_hint

    runtime = workspace.runtime
    layers = runtime.layers()
    status = Status(
        library=str(runtime.locations.library),
        state="not connected",
        project=workspace.locate(layers).name,
        mode=layers.resolve().mode,
        strict=layers.resolve().strict,
        acting_as=workspace.caller.author,
        model=model_status(runtime),
    )
    try:
        status = replace(status, legacy=tencentdb_status(workspace))
        status = replace(status, remote_hint=unused_endpoint_hint(workspace.settings()))
        if not runtime.database.exists():
            return status
        if not workspace.caller.is_agent and (hint := link_hint(workspace)):
            status = replace(status, link_hint=hint.text)
        unchecked = runtime.database.check_pages(
            scan_seconds if runtime.mode == "cli" else _HOST_SCAN_SECONDS
        )
        runtime.database.require_undamaged()
        status = replace(status, read_only=runtime.database.read_only_reason())
        with workspace.read_unchecked() as txn:
            tables, view = txn.tables, txn.whole_project
            embedder = runtime.embedder() if counts_backlog else None
            return replace(
                status,
                state="ok",
                project=(view.project and tables.projects.name(view.project)) or status.project,
                mode=txn.settings.mode,
                strict=txn.settings.strict,
                memories=tables.memories.count_recallable(view),
                pending=count_waiting(txn),
                messages=tables.messages.count(view),
                unembedded=EmbeddingBacklog(embedder).size(tables) if embedder else 0,
                unchecked_pages=unchecked,
                sync=sync_status(tables),
                distill=_distill_status(txn),
            )
    except LibraryError as error:
        return replace(status, state=error.state, fault=str(error))


def hook_failures(locations: Locations) -> list[str]:
    """Return the latest failure of each hook that has not succeeded since."""
    failures = []
    for file in sorted(locations.hook_failures.glob("*.txt")):
        with suppress(OSError):
            failures.append(file.read_text(encoding="utf-8", errors="replace"))
    return failures


def model_status(runtime: Runtime) -> ModelStatus:
    name = runtime.layers().resolve().model
    if runtime.embedder():
        return ModelStatus(name, "ok", "Recall is by keyword and by meaning.")
    is_off = name.lower() == NO_MODEL
    if is_off:
        cause, remedy = 'the setting `model` is "none"', "Unset it to recall by meaning."
    elif runtime_available():
        cause, remedy = "the model is not installed", "`afterword model install` adds it."
    else:
        cause, remedy = "this Python has no onnxruntime", "Install Afterword with one that has."
    detail = f"Recall is by keyword only, because {cause}."
    return ModelStatus(name, "not connected", detail, remedy, not is_off and runtime_available())


def sync_status(tables: Tables) -> SyncStatus | None:
    """Return the state of sync, or None if it is not set up."""
    remote = SyncState(tables.connection)
    if (binding := remote.binding()) is None:
        return None
    waiting, conflicts = (
        remote.count_unsent(history=binding.history),
        len(tables.forks.memory_ids()),
    )
    outcome = binding.synced, binding.failure, binding.warning
    return SyncStatus(binding.target, binding.history, waiting, conflicts, *outcome)


def _distill_status(txn: ReadTransaction) -> DistillStatus | None:
    from afterword.store.distill_requests import limit_flag

    requests, settings = txn.tables.distill_requests, txn.settings
    spent = requests.spent_today()
    if not (settings.distill or spent):
        return None
    latest = {each.host: each for each in requests.failures()}
    failures = tuple(
        f"The request of {datetime.fromtimestamp(x.time).astimezone():%Y-%m-%d %H:%M} failed: "
        f"{x.cause.rstrip('.')}."
        for x in latest.values()
    )
    limit = settings.distill_daily_tokens
    queued = txn.tables.distill_queue.count(txn.view.project) if txn.view.project else 0
    is_at_limit = bool(queued) and txn.tables.flags.has(*limit_flag(limit))
    return DistillStatus(settings.distill, spent, limit, queued, failures, is_at_limit)


def tencentdb_status(
    workspace: Workspace, *, thorough: bool = False
) -> "tuple[TencentDBHealth, ...]":
    """Check the TencentDB databases. Most people have none, so the reader is imported lazily."""
    with workspace.read_unchecked() as txn:
        is_bound = bool(txn.tables.tencentdb_bindings.in_view(txn.view))
    if not (is_bound or os.path.lexists(default_tencentdb_path())):
        return ()
    from afterword.projects import tencentdb_sources

    return tuple(tencentdb_sources.health(workspace, thorough=thorough))
