"""Marks the messages that an engine saw while its capture was off.

Capture can be off for one process alone, and while the library is locked or does not exist, so
the marks are in a file of their own. They are hashes of the hosts' random ids and hold no text.
"""

import hashlib
import os
import time
from collections.abc import Collection, Sequence
from datetime import datetime

from afterword.history.logs import Said
from afterword.locations import Locations
from afterword.settings import Layers
from afterword.store.files import make_private_folder

_ACTIONS = "actions of {}"


def mark_of(said: Said) -> bytes:
    return _digest(said.key)


def add_mark(locations: Locations, said: Said) -> None:
    _append(locations, mark_of(said))


def mark_session(
    locations: Locations, session: str, *, is_off: bool, since: datetime | None = None
) -> None:
    """From now on by default. For hooks, which never see a turn that the person interrupts."""
    if is_off != (len(switches_of(read_marks(locations), session)) % 2 == 1):
        moment = int(since.timestamp() * 1000 - 1) * 1_000_000 if since else time.time_ns()
        _append(locations, b"%s@%d" % (_digest(session), moment))


def mark_actions(
    locations: Locations, session: str, layers: Layers, since: datetime | None = None
) -> None:
    """Notes whether this process alone keeps no actions. The file's `capture` is on record."""
    is_off = layers.resolve().capture == "conversation" != layers.file.get("capture")
    mark_session(locations, _ACTIONS.format(session), is_off=is_off, since=since)


def action_switches_of(marks: Collection[bytes], session: str) -> list[int]:
    return switches_of(marks, _ACTIONS.format(session))


def switches_of(marks: Collection[bytes], session: str) -> list[int]:
    """When the session's capture went off, on again, and so on, in nanoseconds."""
    start = _digest(session) + b"@"
    times = (mark[len(start) :] for mark in marks if mark.startswith(start))
    return sorted(int(each) for each in times if each.isdigit())


def was_off(switches: Sequence[int], moment: datetime) -> bool:
    return sum(each <= moment.timestamp() * 1e9 for each in switches) % 2 == 1


def read_marks(locations: Locations) -> frozenset[bytes]:
    try:
        return frozenset(locations.uncaptured.read_bytes().split())
    except FileNotFoundError:
        return frozenset()


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:20].encode()


def _append(locations: Locations, mark: bytes) -> None:
    if not locations.uncaptured.exists():
        make_private_folder(locations.data_dir)
        make_private_folder(locations.uncaptured.parent)
    descriptor = os.open(locations.uncaptured, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "ab") as file:
        file.write(b"\n" + mark)
        file.flush()
        os.fsync(descriptor)
