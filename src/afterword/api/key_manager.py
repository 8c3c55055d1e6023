"""The API for the library's key: the passphrase, locking and rotation."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from afterword.api.access import Facade
from afterword.errors import InvalidInput, LibraryError, LibraryMissing
from afterword.records import Author
from afterword.runtime.workspace import Workspace
from afterword.store.keys import device_file, recovery
from afterword.store.keys.cache import KeyCache, find_key_cache
from afterword.store.keys.passphrase import WrappedKey, require_long_enough
from afterword.store.keys.recovery import RecoveryKey
from afterword.store.revision_log import ChangeStamp
from afterword.store.save_queue import SaveQueue
from afterword.store.snapshots import Snapshots

_CODE_FRAGMENT_LENGTH = 12


class KeyManager(Facade):
    """Sets and removes the passphrase, and locks, unlocks and rotates the key.

    Every method can raise LibraryError, and InvalidInput for a wrong passphrase. Each step replaces
    the key file atomically, which also makes running processes read it again.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._database = workspace.runtime.database
        self._path = workspace.runtime.locations.key

    def has_passphrase(self) -> bool:
        if not self._path.parent.is_dir():
            self._require_library()
        with self._database.lock_key_file():
            return recovery.read_wrapped(self._path) is not None

    def set_passphrase(self, new: str, current: str = "") -> None:
        """Set or change the passphrase, leaving the library locked.

        Raises Refused if it could never be unlocked on this machine.
        """
        require_long_enough(new)
        find_key_cache()
        with self._database.lock_key_file():
            if wrapped := recovery.read_wrapped(self._path):
                keys = recovery.parse_codes(wrapped.unwrap(current))
                wrapped.clear_cache()
            else:
                self._require_library()
                keys = recovery.read_keys(self._path)
            self._erase_copies(keys)
            _wrap(WrappedKey.new(), keys, new).write(self._path)

    def remove_passphrase(self, passphrase: str) -> None:
        with self._lock_wrapped_key() as wrapped:
            keys = recovery.parse_codes(wrapped.unwrap(passphrase))
            recovery.write_key(self._path, *keys)
            recovery.try_clear_cached_key(wrapped)

    def lock(self) -> None:
        with self._lock_wrapped_key() as wrapped:
            wrapped.clear_cache()
            replace(wrapped, held_in=None).write(self._path)

    def unlock(self, passphrase: str) -> KeyCache:
        """Put the key in a key cache, and return that. Raises Refused if there is no safe one."""
        key_cache = find_key_cache()
        with self._lock_wrapped_key() as wrapped:
            codes = wrapped.unwrap(passphrase)
            if wrapped.key_cache != key_cache:
                recovery.try_clear_cached_key(wrapped)
            # Write the key file first, so that no key is ever cached where `lock` would not look.
            replace(wrapped, held_in=key_cache.location).write(self._path)
            key_cache.write(wrapped.salt, codes)
        return key_cache

    def rotate(self, show: Callable[[str], None], passphrase: str = "") -> str:
        """Rotate the key, and return the new recovery code.

        `show` is called with it before the old one stops working.
        """
        self._require_library()
        with self._database.write():
            pass  # Recreates a lost device file now, since that takes the same lock as below.
        with self._database.lock_key_file():
            if wrapped := recovery.read_wrapped(self._path):
                wrapped.unwrap(passphrase)
        new = RecoveryKey.generate()
        # Outside the lock, since the person may take their time.
        show(new.code)
        with self._database.lock_key_file():
            if wrapped := recovery.read_wrapped(self._path):
                wrapped.unwrap(passphrase)
            old = self._database.working_key()
            for other in recovery.read_keys(self._path):
                if other != old:
                    # Left by an interrupted rotation, and about to be dropped.
                    self._retire(other, old)
            self._store([old, new], wrapped, passphrase)
            self._database.rekey(new)
            try:
                with self._database.write() as tables:
                    tables.vault.rotate_key(ChangeStamp(Author.PERSON))
                device_file.update_device_key(self._database.locations.device, new)
                self._retire(old, new)
                self._store([new], wrapped, passphrase)
            except (LibraryError, OSError) as error:
                raise LibraryError(
                    "The library has the new recovery code, so keep that one. The rest of the "
                    f"rotation failed, and rotating again finishes it. The cause: {error}"
                ) from error
        return new.code

    def _retire(self, old: RecoveryKey, new: RecoveryKey) -> None:
        """Re-encrypt the snapshots and queued saves, and delete the copies of the old key."""
        Snapshots(self._database.locations).rekey(old, new)
        SaveQueue(self._database.locations).rekey(old, new)
        self._erase_copies([old])

    def _store(
        self, keys: Sequence[RecoveryKey], wrapped: WrappedKey | None, passphrase: str
    ) -> None:
        if wrapped is None:
            recovery.write_key(self._path, *keys)
            return
        if wrapped.key_cache:
            wrapped.key_cache.write(wrapped.salt, recovery.format_codes(keys))
        _wrap(wrapped, keys, passphrase).write(self._path)

    def _erase_copies(self, keys: Sequence[RecoveryKey]) -> None:
        """Delete the copies of these keys that an import or a crash left, even damaged ones.

        Other libraries' keys are kept.
        """
        codes = [key.code.replace("-", "") for key in keys]
        parts = re.findall(f".{{{_CODE_FRAGMENT_LENGTH}}}", "\n".join(codes))
        folder = self._path.parent
        for draft in folder.glob(".*.key.*.part"):
            draft.unlink(missing_ok=True)
        for path in folder.glob("replaced-*.key"):
            text = path.read_text(encoding="ascii", errors="ignore")
            if any(part in re.sub(r"[\W_]", "", text.upper()) for part in parts):
                path.unlink()

    def _require_library(self) -> None:
        if not self._database.exists():
            raise LibraryMissing("There is no library or key yet. Run `afterword setup`.")

    @contextmanager
    def _lock_wrapped_key(self) -> Iterator[WrappedKey]:
        with self._database.lock_key_file():
            if (wrapped := recovery.read_wrapped(self._path)) is None:
                raise InvalidInput("The library has no passphrase. `afterword lock` sets one.")
            yield wrapped


def _wrap(wrapped: WrappedKey, keys: Sequence[RecoveryKey], passphrase: str) -> WrappedKey:
    return wrapped.wrap(recovery.format_codes(keys), [key.fingerprint for key in keys], passphrase)
