"""Marks the messages that an engine saw while its capture was off.

Capture can be off for one process alone, and while the library is locked or does not exist, so
the marks are in a file of their own. They are hashes of the hosts' random ids and hold no text.
"""

import hashlib
import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from afterword.files import make_private_folder
from afterword.history.logs import Said
from afterword.locations import Locations
from afterword.settings import Layers

_ACTIONS = "actions of {}"
# A message's mark, or a session's with the two ends of a time in which its capture was off.
_PORTABLE = rb"([0-9a-f]{20})(?:@([0-9]{1,19})-([0-9]{1,19}))?"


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
    return _switches([mark[len(start) :] for mark in marks if mark.startswith(start)])


def portable_marks(locations: Locations) -> list[str]:
    """For another library. A session whose capture is still off is given as off until now."""
    found, times = _by_session(read_marks(locations))
    for key, each in times.items():
        switches = [*_switches(each), time.time_ns()]
        found += (b"%s@%d-%d" % (key, *x) for x in zip(switches[::2], switches[1::2], strict=False))
    return sorted(mark.decode() for mark in found if re.fullmatch(_PORTABLE, mark))


def add_portable_marks(locations: Locations, marks: Iterable[str]) -> bool:
    """Returns whether any was new. None reaches into the future."""
    known, new = read_marks(locations), []
    _, times = _by_session(known)
    for match in filter(None, (re.fullmatch(_PORTABLE, x.encode(errors="replace")) for x in marks)):
        if match[2]:
            span = b"%s-%d" % (match[2], min(int(match[3]), time.time_ns()))
            own = times.get(match[1], [])
            if _switches([*own, span]) != _switches(own):
                new.append(b"%s@%s" % (match[1], span))
        elif match[0] not in known:
            new.append(match[0])
    if new:
        _append(locations, b"\n".join(new))
    return bool(new)


def was_off(switches: Sequence[int], moment: datetime) -> bool:
    return sum(each <= moment.timestamp() * 1e9 for each in switches) % 2 == 1


def read_marks(locations: Locations) -> frozenset[bytes]:
    try:
        return frozenset(locations.uncaptured.read_bytes().split())
    except FileNotFoundError:
        return frozenset()


def _by_session(marks: Iterable[bytes]) -> tuple[list[bytes], dict[bytes, list[bytes]]]:
    """The messages' marks, and what follows the @ in each session's."""
    plain, times = list[bytes](), dict[bytes, list[bytes]]()
    for key, _, rest in (mark.partition(b"@") for mark in marks):
        (times.setdefault(key, []) if rest else plain).append(rest or key)
    return plain, times


def _switches(times: Sequence[bytes]) -> list[int]:
    """Capture is off between each pair of this library's switches, and in each imported span."""
    own = sorted(int(each) for each in times if each.isdigit())
    steps = [(moment, -1 if n % 2 else 1) for n, moment in enumerate(own)]
    for since, _, until in (each.partition(b"-") for each in times):
        if since.isdigit() and until.isdigit() and int(since) < int(until):
            steps += [(int(since), 1), (int(until), -1)]
    switches, depth = [], 0
    for moment, step in sorted(steps, key=lambda each: (each[0], -each[1])):
        if 0 in (depth, depth := depth + step):
            switches.append(moment)
    return switches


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
