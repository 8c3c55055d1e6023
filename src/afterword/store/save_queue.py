"""Saves that wait for the library to take writes again. Each is an encrypted file beside it."""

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
    """Every method can raise OSError and LibraryLocked."""

    def __init__(self, locations: Locations) -> None:
        self._folder = locations.queued_saves
        self._key_file = locations.key

    def add(self, save: Mapping[str, Any]) -> None:
        # During a rotation there are two keys, and either may be the one that stays.
        ours = recovery.read_keys(self._key_file)
        if not ours:
            raise FileNotFoundError(self._key_file)
        files.make_private_folder(self._folder)
        _write(self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}.save", save, ours)

    def waiting(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Oldest first. Not those of another library."""
        return self._readable(recovery.read_keys(self._key_file))

    def set_aside_unreadable(self) -> None:
        """Or each command would try them again. A new one may be in the middle of a rotation."""
        for path in {*self._folder.glob("*.save")} - {path for path, _ in self.waiting()}:
            if time.time() - path.stat().st_mtime > _UNREADABLE_SECONDS:
                path.rename(path.with_suffix(".unreadable"))

    def rekey(self, old: RecoveryKey, new: RecoveryKey) -> None:
        for path, save in self._readable([old]):
            _write(path, save, [new])

    def _readable(self, ours: Sequence[RecoveryKey]) -> Iterator[tuple[Path, dict[str, Any]]]:
        for path in sorted(self._folder.glob("*.save")) if ours else ():
            with suppress(FileNotFoundError):
                if text := _decrypted(path.read_bytes().split(), ours):
                    yield path, json.loads(text)


def _write(path: Path, save: Mapping[str, Any], ours: Sequence[RecoveryKey]) -> None:
    text = json.dumps(save).encode()
    files.write_private(path, b"\n".join(_fernet(key).encrypt(text) for key in ours))


def _decrypted(tokens: Sequence[bytes], ours: Sequence[RecoveryKey]) -> bytes | None:
    for token in tokens:
        with suppress(InvalidToken):
            return MultiFernet(map(_fernet, ours)).decrypt(token)
    return None


def _fernet(key: RecoveryKey) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(key.queue_key))
