"""Catches up from the hosts' logs."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from afterword.errors import InvalidInput, Refused
from afterword.history import logs, project_assignment, raw_evidence
from afterword.history.capture_off_messages import read_marks
from afterword.history.hook_sessions import HookedSessions
from afterword.history.logs.reader import header_of
from afterword.history.recorder import (
    NO_RAW_COPY,
    UNREAD_REST,
    Listener,
    Miss,
    Recorder,
    Tally,
    gap_of,
)
from afterword.history.turn import Exchange, rewind
from afterword.runtime import Progress, Runtime
from afterword.store.projects.detection import ProjectLocation
from afterword.store.projects.settings import OVERALL
from afterword.store.tables import Tables
from afterword.text.display import well_formed

# Short transactions, so that a running host can write in between.
_BATCH_CHARACTERS = 256 * 1024
_FILES_PER_WRITE = 25
_MOST_TURN_CHARACTERS = 8 * 1024 * 1024
# Raised whenever logs are read differently, so that each is read again.
_READING = 3
_FROM = "harvest {} from"
_PLUGIN_SINCE = "plugin since"
_SAME_MOMENT_SECONDS = 60
_CAPTURE_OFF = "capture is off in its project"


@dataclass
class HarvestReport(Tally):
    files: int = 0
    unchanged: int = 0
    skipped: int = 0
    """Files of projects where capture is off."""
    unreadable: int = 0
    """Files that could not be read to their end. The next harvest tries them again."""
    remaining: int = 0
    """Files that were not begun, because the time was up."""


@dataclass(frozen=True)
class LogFile:
    path: Path
    since: float = 0.0
    is_named: bool = True
    """Whether a person asked for this one. A harvest finds its own."""


class _Ended(NamedTuple):
    path: Path
    stamp: str | None
    """None if it could not be read to its end."""
    open_gaps: set[str]
    unfiled: list[logs.Gap]


def allow(runtime: Runtime, host: str, since: float) -> None:
    """Let harvests read what the host has logged since then. An earlier leave still holds."""
    name = _FROM.format(host)
    with runtime.database.read() as tables:
        known = tables.switches.of(OVERALL).get(name)
    if known is None or since < float(known):
        with runtime.database.write(create=True) as tables:
            tables.switches.set(OVERALL, name, since)


def note_plugin(runtime: Runtime, since: float) -> None:
    """The Harness's plugin runs. Harvests catch up on its turns, and on no later one without it."""
    with runtime.database.read() as tables:
        is_earlier = since < plugin_since(tables)
    if is_earlier:
        with runtime.database.write() as tables:
            set_plugin_since(tables, since)


def set_plugin_since(tables: Tables, since: float) -> None:
    tables.switches.set(OVERALL, _PLUGIN_SINCE, since)


def plugin_since(tables: Tables) -> float:
    changes = tables.switches.changes(OVERALL)
    # Format 1 has only the leave that the plugin gave itself, which began when it was recorded.
    return min(
        (
            float(value)
            for name, value, recorded in changes
            if value
            and (
                name == _PLUGIN_SINCE
                or (name == _FROM.format("dsh") and recorded - float(value) < _SAME_MOMENT_SECONDS)
            )
        ),
        default=math.inf,
    )


def allowed(runtime: Runtime) -> dict[str, float]:
    """Since when each host's logs may be read."""
    with runtime.database.read() as tables:
        switches = tables.switches.of(OVERALL)
    names = {host: _FROM.format(host) for host in logs.log_folders()}
    return {host: float(switches[name]) for host, name in names.items() if name in switches}


def logs_of(host: str) -> Iterator[Path]:
    return (path for folder in logs.log_folders()[host] for path in logs.find_logs(folder))


def withdraw(runtime: Runtime, host: str) -> None:
    with runtime.database.write() as tables:
        tables.switches.set(OVERALL, _FROM.format(host), None)


def harvest(
    runtime: Runtime,
    progress: Progress | None = None,
    only: ProjectLocation | None = None,
    deadline: float | None = None,
) -> HarvestReport:
    """Read what is new in the logs that may be read."""
    return read_logs(runtime, _allowed_logs(runtime), progress, only, deadline)


def harvest_unasked(
    runtime: Runtime, created_before: float = math.inf, progress: Progress | None = None
) -> HarvestReport:
    """Takes only what a plugin or hook was there for but missed."""
    hooked = HookedSessions(runtime.locations)

    def is_passed_over(header: logs.Header, modified: float) -> bool:
        is_live = header.created is not None and header.created.timestamp() >= created_before
        return is_live or hooked.ran_without_hooks(header, modified)

    return read_logs(runtime, _allowed_logs(runtime), progress, is_passed_over=is_passed_over)


def _allowed_logs(runtime: Runtime) -> list[LogFile]:
    marks = allowed(runtime).items()
    return [LogFile(x, since, is_named=False) for host, since in marks for x in logs_of(host)]


def read_logs(
    runtime: Runtime,
    files: Iterable[LogFile],
    progress: Progress | None,
    only: ProjectLocation | None = None,
    deadline: float | None = None,
    listener: Listener | None = None,
    is_passed_over: Callable[[logs.Header, float], bool] | None = None,
) -> HarvestReport:
    """With `only`, sessions of any other project are skipped.

    `is_passed_over` is given a log's header and modification time. Such a log stays unread.
    """
    run = _Run(runtime, only, listener)
    due = list(run.due(files))
    total, done = sum(size for _, size, _ in due), 0
    for file, size, stamp in due:
        if is_passed_over and _holds_for(file.path, is_passed_over):
            continue
        if deadline is not None and time.monotonic() > deadline:
            run.report.remaining += 1
            continue
        report = partial(_advance, progress, done, total)
        run.read(file, size, stamp, report)
        report(size)
        done += size
    run.note_ended()
    run.keep_subagents()
    return run.report


def _holds_for(path: Path, condition: Callable[[logs.Header, float], bool]) -> bool:
    """False for a log without a header, whose reading reports it."""
    with suppress(OSError):
        if header := header_of(path):
            return condition(header, path.stat().st_mtime)
    return False


def _advance(progress: Progress | None, before: int, total: int, consumed: int) -> None:
    if progress:
        progress("Reading logs", min(before + consumed, total), total)


class _Run:
    def __init__(
        self, runtime: Runtime, only: ProjectLocation | None, listener: Listener | None
    ) -> None:
        self.report = HarvestReport()
        self._runtime = runtime
        self._only = only
        self._listener = listener
        self._ended: list[_Ended] = []
        self._subagents: list[tuple[Recorder, Path, int]] = []

    def due(self, files: Iterable[LogFile]) -> Iterator[tuple[LogFile, int, str]]:
        """The files that differ from when they were last read, oldest first, with size and stamp.

        A changed file is read from its start, because hosts also rewrite their logs in place.
        """
        from importlib.metadata import version  # Slow to import, and a hook never gets here.

        self._runtime.note_switches(create=True)
        settings = self._runtime.layers().resolve()
        found = []
        with self._runtime.database.read() as tables:
            stamps = tables.sessions.stamps()
            # What else decides what is taken from a file. A later release may read more of it.
            rules = f"{tables.switches.version()} {settings.capture} {settings.history_days}"
            rules += f" {settings.interactive} {version('afterword')} {_READING}"
            for file in files:
                with suppress(FileNotFoundError):
                    status = file.path.stat()
                    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                    stamp += f" {file.since} {rules}"
                    is_same = stamps.get(tables.sessions.file_key(str(file.path))) == stamp
                    if is_same or status.st_mtime < file.since:
                        self.report.unchanged += 1
                        self._skip(file, "the log has not changed since it was read")
                    else:
                        found.append((status.st_mtime, file, status.st_size, stamp))
        # A fork comes after its parent, so the messages that they share are filed under the parent.
        return (entry[1:] for entry in sorted(found, key=lambda entry: entry[0]))

    def read(self, file: LogFile, size: int, stamp: str, progress: Callable[[int], None]) -> None:
        source = well_formed(str(file.path))
        items = logs.read_log(file.path, progress)
        header, gaps = _opening(items)
        recorder = None
        try:
            if header is not None:
                if (recorder := self._recorder(header, file, source)) is None:
                    self.report.skipped += 1
                    return
                if header.is_subagent:
                    self._skip(file, "a subagent's session is not history")
                self._take(recorder, items, gaps)
                self._keep_raw(recorder, file.path, size)
        except Refused:
            # The project was turned off while its log was being read.
            self.report.skipped += 1
            self._skip(file, _CAPTURE_OFF)
            return
        except InvalidInput as error:
            recorder, gaps = None, [logs.Gap("read failure", str(error))]
        is_unreadable = any(gap.reason in UNREAD_REST for gap in gaps)
        self.report.files += 1
        self.report.unreadable += is_unreadable
        # Without a recorder there is no project to file the gaps under.
        still_open, unfiled = (recorder.open_gaps, []) if recorder else (set(), gaps)
        self._ended.append(_Ended(file.path, None if is_unreadable else stamp, still_open, unfiled))
        if unfiled or len(self._ended) == _FILES_PER_WRITE:
            self.note_ended()

    def note_ended(self) -> None:
        """Files whose end is not noted are read again, which adds nothing."""
        ended, self._ended = self._ended, []
        if ended:
            with self._runtime.database.write(create=any(x.unfiled for x in ended)) as tables:
                for each in ended:
                    self._note(tables, each)

    def _note(self, tables: Tables, ended: _Ended) -> None:
        source, still_open = well_formed(str(ended.path)), set(ended.open_gaps)
        for gap in ended.unfiled:
            gap_id, is_new = tables.exhibits.add_gap(replace(gap_of(gap), source=source))
            still_open.add(gap_id)
            self.report.gaps += is_new
            if self._listener:
                self._listener(Miss.of_gap(gap_of(gap), source))
        tables.exhibits.close_gaps(source, still_open)
        if ended.stamp:
            tables.sessions.mark_read(str(ended.path), ended.stamp)

    def keep_subagents(self) -> None:
        """A subagent's log may quote its parent's, so it is kept only while that one is."""
        if not self._subagents:
            return
        with self._runtime.database.read() as tables:
            kept = {x.session for x in tables.exhibits.raw() if x.name != raw_evidence.EVENTS}
            withheld = {x.session for x in tables.exhibits.gaps() if x.reason == NO_RAW_COPY}
        for recorder, path, size in self._subagents:
            recorder.is_whole = recorder.header.parent in kept - withheld
            with suppress(Refused):
                self._copy(recorder, path, size)

    def _recorder(self, header: logs.Header, file: LogFile, source: str) -> Recorder | None:
        place = project_assignment.place_of_log(self._runtime, header, file.path)
        if not file.is_named and project_assignment.may_be_switched_off(
            self._runtime, place, file.path
        ):
            self._skip(file, "its folder is gone, and may have been in a project with capture off")
            return None
        recorder = Recorder(
            self._runtime,
            header,
            place,
            self.report,
            file.since,
            # Read anew for each file, since a session with capture off may be running right now.
            read_marks(self._runtime.locations),
            source,
            self._listener,
        )
        # A log from elsewhere says nothing about the plugin here.
        if any(map(file.path.is_relative_to, logs.log_folders()["dsh"])):
            with self._runtime.database.read() as tables:
                recorder.plugin_since = plugin_since(tables)
        with recorder.workspace.read_unchecked() as txn:
            is_wanted = (
                self._only is None
                or (place.id is None and place.marks == self._only.marks)
                or (
                    txn.view.project is not None
                    and txn.view.project == txn.tables.resolver.find(self._only)
                )
            )
            if is_wanted and txn.settings.captures:
                return recorder
        self._skip(file, _CAPTURE_OFF if is_wanted else "the log is another project's")
        return None

    def _skip(self, file: LogFile, reason: str) -> None:
        if self._listener:
            self._listener(Miss("skipped", reason, well_formed(str(file.path))))

    def _take(self, recorder: Recorder, items: Iterator[logs.Item], gaps: list[logs.Gap]) -> None:
        batch, size = [Exchange()], 0
        for item in items:
            if isinstance(item, logs.Gap):
                gaps.append(item)
            elif isinstance(item, logs.Rewind):
                if earlier := rewind(batch, item.count):
                    recorder.rewind(earlier)
            elif isinstance(item, logs.TurnStart):
                size += batch[-1].size
                if size >= _BATCH_CHARACTERS:
                    recorder.record(batch, ())
                    batch, size = [], 0
                batch.append(Exchange())
            else:
                batch[-1].add(item)
                if batch[-1].size > _MOST_TURN_CHARACTERS:
                    recorder.record(batch, ())
                    batch, size = [batch[-1].continued()], 0
        recorder.record(batch, gaps)

    def _keep_raw(self, recorder: Recorder, path: Path, size: int) -> None:
        if recorder.capture == "raw":
            if recorder.header.is_subagent:
                self._subagents.append((recorder, path, size))
            else:
                self._copy(recorder, path, size)

    def _copy(self, recorder: Recorder, path: Path, size: int) -> None:
        try:
            with path.open("rb") as stream:
                recorder.keep_raw(path.name, stream, size)
        except OSError as error:
            recorder.record((), [logs.Gap("read failure", error.strerror or "unreadable")])


def _opening(items: Iterator[logs.Item]) -> tuple[logs.Header | None, list[logs.Gap]]:
    gaps: list[logs.Gap] = []
    for item in items:
        if isinstance(item, logs.Header):
            return item, gaps
        if isinstance(item, logs.Gap):
            gaps.append(item)
    return None, gaps
