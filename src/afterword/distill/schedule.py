"""Queues the sessions of this device, and starts the worker when one is due.

Only a session with a turn that ended while `distill` was on is queued, so that turning it on sends
nothing of the past.
"""

import json
from collections.abc import Collection
from pathlib import Path

from afterword.distill.providers.base import can_reach_model
from afterword.processes import start_detached
from afterword.records import Author, Caller, now
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.distill_queue import QueuedSession


def turn_ended(runtime: Runtime, entry: QueuedSession) -> None:
    """Make the session due once it has been idle for long enough. Raises AfterwordError."""
    due = now().timestamp() + runtime.layers().resolve().distill_idle_seconds
    # The capture of a first turn may not have created the library yet.
    with runtime.database.write(create=True) as tables:
        tables.distill_queue.put(entry._replace(due=due))


def sessions_ended(runtime: Runtime, host: str, sessions: Collection[str]) -> None:
    """Make the queued ones among these sessions due now. Raises AfterwordError."""
    if sessions and runtime.database.exists():
        with runtime.database.write() as tables:
            tables.distill_queue.hasten(host, sessions, now().timestamp())


def first_queued(runtime: Runtime, host: str, folder: Path | None) -> QueuedSession | None:
    """Return the session that is due first, of the folder's project or else of any."""
    if not (runtime.layers().resolve().distill and runtime.database.exists()):
        return None
    if folder is None:
        with runtime.database.read() as tables:
            return tables.distill_queue.first(host, None)
    with Workspace(runtime, folder, Caller(Author.AGENT, host)).read_unchecked() as txn:
        return txn.tables.distill_queue.first(host, txn.view.project) if txn.view.project else None


def seconds_until(entry: QueuedSession) -> float:
    return max(entry.due - now().timestamp(), 0.0)


def start_worker_if_due(runtime: Runtime, host: str, folder: Path) -> None:
    """Start the worker if one of this project's sessions is due. Raises AfterwordError.

    It inherits the host's variables, which can choose a provider for one project. So it takes no
    other project's sessions.
    """
    entry = first_queued(runtime, host, folder)
    if entry and not seconds_until(entry) and can_reach_model(host, runtime.layers().resolve()):
        # Through a pipe, since the host's settings can hold a key.
        settings = json.dumps(runtime.host_settings).encode()
        start_detached("afterword.distill", host, str(folder), stdin=settings)
