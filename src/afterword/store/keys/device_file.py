"""The device file: this device's id, and the fingerprint of the library's key."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from afterword.errors import LibraryDamaged
from afterword.files import stat_owned_file, write_private

if TYPE_CHECKING:
    pass
from afterword.store.keys.recovery import RecoveryKey


@dataclass(frozen=True)
class DeviceIdentity:
    """The device file's contents. It is written with a library, so a missing one is detected."""

    id: str
    key_fingerprint: str


def read_device(path: Path) -> DeviceIdentity | None:
    if stat_owned_file(path) is None:
        return None
    try:
        stored = json.loads(path.read_bytes())
        return DeviceIdentity(str(stored["id"]), str(stored["key_fingerprint"]))
    except (ValueError, KeyError, TypeError) as error:
        raise LibraryDamaged(f"{path} is damaged. Delete it; the next write renews it.") from error


def register_device(path: Path, key: RecoveryKey) -> DeviceIdentity:
    """Write a device file with a new device id."""
    device = DeviceIdentity(os.urandom(8).hex(), key.fingerprint)
    write_private(path, json.dumps(asdict(device)).encode())
    return device


def update_device_key(path: Path, key: RecoveryKey) -> None:
    """Update the key fingerprint in the device file, keeping the device id."""
    if device := read_device(path):
        write_private(path, json.dumps(asdict(DeviceIdentity(device.id, key.fingerprint))).encode())
