"""Caches for an unlocked key: a runtime folder in memory, or else the system's keyring."""

import os
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from afterword.errors import LibraryLocked, Refused
from afterword.files import stat_owned_file, write_private
from afterword.locations import APP_NAME

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

# An allowlist, because a plugin can add a backend that writes plain text to a file.
SYSTEM_KEYRINGS = (
    "keyring.backends.macOS.Keyring",
    "keyring.backends.Windows.WinVaultKeyring",
    "keyring.backends.SecretService.Keyring",
    "keyring.backends.libsecret.Keyring",
    "keyring.backends.kwallet.DBusKeyring",
)
_KEYRING_WAIT_SECONDS = 30.0

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class FolderKeyCache:
    """A key cache in a private folder on a file system in memory."""

    location: str

    def __str__(self) -> str:
        return f"the runtime folder {self.location}"

    def read(self, name: str) -> str | None:
        path = Path(self.location, name)
        with suppress(FileNotFoundError):
            return stat_owned_file(path) and path.read_text(encoding="ascii", errors="replace")
        return None

    def write(self, name: str, codes: str) -> None:
        Path(self.location).mkdir(mode=0o700, exist_ok=True)
        write_private(Path(self.location, name), codes.encode())

    def erase(self, name: str) -> None:
        for path in Path(self.location).glob(f"*{name}*"):
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class KeyringKeyCache:
    """A key cache in the system's keyring."""

    location: str

    def __str__(self) -> str:
        return "the system's keyring"

    def read(self, name: str) -> str | None:
        return self._call(lambda backend: backend.get_password(APP_NAME, name))

    def write(self, name: str, codes: str) -> None:
        self._call(lambda backend: backend.set_password(APP_NAME, name, codes))

    def erase(self, name: str) -> None:
        if self.read(name) is not None:
            self._call(lambda backend: backend.delete_password(APP_NAME, name))

    def _call(self, request: "Callable[[KeyringBackend], _Value]") -> _Value:
        """Run `request` with a timeout, since a keyring can block on a dialog that nobody sees."""
        from keyring.core import load_keyring  # Slow to import.

        results: list[_Value] = []
        errors: list[str] = []

        def run() -> None:
            try:
                results.append(request(load_keyring(self.location)))
            except Exception as error:  # noqa: BLE001 - the thread's top level
                errors.append(type(error).__name__)

        thread = threading.Thread(target=run, name="keyring", daemon=True)
        thread.start()
        thread.join(_KEYRING_WAIT_SECONDS)
        if not results:
            raise LibraryLocked(
                f"The system's keyring cannot be used ({errors[0] if errors else 'no answer'}). "
                "Unlock the keyring, or run `afterword lock --remove` in your desktop session."
            )
        return results[0]


KeyCache = FolderKeyCache | KeyringKeyCache


def key_cache_at(location: str) -> KeyCache:
    """Return the key cache at a keyring backend's name or a folder's path."""
    return KeyringKeyCache(location) if location in SYSTEM_KEYRINGS else FolderKeyCache(location)


def find_key_cache() -> KeyCache:
    """Choose a key cache. Raises Refused if the key could only be cached on disk."""
    if folder := runtime_folder():
        return FolderKeyCache(str(folder / APP_NAME))
    import keyring

    chosen = keyring.get_keyring()
    for backend in getattr(chosen, "backends", [chosen]):
        if (name := f"{type(backend).__module__}.{type(backend).__name__}") in SYSTEM_KEYRINGS:
            return KeyringKeyCache(name)
    raise Refused(
        "There is no keyring and no runtime folder in memory to hold the unlocked key. Set "
        "XDG_RUNTIME_DIR to a folder of yours with mode 700 on a tmpfs, or go without a "
        "passphrase (`afterword lock --remove`)."
    )


def runtime_folder() -> Path | None:
    """Return the user's runtime folder, if it is private and in memory.

    platformdirs is not used, since it falls back to folders on disk.
    """
    if sys.platform != "linux":
        return None
    try:
        folder = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.geteuid()}").resolve()
        status = folder.stat()
        mounts = Path("/proc/self/mounts").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    fs_types = {Path(row[1]): row[2] for row in map(str.split, mounts.splitlines())}
    fs_type = next((fs_types[each] for each in (folder, *folder.parents) if each in fs_types), None)
    is_private = status.st_uid == os.geteuid() and status.st_mode & 0o777 == 0o700
    is_safe = is_private and stat.S_ISDIR(status.st_mode) and fs_type in ("tmpfs", "ramfs")
    return folder if is_safe else None
