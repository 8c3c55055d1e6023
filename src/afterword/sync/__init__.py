"""End-to-end encrypted sync between devices."""

from afterword.runtime import Workspace
from afterword.store.sync.state import Remote


def remote_names(workspace: Workspace) -> list[str]:
    """The remotes whose batches keep, encrypted, whatever was sent before a purge."""
    with workspace.runtime.database.read() as tables:
        binding = Remote(tables.connection).binding()
    return [binding.target] if binding else []
