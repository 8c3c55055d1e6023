"""A queue of saves made while the library cannot be written, each an encrypted file."""

import base64
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from afterword import files
from afterword.locations import Locations
from afterword.store.keys import recovery
from afterword.store.keys.recovery import RecoveryKey

_UNREADABLE_SECONDS = 86400


class SaveQueue:
    """The folder of queued saves. Every method can raise OSError and LibraryLocked."""

    def __init__(self, locations: Locations) -> None:
        self._folder = locations.queued_saves
        self._key_file = locations.key

    def add(self, save: Mapping[str, Any]) -> None:
        # During a rotation there are two keys, and either may be the one that is kept.
        keys = recovery.read_keys(self._key_file)
        if not keys:
            raise FileNotFoundError(self._key_file)
        files.make_private_folder(self._folder)
        _write(self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}.save", save, keys)

    def waiting(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Yield the queued saves that this library's keys decrypt, oldest first."""
        return self._read_all(recovery.read_keys(self._key_file))

    def set_aside_unreadable(self) -> None:
        """Rename the saves that cannot be decrypted, so that not every command retries them.

        Recent ones are left, since a key rotation may be in progress.
        """
        for path in {*self._folder.glob("*.save")} - {path for path, _ in self.waiting()}:
            if time.time() - path.stat().st_mtime > _UNREADABLE_SECONDS:
                path.rename(path.with_suffix(".unreadable"))

    def rekey(self, old: RecoveryKey, new: RecoveryKey) -> None:
        for path, save in self._read_all([old]):
            _write(path, save, [new])

    def _read_all(self, keys: Sequence[RecoveryKey]) -> Iterator[tuple[Path, dict[str, Any]]]:
        for path in sorted(self._folder.glob("*.save")) if keys else ():
            with suppress(FileNotFoundError):
                if text := _decrypt(path.read_bytes().split(), keys):
                    yield path, json.loads(text)


def _write(path: Path, save: Mapping[str, Any], keys: Sequence[RecoveryKey]) -> None:
    text = json.dumps(save).encode()
    files.write_private(path, b"\n".join(_fernet(key).encrypt(text) for key in keys))


def _decrypt(tokens: Sequence[bytes], keys: Sequence[RecoveryKey]) -> bytes | None:
    for token in tokens:
        with suppress(InvalidToken):
            return MultiFernet(map(_fernet, keys)).decrypt(token)
    return None


def _fernet(key: RecoveryKey) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(key.queue_key))
