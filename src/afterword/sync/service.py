"""Binds the library to a remote and syncs with it, one process at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from afterword.errors import AfterwordError, InvalidInput, LibraryError, Refused, SyncError
from afterword.files import try_lock
from afterword.runtime.workspace import Workspace
from afterword.store.database import Database
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.purge.snapshot_redaction import redact_snapshots
from afterword.store.sync.batches import RemoteBatches
from afterword.store.sync.keys import RemoteKeys
from afterword.store.sync.state import SyncState
from afterword.store.tables import Tables
from afterword.sync import batches, targets
from afterword.sync.keyrings import Keyrings
from afterword.sync.sync_run import RESEND_VERDICTS, SyncRun
from afterword.text.value_matcher import ValueMatcher

_LOCK_WAIT_SECONDS = 30.0
NOT_SET_UP = "Sync is not set up. The person can run `afterword sync init TARGET`."


def bind(
    workspace: Workspace,
    target: str,
    ask: Callable[[], str],
    *,
    history: bool,
    must_ask: bool = False,
) -> bool:
    """Store the remote and its keys. Return whether a recovery code was asked for."""
    database = workspace.runtime.database
    with _sync_lock(workspace), closing(targets.connect(target, workspace)) as transport:
        keyrings, slots = Keyrings(database, transport), transport.slots()
        keys = keyrings.keys_in_use(slots, with_former=True)
        if has_asked := must_ask or bool(keyrings and not keys):
            unwrapped = _unwrap_keys(keyrings, ask())
            keys = keyrings.keys_in_use(slots, extra_keys=unwrapped, with_former=True)
        with database.write() as tables:
            stored, taken = RemoteKeys(tables.connection), RemoteBatches(tables.connection)
            if not set(keys) & set(stored.current()):
                taken.forget()
                taken.finish_replacing()
            if keys:
                stored.move_to(keys)
            else:
                # It may be our previous remote, whose files have yet to arrive.
                stored.set_current([os.urandom(batches.KEY_BYTES)])
                stored.set_own_keyrings([])
            _before_choosing_history(tables, history=history)
            SyncState(tables.connection).bind(target, history=history)
        if keys:
            keyrings.ensure_written(keys, tables.device)
    return has_asked


def set_history(workspace: Workspace, *, history: bool) -> None:
    """Choose whether history is sent. Raises Refused if sync is not set up."""
    database = workspace.runtime.database
    if not database.exists():
        raise Refused(NOT_SET_UP)
    with _sync_lock(workspace), database.write() as tables:
        if SyncState(tables.connection).binding() is None:
            raise Refused(NOT_SET_UP)
        _before_choosing_history(tables, history=history)
        SyncState(tables.connection).set_history(history=history)


def exchange(workspace: Workspace) -> SyncRun:
    """Pull and push once, and record the outcome. Raises Refused if sync is not set up."""
    database = workspace.runtime.database
    if not database.exists():
        raise Refused(NOT_SET_UP)
    with _sync_lock(workspace), workspace.runtime.outside_request():
        with database.read() as tables:
            binding = SyncState(tables.connection).binding()
        if binding is None:
            raise Refused(NOT_SET_UP)
        with (
            _record_failure(database),
            closing(targets.connect(binding.target, workspace)) as transport,
        ):
            sync_run = SyncRun(workspace.runtime, transport, binding)
            try:
                sync_run.run()
            finally:
                if fingerprints := sync_run.stats.purged_values:
                    redact_snapshots(database, ValueMatcher(fingerprints=fingerprints))
                if sync_run.stats.received:
                    database.erase_purged_bytes(rewrite=sync_run.stats.has_purged)
        with database.write() as tables:
            SyncState(tables.connection).record_outcome(sync_run.failure, sync_run.warning)
    return sync_run


def _before_choosing_history(tables: Tables, *, history: bool) -> None:
    former = SyncState(tables.connection).binding()
    if history and not (former and former.history) and RemoteBatches(tables.connection).applied():
        tables.flags.add(RESEND_VERDICTS)


@contextmanager
def _record_failure(database: Database) -> Iterator[None]:
    try:
        yield
    except AfterwordError as error:
        with suppress(LibraryError), database.write() as tables:
            SyncState(tables.connection).record_outcome(str(error), None)
        raise


@contextmanager
def _sync_lock(workspace: Workspace) -> Iterator[None]:
    path = workspace.runtime.locations.data_dir / "sync.lock"
    with ExitStack() as stack:
        try:
            has_lock = stack.enter_context(try_lock(path, _LOCK_WAIT_SECONDS))
        except OSError as error:
            raise LibraryError(
                f"{path} cannot be used ({error.strerror}). Check the folder's permissions and "
                "free space."
            ) from error
        if not has_lock:
            raise SyncError("Another process is still syncing. Try again later.")
        yield


def _unwrap_keys(keyrings: Keyrings, code: str) -> list[bytes]:
    if code and (keys := keyrings.unwrap_with(RecoveryKey.from_code(code).keyring_key)):
        return list(keys.values())
    raise InvalidInput(
        f"{'That' if code else 'The local'} recovery code does not open the remote. Give the one "
        "that `afterword key export` prints on a device that syncs with it. If its files are "
        "still being copied, wait for them and try again."
    )
