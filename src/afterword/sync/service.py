"""The sync API: sets up, runs and stops sync."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from afterword.errors import AfterwordError, InvalidInput, LibraryError, Refused, SyncError
from afterword.runtime import Workspace, require_person
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.purge.snapshot_redaction import redact_snapshots
from afterword.store.sync.batches import RemoteBatches
from afterword.store.sync.keys import RemoteKeys
from afterword.store.sync.state import Remote
from afterword.sync import batches, targets
from afterword.sync.exchange import Exchange
from afterword.sync.keyrings import Keyrings
from afterword.text.value_matcher import Screen

_LOCK_WAIT_SECONDS = 30.0
NOT_SET_UP = "Sync is not set up. The person can run `afterword sync init TARGET`."


@dataclass(frozen=True)
class Synced:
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
    ) -> Synced:
        """Start an empty remote or join one that is in use, and sync.

        `code` is the recovery code of any device on it, and is used only if ours does not open
        all that is there.
        """
        require_person(self._workspace.caller, "set up sync")
        target = targets.checked(target, self._workspace.cwd)
        if targets.is_folder(target):
            with suppress(OSError):  # The transport reports the error.
                Path(target).mkdir(exist_ok=True)
        with self._database.write(create=True):
            pass
        ask = code if callable(code) else lambda: code or ""
        has_asked = self._bind(target, ask, history=history)
        exchange = self._run_exchange()
        if exchange.warning and not has_asked and (entered_code := ask()):
            self._bind(target, lambda: entered_code, history=history, must_ask=True)
            first, exchange = exchange, self._run_exchange()
            exchange.sent += first.sent
            exchange.tally.received += first.tally.received
        return self._result(exchange)

    def run(self) -> Synced:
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
            remote = Remote(tables.connection)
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
                keys = keyrings.keys_in_use(slots, given=unwrapped, with_former=True)
            with self._database.write() as tables:
                stored, taken = RemoteKeys(tables.connection), RemoteBatches(tables.connection)
                if not set(keys) & set(stored.current()):
                    taken.forget()
                    taken.finish_replacing()
                if keys:
                    stored.move_to(keys)
                else:
                    # It may be our previous remote, whose files have yet to arrive.
                    stored.keep([os.urandom(batches.KEY_BYTES)])
                    stored.set_own_keyrings([])
                Remote(tables.connection).bind(target, history=history)
            if keys:
                keyrings.leave(keys, tables.device)
        return has_asked

    def _run_exchange(self) -> Exchange:
        with self._sync_lock():
            with self._database.read() as tables:
                binding = Remote(tables.connection).binding()
            if binding is None:
                raise Refused(NOT_SET_UP)
            with (
                self._record_failure(),
                closing(targets.connect(binding.target, self._workspace)) as transport,
            ):
                exchange = Exchange(self._workspace.runtime, transport, binding)
                try:
                    exchange.run()
                finally:
                    if fingerprints := exchange.tally.barred:
                        redact_snapshots(self._database, Screen(fingerprints=fingerprints))
                    if exchange.tally.received:
                        self._database.erase_leftovers(rewrite=exchange.tally.has_purged)
            with self._database.write() as tables:
                Remote(tables.connection).note_outcome(exchange.failure, exchange.warning)
        return exchange

    def _result(self, exchange: Exchange) -> Synced:
        if exchange.failure:
            raise SyncError(exchange.failure)
        with self._database.read() as tables:
            conflicts = len(tables.memories.forked())
        counts = exchange.sent, exchange.tally.received, conflicts
        return Synced(exchange.binding.target, *counts, tuple(exchange.notes), exchange.warning)

    @contextmanager
    def _record_failure(self) -> Iterator[None]:
        try:
            yield
        except AfterwordError as error:
            with suppress(LibraryError), self._database.write() as tables:
                Remote(tables.connection).note_outcome(str(error), None)
            raise

    @contextmanager
    def _sync_lock(self) -> Iterator[None]:
        path = self._workspace.runtime.locations.data_dir / "sync.lock"
        try:
            lock = filelock.FileLock(path, timeout=_LOCK_WAIT_SECONDS, mode=0o600).acquire()
        except filelock.Timeout as error:
            raise SyncError("Another process is still syncing. Try again later.") from error
        except OSError as error:
            raise LibraryError(
                f"{path} cannot be used ({error.strerror}). Check the folder's permissions and "
                "free space."
            ) from error
        with lock:
            yield


def _unwrap_keys(keyrings: Keyrings, code: str) -> list[bytes]:
    if code and (keys := keyrings.opened_by(RecoveryKey.from_code(code).keyring_key)):
        return list(keys.values())
    raise InvalidInput(
        f"{'That' if code else 'The local'} recovery code does not open the remote. Give the one "
        "that `afterword key export` prints on a device that syncs with it. If its files are "
        "still being copied, wait for them and try again."
    )
