"""Markers for the messages and periods in which capture was off, so that a harvest skips them.

Capture can be off for a single process, and while the library is locked or does not exist, so the
markers are in an append-only file of their own. They are hashes of the hosts' random ids and
contain no text.
"""

import hashlib
import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.files import make_private_folder
from afterword.history import logs, project_assignment
from afterword.history.logs import LoggedMessage
from afterword.history.logs.discovery import logs_of
from afterword.locations import Locations
from afterword.runtime.resources import Runtime
from afterword.settings import SettingsLayers
from afterword.store.projects.settings import GLOBAL

_ACTIONS = "actions of {}"
# A message's marker, or a session's with the start and end of a period with capture off.
_EXPORTED_MARKER = rb"([0-9a-f]{20})(?:@([0-9]{1,19})-([0-9]{1,19}))?"
# Reading all the logs of a long period would take long, and most clocks are wrong by hours.
_RECENT_SECONDS = 24 * 3600
_TOLERANCE_SECONDS = 60


def marker_of(message: LoggedMessage) -> bytes:
    """Return a message's marker: the hash of its key."""
    return _digest(message.key)


def add_marker(locations: Locations, message: LoggedMessage) -> None:
    """Record that capture was off for this message."""
    _append(locations, marker_of(message))


def record_session_capture(
    locations: Locations, session: str, *, is_off: bool, since: datetime | None = None
) -> None:
    """Record that a session's capture is off or on, from `since` or else from now.

    Hooks need this, because they never see a turn that the person interrupts.
    """
    if is_off != (len(capture_toggles(read_markers(locations), session)) % 2 == 1):
        moment = int(since.timestamp() * 1000 - 1) * 1_000_000 if since else time.time_ns()
        _append(locations, b"%s@%d" % (_digest(session), moment))


def record_action_capture(
    locations: Locations, session: str, layers: SettingsLayers, since: datetime | None = None
) -> None:
    """Record whether action capture is off for this process alone.

    The library already records the `capture` value of the settings file.
    """
    is_off = layers.resolve().capture == "conversation" != layers.file.get("capture")
    record_session_capture(locations, _ACTIONS.format(session), is_off=is_off, since=since)


def action_toggles_of(markers: Collection[bytes], session: str) -> list[int]:
    """Return the times at which the session's capture of actions was toggled."""
    return capture_toggles(markers, _ACTIONS.format(session))


def capture_toggles(markers: Collection[bytes], session: str) -> list[int]:
    """Return when the session's capture went off, on again, and so on, in nanoseconds."""
    start = _digest(session) + b"@"
    return _merge_periods([marker[len(start) :] for marker in markers if marker.startswith(start)])


def export_markers(locations: Locations) -> list[str]:
    """Return the markers for export. A period that is still open is closed at the current time."""
    found, times = _by_session(read_markers(locations))
    for key, each in times.items():
        toggles = [*_merge_periods(each), time.time_ns()]
        found += (b"%s@%d-%d" % (key, *x) for x in zip(toggles[::2], toggles[1::2], strict=False))
    return sorted(marker.decode() for marker in found if re.fullmatch(_EXPORTED_MARKER, marker))


def import_markers(locations: Locations, markers: Iterable[str]) -> bool:
    """Import markers, and return whether any was new. Periods are clamped to the current time."""
    known, new = read_markers(locations), []
    _, times = _by_session(known)
    for match in filter(
        None, (re.fullmatch(_EXPORTED_MARKER, x.encode(errors="replace")) for x in markers)
    ):
        if match[2]:
            span = b"%s-%d" % (match[2], min(int(match[3]), time.time_ns()))
            local = times.get(match[1], [])
            if _merge_periods([*local, span]) != _merge_periods(local):
                new.append(b"%s@%s" % (match[1], span))
        elif match[0] not in known:
            new.append(match[0])
    if new:
        _append(locations, b"\n".join(new))
    return bool(new)


def was_off(toggles: Sequence[int], moment: datetime) -> bool:
    """Whether capture was off at `moment`, given the times at which it was toggled."""
    return sum(each <= moment.timestamp() * 1e9 for each in toggles) % 2 == 1


def read_markers(locations: Locations) -> frozenset[bytes]:
    try:
        return frozenset(locations.uncaptured.read_bytes().split())
    except FileNotFoundError:
        return frozenset()


def _by_session(markers: Iterable[bytes]) -> tuple[list[bytes], dict[bytes, list[bytes]]]:
    """Split markers into those of messages and, by session, the times after the @."""
    message_markers, times = list[bytes](), dict[bytes, list[bytes]]()
    for key, _, rest in (marker.partition(b"@") for marker in markers):
        (times.setdefault(key, []) if rest else message_markers).append(rest or key)
    return message_markers, times


def _merge_periods(times: Sequence[bytes]) -> list[int]:
    """Return the toggle times of the union of the local and the imported off periods.

    Local times pair up as off and on. An imported period is written `since-until`.
    """
    local = sorted(int(each) for each in times if each.isdigit())
    steps = [(moment, -1 if n % 2 else 1) for n, moment in enumerate(local)]
    for since, _, until in (each.partition(b"-") for each in times):
        if since.isdigit() and until.isdigit() and int(since) < int(until):
            steps += [(int(since), 1), (int(until), -1)]
    toggles, depth = [], 0
    for moment, step in sorted(steps, key=lambda each: (each[0], -each[1])):
        if 0 in (depth, depth := depth + step):
            toggles.append(moment)
    return toggles


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:20].encode()


def _append(locations: Locations, marker: bytes) -> None:
    if not locations.uncaptured.exists():
        make_private_folder(locations.data_dir)
        make_private_folder(locations.uncaptured.parent)
    descriptor = os.open(locations.uncaptured, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "ab") as file:
        file.write(b"\n" + marker)
        file.flush()
        os.fsync(descriptor)


def record_capture_off_turns(runtime: Runtime) -> None:
    """Write a marker for each prompt in a recent session log that was sent with capture off.

    Call it before capture is turned on again. A harvest filters by timestamp, and a wrong clock
    could date a turn after the period's end.
    """
    with runtime.database.read() as tables:
        projects = (GLOBAL, *tables.project_settings.projects())
        if all(tables.capture_timelines.of(each).modes[-1] != "off" for each in projects):
            return
    for path in (x for host in logs.log_folders() for x in logs_of(host)):
        with suppress(OSError, InvalidInput):
            if project_assignment.last_written(path) > time.time() - _RECENT_SECONDS:
                _mark_log(runtime, path)


def _mark_log(runtime: Runtime, path: Path) -> None:
    items = logs.read_log(path)
    if not isinstance(header := next(items, None), logs.SessionHeader):
        return
    location = project_assignment.location_of_log(runtime, header, path)
    with runtime.database.read() as tables:
        timeline = tables.capture_timelines.of(tables.resolver.own_project(location))
    if timeline.modes[-1] != "off":
        return
    messages = [each for each in items if isinstance(each, logs.LoggedMessage)]
    # The same clock dated the last message and the file, unless the log is synthetic.
    if (
        messages
        and messages[-1].time.timestamp()
        <= project_assignment.last_written(path) + _TOLERANCE_SECONDS
    ):
        known = read_markers(runtime.locations)
        for each in messages:
            if (
                each.role == "user"
                and timeline.at(each.time) == "off"
                and marker_of(each) not in known
            ):
                add_marker(runtime.locations, each)
