"""End-to-end encrypted sync between devices."""

from afterword.runtime.workspace import Workspace
from afterword.store.sync.state import SyncState


def remote_names(workspace: Workspace) -> list[str]:
    """Return the configured remote, if any: it keeps, encrypted, what was sent before a purge."""
    with workspace.runtime.database.read() as tables:
        binding = SyncState(tables.connection).binding()
    return [binding.target] if binding else []
