"""Queues the person's saves while the library is busy or damaged, and stores them later."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from afterword import files
from afterword.errors import InvalidInput, LibraryBusy, LibraryDamaged, Refused
from afterword.locations import Locations
from afterword.maintenance import launcher
from afterword.memory import writes
from afterword.memory.validation import validate_fields
from afterword.recall.query import Query
from afterword.records import Author, Caller, Outcome
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.settings import SettingsLayers

# Well within a host's deadline, after which the process may be killed.
_WAIT_SECONDS = 0.5


def save_or_queue(workspace: Workspace, text: str, save: Callable[[str], Outcome]) -> Outcome | str:
    """Return `save(text)`, or else queue the text and return a message that says so."""
    runtime = workspace.runtime
    seconds = min(_WAIT_SECONDS, runtime.layers().resolve().recall_timeout / 4)
    try:
        with runtime.database.busy_timeout(seconds):
            return save(text)
    except LibraryBusy as error:
        queue(workspace, text, error)
        launcher.start(runtime.locations)
        return "The library is busy. It is queued, and will be stored as soon as that ends."
    except LibraryDamaged as error:
        queue(workspace, text, error)
        return "The library is damaged. It is queued, and `afterword doctor --fix` will store it."


def store_all(locations: Locations, seconds: float) -> None:
    """Store all queued saves, waiting up to `seconds` for the write lock.

    Can raise AfterwordError and OSError.
    """
    if not launcher.has_queued_saves(locations):
        return
    from afterword.store.save_queue import SaveQueue  # `cryptography` is slow to import.

    with files.try_lock(locations.queued_saves / "lock") as has_lock:
        while has_lock and (queued := list(SaveQueue(locations).waiting())):
            for path, save in queued:
                # Drop an invalid save, which an available library would have refused too.
                with suppress(InvalidInput, Refused):
                    _store(locations, save, seconds)
                path.unlink()
        if has_lock:
            SaveQueue(locations).set_aside_unreadable()


def queue(workspace: Workspace, text: str, error: Exception) -> None:
    """Validate a save as far as possible without writing, and add it to the queue.

    Raises what the save itself would raise, or `error` if it cannot be queued.
    """
    from afterword.store.save_queue import SaveQueue

    validate_fields({"text": text})
    workspace.require_project()
    with suppress(LibraryDamaged):
        workspace.require_mode_on()
        with workspace.read_unchecked() as txn:
            if txn.tables.blocklist.current().matches(text):
                raise Refused("Not stored: it holds a value from the vault, or a purged text.")
    layers, caller = workspace.runtime.layers(), workspace.caller
    settings = layers.resolve()
    if settings.mode != "on" and "mode" in layers.environment:
        raise error
    save = {
        "text": text,
        "cwd": str(workspace.cwd),
        "start": workspace.start and str(workspace.start),
        "caller": [caller.host, caller.session, caller.prompt],
        "host": {**layers.other_files, **layers.host},
        "environment": layers.environment,
    }
    try:
        SaveQueue(workspace.runtime.locations).add(save)
    except OSError:
        raise error from None


def _store(locations: Locations, save: Mapping[str, Any], seconds: float) -> None:
    host, session, prompt = save["caller"]
    caller = Caller(Author.PERSON, host, session, prompt=tuple(prompt))
    with closing(_QueuedSaveRuntime(locations, save)) as runtime:
        start = save["start"] and Path(save["start"])
        workspace = Workspace(runtime, Path(save["cwd"]), caller, start=start)
        with runtime.database.busy_timeout(seconds), workspace.write(adds=True) as txn:
            writes.remember(
                txn, validate_fields({"text": save["text"]}), Query.of(save["text"], None)
            )


class _QueuedSaveRuntime(Runtime):
    """A runtime with the queuing process's settings, which decide the save's project and task."""

    def __init__(self, locations: Locations, save: Mapping[str, Any]) -> None:
        super().__init__(locations)
        self._save = save

    def layers(self) -> SettingsLayers:
        host, environment = self._save["host"], self._save["environment"]
        return replace(super().layers(), other_files={}, host=host, environment=environment)
