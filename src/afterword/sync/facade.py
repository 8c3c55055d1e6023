"""Sync, as a program uses it."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from afterword.errors import AfterwordError, InvalidInput, LibraryError, Refused, SyncError
from afterword.runtime import Workspace, require_person
from afterword.store.keys import RecoveryKey
from afterword.store.remote import Remote
from afterword.sync import batches, targets
from afterword.sync.exchange import Exchange
from afterword.sync.transport import Transport

_LOCK_WAIT_SECONDS = 30.0
NOT_SET_UP = "Sync is not set up. The person can run `afterword sync init TARGET`."


@dataclass(frozen=True)
class Synced:
    target: str
    sent: int
    received: int
    conflicts: int
    """The memories, of any project, that wait for the person to choose between versions."""


class Sync:
    """Every method can raise LibraryError, and those that reach the remote SyncError."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._database = workspace.runtime.database

    def init(
        self, target: str, *, code: str | Callable[[], str] | None = None, history: bool = False
    ) -> Synced:
        """Start an empty remote or join one that is in use, and sync.

        `code` is the recovery code of any device on it, and is used only if ours does not fit.
        """
        require_person(self._workspace.caller, "set up sync")
        target = targets.checked(target, self._workspace.cwd)
        if targets.is_folder(target):
            with suppress(OSError):  # The transport says what is wrong with it.
                Path(target).mkdir(exist_ok=True)
        with self._database.writing(create=True):
            pass
        with self._alone(), closing(targets.connect(target, self._workspace)) as transport:
            key = self._key_of(transport, code)
            with self._database.writing() as tables:
                Remote(tables.connection).bind(target, key, history=history)
        return self.run()

    def run(self) -> Synced:
        """Take the other devices' changes, and send ours. Raises Refused if it is not set up."""
        if self._workspace.caller.is_agent:
            self._workspace.require_mode_on()
        if not self._database.exists():
            raise Refused(NOT_SET_UP)
        with self._alone():
            with self._database.reading() as tables:
                binding = Remote(tables.connection).binding()
            if binding is None:
                raise Refused(NOT_SET_UP)
            with (
                self._noting_outcome(),
                closing(targets.connect(binding.target, self._workspace)) as transport,
            ):
                exchange = Exchange(self._workspace.runtime, transport)
                try:
                    exchange.run(history=binding.history)
                finally:
                    if exchange.tally.received:
                        self._database.erase_leftovers(rewrite=exchange.tally.has_purged)
        with self._database.reading() as tables:
            conflicts = len(tables.memories.forked())
        return Synced(binding.target, exchange.sent, exchange.tally.received, conflicts)

    def stop(self) -> str | None:
        """Return the former target. The library and the remote keep what they have."""
        require_person(self._workspace.caller, "stop sync")
        with self._database.writing() as tables:
            remote = Remote(tables.connection)
            binding = remote.binding()
            remote.unbind()
        return binding.target if binding else None

    def _key_of(self, transport: Transport, code: str | Callable[[], str] | None) -> bytes:
        keyrings = transport.keyrings().values()
        if not keyrings:
            if transport.heads():
                raise SyncError(
                    "The remote has batches but no keyring. Run `afterword sync` on a device that "
                    "uses it, and try again."
                )
            return os.urandom(batches.KEY_BYTES)

        def opened(recovery: RecoveryKey) -> bytes | None:
            return next(filter(None, (batches.unwrap(x, recovery) for x in keyrings)), None)

        if key := opened(self._database.working_key()):
            return key
        given = code() if callable(code) else code
        if given and (key := opened(RecoveryKey.from_code(given))):
            return key
        raise InvalidInput(
            f"{'That' if given else 'The local'} recovery code does not open the remote. Give "
            "the one that `afterword key export` prints on a device that syncs with it."
        )

    @contextmanager
    def _noting_outcome(self) -> Iterator[None]:
        try:
            yield
        except AfterwordError as error:
            with suppress(LibraryError), self._database.writing() as tables:
                Remote(tables.connection).note_outcome(str(error))
            raise
        with self._database.writing() as tables:
            Remote(tables.connection).note_outcome(None)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        path = self._workspace.runtime.locations.data_dir / "sync.lock"
        try:
            held = filelock.FileLock(path, timeout=_LOCK_WAIT_SECONDS, mode=0o600).acquire()
        except filelock.Timeout as error:
            raise SyncError("Another process is still syncing. Try again later.") from error
        except OSError as error:
            raise LibraryError(
                f"{path} cannot be used ({error.strerror}). Check the folder's permissions and "
                "free space."
            ) from error
        with held:
            yield
