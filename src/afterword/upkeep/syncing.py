"""How sync stands, without reaching the remote."""

from dataclasses import dataclass
from datetime import datetime

from afterword.store.remote import Remote
from afterword.store.tables import Tables
from afterword.text.display import counted


@dataclass(frozen=True)
class SyncStatus:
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
        said = f"{self.target}: {when}, {waiting} to be sent.{conflicts * bool(self.conflicts)}"
        return f"{said} {self.warning}" if self.warning else said


def sync_status(tables: Tables) -> SyncStatus | None:
    """None if sync is not set up."""
    remote = Remote(tables.connection)
    if (binding := remote.binding()) is None:
        return None
    waiting, conflicts = remote.count_unsent(history=binding.history), len(tables.memories.forked())
    outcome = binding.synced, binding.failure, binding.warning
    return SyncStatus(binding.target, binding.history, waiting, conflicts, *outcome)
