"""The sync API: sets up, runs and stops sync."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import AfterwordError, InvalidInput, LibraryError, Refused, SyncError
from afterword.files import try_lock
from afterword.memory.permissions import require_person
from afterword.runtime.workspace import Workspace
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.purge.snapshot_redaction import redact_snapshots
from afterword.store.sync.batches import RemoteBatches
from afterword.store.sync.keys import RemoteKeys
from afterword.store.sync.state import SyncState
from afterword.sync import batches, targets
from afterword.sync.keyrings import Keyrings
from afterword.sync.sync_run import SyncRun
from afterword.text.value_matcher import ValueMatcher

_LOCK_WAIT_SECONDS = 30.0
NOT_SET_UP = "Sync is not set up. The person can run `afterword sync init TARGET`."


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


class Sync:
    """Syncs the library with its remote.

    Every method can raise LibraryError, and those that reach the remote can raise SyncError.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._database = workspace.runtime.database

    def init(
        self, target: str, *, code: str | Callable[[], str] | None = None, history: bool = False
    ) -> SyncResult:
        """Start an empty remote or join one that is in use, and sync.

        `code` is the recovery code of any device on it, and is used only if ours does not open
        all that is there.
        """
        require_person(self._workspace.caller, "set up sync")
        target = targets.parse_target(target, self._workspace.cwd)
        if targets.is_folder(target):
            with suppress(OSError):  # The transport reports the error.
                Path(target).mkdir(exist_ok=True)
        with self._database.write(create=True):
            pass
        ask = code if callable(code) else lambda: code or ""
        has_asked = self._bind(target, ask, history=history)
        sync_run = self._run_exchange()
        if sync_run.warning and not has_asked and (entered_code := ask()):
            self._bind(target, lambda: entered_code, history=history, must_ask=True)
            first, sync_run = sync_run, self._run_exchange()
            sync_run.sent += first.sent
            sync_run.stats.received += first.stats.received
        return self._result(sync_run)

    def run(self) -> SyncResult:
        """Pull the other devices' changes, and push ours. Raises Refused if it is not set up."""
        if self._workspace.caller.is_agent:
            self._workspace.require_mode_on()
        if not self._database.exists():
            raise Refused(NOT_SET_UP)
        return self._result(self._run_exchange())

    def stop(self) -> str | None:
        """Stop syncing, and return the former target. The library and remote keep their data."""
        require_person(self._workspace.caller, "stop sync")
        with self._database.write() as tables:
            remote = SyncState(tables.connection)
            binding = remote.binding()
            remote.unbind()
        return binding.target if binding else None

    def _bind(
        self, target: str, ask: Callable[[], str], *, history: bool, must_ask: bool = False
    ) -> bool:
        """Store the remote and its keys. Return whether a recovery code was asked for."""
        with self._sync_lock(), closing(targets.connect(target, self._workspace)) as transport:
            keyrings, slots = Keyrings(self._database, transport), transport.slots()
            keys = keyrings.keys_in_use(slots, with_former=True)
            if has_asked := must_ask or bool(keyrings and not keys):
                unwrapped = _unwrap_keys(keyrings, ask())
                keys = keyrings.keys_in_use(slots, extra_keys=unwrapped, with_former=True)
            with self._database.write() as tables:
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
                SyncState(tables.connection).bind(target, history=history)
            if keys:
                keyrings.ensure_written(keys, tables.device)
        return has_asked

    def _run_exchange(self) -> SyncRun:
        with self._sync_lock(), self._workspace.runtime.outside_request():
            with self._database.read() as tables:
                binding = SyncState(tables.connection).binding()
            if binding is None:
                raise Refused(NOT_SET_UP)
            with (
                self._record_failure(),
                closing(targets.connect(binding.target, self._workspace)) as transport,
            ):
                sync_run = SyncRun(self._workspace.runtime, transport, binding)
                try:
                    sync_run.run()
                finally:
                    if fingerprints := sync_run.stats.purged_values:
                        redact_snapshots(self._database, ValueMatcher(fingerprints=fingerprints))
                    if sync_run.stats.received:
                        self._database.erase_purged_bytes(rewrite=sync_run.stats.has_purged)
            with self._database.write() as tables:
                SyncState(tables.connection).record_outcome(sync_run.failure, sync_run.warning)
        return sync_run

    def _result(self, sync_run: SyncRun) -> SyncResult:
        if sync_run.failure:
            raise SyncError(sync_run.failure)
        with self._database.read() as tables:
            conflicts = len(tables.memories.forked())
        counts = sync_run.sent, sync_run.stats.received, conflicts
        return SyncResult(
            sync_run.binding.target, *counts, tuple(sync_run.repairs), sync_run.warning
        )

    @contextmanager
    def _record_failure(self) -> Iterator[None]:
        try:
            yield
        except AfterwordError as error:
            with suppress(LibraryError), self._database.write() as tables:
                SyncState(tables.connection).record_outcome(str(error), None)
            raise

    @contextmanager
    def _sync_lock(self) -> Iterator[None]:
        path = self._workspace.runtime.locations.data_dir / "sync.lock"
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
