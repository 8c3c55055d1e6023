"""Queues the sessions of this device, and starts the worker when one is due.

Only a session with a turn that ended while `distill` was on is queued, so that turning it on sends
no session of the past.
"""

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path

from afterword.distill.providers.base import can_reach_model
from afterword.host_specs.registry import HOST_SPECS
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
        earlier = tables.distill_queue.get(entry.host, entry.session)
        # A new turn does not shorten the backoff.
        if earlier and earlier.failures:
            entry, due = entry._replace(failures=earlier.failures), max(due, earlier.due)
        provider = entry.provider or _inherited_provider(entry.host)
        tables.distill_queue.put(entry._replace(provider=provider, due=due))


def sessions_ended(runtime: Runtime, host: str, sessions: Collection[str]) -> None:
    """Make the queued ones among these sessions due now. Raises AfterwordError."""
    if sessions and runtime.database.exists():
        with runtime.database.write() as tables:
            tables.distill_queue.hasten(host, sessions, now().timestamp())


def first_queued(runtime: Runtime, host: str, folder: Path | None) -> QueuedSession | None:
    """Return the session that is due first, of the folder's project or else of any.

    Those that had another provider than this process would reach are passed over.
    """
    settings = runtime.layers().resolve()
    if not (settings.distill and runtime.database.exists()):
        return None
    provider = None if settings.distill_url else _inherited_provider(host)
    if folder is None:
        with runtime.database.read() as tables:
            return tables.distill_queue.first(host, None, provider)
    with Workspace(runtime, folder, Caller(Author.AGENT, host)).read_unchecked() as txn:
        project = txn.view.project
        return txn.tables.distill_queue.first(host, project, provider) if project else None


def seconds_until(entry: QueuedSession) -> float:
    return max(entry.due - now().timestamp(), 0.0)


def start_worker_if_due(runtime: Runtime, host: str, folder: Path) -> None:
    """Start the worker if one of this project's sessions is due. Raises AfterwordError.

    A project's own settings can choose its provider, so the worker takes no other's sessions.
    """
    entry = first_queued(runtime, host, folder)
    if entry and not seconds_until(entry) and can_reach_model(host, runtime.layers().resolve()):
        # Through a pipe, since the host's settings can hold a key.
        settings = json.dumps(runtime.host_settings).encode()
        start_detached("afterword.distill", host, str(folder), stdin=settings)


def _inherited_provider(host: str) -> str | None:
    """Identify the provider that the host's program would reach under this process's variables."""
    values = [os.environ.get(name, "") for name in HOST_SPECS[host].provider_variables]
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16] if values else None
