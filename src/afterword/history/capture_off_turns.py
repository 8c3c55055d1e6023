"""Writes markers for the turns of a capture-off period, before capture is turned on again.

A harvest filters by timestamp, and a wrong clock could date a turn after the period's end.
"""

import time
from contextlib import suppress
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.history import logs, project_assignment
from afterword.history.capture_off_messages import add_marker, marker_of, read_markers
from afterword.history.logs.discovery import logs_of
from afterword.runtime.resources import Runtime
from afterword.store.projects.settings import GLOBAL

# Reading all the logs of a long period would take long, and most clocks are wrong by hours.
_RECENT_SECONDS = 24 * 3600
_TOLERANCE_SECONDS = 60


def record_capture_off_turns(runtime: Runtime) -> None:
    """Write a marker for each prompt in a recent session log that was sent with capture off."""
    with runtime.database.read() as tables:
        projects = (GLOBAL, *tables.project_settings.projects())
        if all(tables.capture_timelines.of(each).modes[-1] != "off" for each in projects):
            return
    for path in (x for host in logs.log_folders() for x in logs_of(host)):
        with suppress(OSError, InvalidInput):
            if path.stat().st_mtime > time.time() - _RECENT_SECONDS:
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
