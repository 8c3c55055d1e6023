"""End-to-end encrypted sync between devices."""

from afterword.runtime.workspace import Workspace as Workspace
from afterword.store.sync.state import SyncState as SyncState
