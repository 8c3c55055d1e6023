"""The API for sync: setting it up, running it and stopping it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.api.access import Facade, open_to_agents, person_only
from afterword.api.status import model_status
from afterword.errors import ModelError, SyncError
from afterword.maintenance import model_setup
from afterword.records import Progress
from afterword.runtime.workspace import Workspace
from afterword.store.sync.state import SyncState
from afterword.sync import service, targets
from afterword.sync.gaps import SyncGap as SyncGap
from afterword.sync.gaps import find_gaps
from afterword.sync.sync_run import SyncRun


@dataclass(frozen=True)
class SyncResult:
    """The result of a sync."""

    target: str
    sent: int
    received: int
    conflicts: int
    """How many memories, of any project, need the person to choose between versions."""
    notes: tuple[str, ...] = ()
    """Messages that report what this sync has repaired."""
    warning: str | None = None
    """What to do about devices on the remote whose key this one does not have."""
    history: bool = False
    """Whether this device sends its history."""
    gaps: tuple[SyncGap, ...] = ()
    """What matters for recall and did not travel."""


class Sync(Facade):
    """Syncs the library with its remote.

    Every method can raise LibraryError, and those that reach the remote can raise SyncError.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._database = workspace.runtime.database

    @person_only("set up sync")
    def init(
        self,
        target: str,
        *,
        code: str | Callable[[], str] | None = None,
        history: bool = False,
        progress: Progress | None = None,
    ) -> SyncResult:
        """Start an empty remote or join one that is in use, and sync.

        `code` is the recovery code of any device on it, and is used only if ours does not open
        all that is there. With `history`, this device also sends its conversations.
        """
        target = targets.parse_target(target, self._workspace.cwd)
        if targets.is_folder(target):
            with suppress(OSError):  # The transport reports the error.
                Path(target).mkdir(exist_ok=True)
        with self._database.write(create=True):
            pass
        ask = code if callable(code) else lambda: code or ""
        has_asked = service.bind(self._workspace, target, ask, history=history)
        sync_run = service.exchange(self._workspace)
        if sync_run.warning and not has_asked and (entered_code := ask()):
            service.bind(
                self._workspace, target, lambda: entered_code, history=history, must_ask=True
            )
            first, sync_run = sync_run, service.exchange(self._workspace)
            sync_run.sent += first.sent
            sync_run.stats.received += first.stats.received
        return self._finish(sync_run, progress)

    @open_to_agents
    def run(self, *, progress: Progress | None = None) -> SyncResult:
        """Pull the other devices' changes, and push ours. Raises Refused if it is not set up."""
        if self._workspace.caller.is_agent:
            self._workspace.require_mode_on()
        return self._finish(service.exchange(self._workspace), progress)

    @person_only("choose what is synced")
    def set_history(self, history: bool) -> None:
        """Choose whether the next syncs send this device's history, also that from before.

        What has been sent stays on the other devices. Raises Refused if sync is not set up.
        """
        service.set_history(self._workspace, history=history)

    @person_only("stop sync")
    def stop(self) -> str | None:
        """Stop syncing, and return the former target. The library and remote keep their data."""
        with self._database.write() as tables:
            remote = SyncState(tables.connection)
            binding = remote.binding()
            remote.unbind()
        return binding.target if binding else None

    def _finish(self, sync_run: SyncRun, progress: Progress | None) -> SyncResult:
        if sync_run.failure:
            raise SyncError(sync_run.failure)
        history, layers = sync_run.binding.history, self._workspace.runtime.layers()
        model_gaps = [*self._index(sync_run, progress)]
        with self._database.read() as tables:
            conflicts = len(tables.forks.memory_ids())
            gaps = (*find_gaps(tables, layers, sync_run.device, history=history), *model_gaps)
        counts = sync_run.sent, sync_run.stats.received, conflicts
        notes = tuple(sync_run.repairs)
        return SyncResult(sync_run.binding.target, *counts, notes, sync_run.warning, history, gaps)

    def _index(self, sync_run: SyncRun, progress: Progress | None) -> Iterator[SyncGap]:
        """Derive and embed what has arrived, and yield what keeps it from being embedded."""
        runtime = self._workspace.runtime
        try:
            # An engine does this in the background.
            if sync_run.stats.received and runtime.mode == "cli":
                model_setup.embed_backlog(runtime, progress)
        except ModelError as error:
            yield SyncGap("model", "What arrived is searchable by keyword only.", str(error))
        else:
            if (model := model_status(runtime)).installable and model.remedy:
                yield SyncGap("model", model.detail, model.remedy)
