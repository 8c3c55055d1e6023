"""Marks the messages that an engine saw while its capture was off.

Capture can be off for one process alone, and while the library is locked or does not exist, so
the marks are in a file of their own. They are hashes of the hosts' random ids and hold no text.
"""

import hashlib
import os

from afterword.history.logs import Said
from afterword.locations import Locations
from afterword.store.files import make_private_folder


def mark_of(said: Said) -> bytes:
    return hashlib.sha256(said.key.encode(errors="replace")).hexdigest()[:20].encode()


def add_mark(locations: Locations, said: Said) -> None:
    if not locations.uncaptured.exists():
        make_private_folder(locations.data_dir)
        make_private_folder(locations.uncaptured.parent)
    descriptor = os.open(locations.uncaptured, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "ab") as file:
        file.write(b"\n" + mark_of(said))
        file.flush()
        os.fsync(descriptor)


def read_marks(locations: Locations) -> frozenset[bytes]:
    try:
        return frozenset(locations.uncaptured.read_bytes().split())
    except FileNotFoundError:
        return frozenset()
