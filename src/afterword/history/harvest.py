"""Harvest: incremental import of the hosts' session logs into history."""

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
from afterword.history.capture_off import read_markers
from afterword.history.harvest_permissions import PLUGIN_HOSTS, allowed_since, plugin_since
from afterword.history.hook_sessions import HookedSessions
from afterword.history.logs.discovery import log_files_of
from afterword.history.logs.log_source import LogStatus
from afterword.history.logs.parser import source_of
from afterword.history.logs.reader import header_of
from afterword.history.turn import LoggedTurn, rewind
from afterword.history.turn_recorder import (
    FATAL_GAP_REASONS,
    NO_RAW_COPY,
    CaptureCounts,
    IssueListener,
    LogIssue,
    Recorder,
    gap_of,
)
from afterword.records import Progress
from afterword.runtime.resources import Runtime
from afterword.store.projects.locate import ProjectLocation
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters

# Short transactions, so that a running host can write in between.
_BATCH_CHARACTERS = 256 * 1024
_FILES_PER_WRITE = 25
_MAX_TURN_CHARACTERS = 8 * 1024 * 1024
# Increment it whenever parsing changes, so that every log is read again.
_PARSER_VERSION = 3
_CAPTURE_OFF = "capture is off in its project"


@dataclass
class HarvestReport(CaptureCounts):
    """Counts of the files and messages that a harvest processed."""

    files: int = 0
    unchanged: int = 0
    skipped: int = 0
    """Files of projects where capture is off."""
    unreadable: int = 0
    """Files that could not be read to their end. The next harvest tries them again."""
    remaining: int = 0
    """Files that were not started before the deadline."""


@dataclass(frozen=True)
class LogFile:
    """A session log to read. Messages up to the time `since` are skipped."""

    path: Path
    since: float = 0.0
    is_named: bool = True
    """Whether the person named this file, as opposed to a harvest discovering it."""


class _FileResult(NamedTuple):
    """The result of reading one file, buffered until the next write transaction."""

    path: Path
    fingerprint: str | None
    """None if it could not be read to its end."""
    open_gaps: set[str]
    unassigned_gaps: list[logs.LogGap]


def harvest(
    runtime: Runtime,
    progress: Progress | None = None,
    only: ProjectLocation | None = None,
    deadline: float | None = None,
) -> HarvestReport:
    """Import what is new in the logs that may be read."""
    return read_logs(runtime, _allowed_logs(runtime), progress, only, deadline)


def harvest_in_background(
    runtime: Runtime, created_before: float = math.inf, progress: Progress | None = None
) -> HarvestReport:
    """Run the background harvest, which imports only what a running plugin or hook missed."""
    hooked = HookedSessions(runtime.locations)

    def should_skip(header: logs.SessionHeader, modified: float) -> bool:
        is_live = header.created is not None and header.created.timestamp() >= created_before
        return is_live or hooked.ran_without_hooks(header, modified)

    return read_logs(runtime, _allowed_logs(runtime), progress, should_skip=should_skip)


def _allowed_logs(runtime: Runtime) -> list[LogFile]:
    start_times = allowed_since(runtime).items()
    return [
        LogFile(x, since, is_named=False) for host, since in start_times for x in log_files_of(host)
    ]


def read_logs(
    runtime: Runtime,
    files: Iterable[LogFile],
    progress: Progress | None,
    only: ProjectLocation | None = None,
    deadline: float | None = None,
    listener: IssueListener | None = None,
    should_skip: Callable[[logs.SessionHeader, float], bool] | None = None,
) -> HarvestReport:
    """Import the files that changed since they were last read.

    With `only`, sessions of any other project are skipped. `should_skip` is called with a log's
    header and modification time, and a log for which it is true stays unread.
    """
    with runtime.outside_request():
        run = _Run(runtime, only, listener)
        changed = list(run.changed_files(files))
        total, done = sum(status.size for _, status, _ in changed), 0
        for file, status, fingerprint in changed:
            # A log without a header is read, so that the problem is reported.
            if (
                should_skip
                and (header := header_of(file.path))
                and should_skip(header, status.modified)
            ):
                continue
            if deadline is not None and time.monotonic() > deadline:
                run.report.remaining += 1
                continue
            report_progress = partial(_advance, progress, done, total)
            run.read(file, status, fingerprint, report_progress)
            report_progress(status.size)
            done += status.size
        run.flush_results()
        run.copy_subagent_logs()
    return run.report


def _with_status(files: Iterable[LogFile]) -> Iterator[tuple[LogFile, LogStatus]]:
    """Yield each log that exists. A file that holds many sessions stands for all of them."""
    for file in files:
        source = source_of(file.path)
        with suppress(FileNotFoundError):
            sessions = source.sessions()
            found = {file.path: source.status()} if sessions is None else sessions
            yield from ((replace(file, path=path), status) for path, status in found.items())


def _advance(progress: Progress | None, before: int, total: int, consumed: int) -> None:
    if progress:
        progress("Reading logs", min(before + consumed, total), total)


class _Run:
    """The state of one harvest."""

    def __init__(
        self, runtime: Runtime, only: ProjectLocation | None, listener: IssueListener | None
    ) -> None:
        self.report = HarvestReport()
        self._runtime = runtime
        self._only = only
        self._listener = listener
        self._results: list[_FileResult] = []
        self._subagents: list[tuple[Recorder, Path, LogStatus]] = []

    def changed_files(self, files: Iterable[LogFile]) -> Iterator[tuple[LogFile, LogStatus, str]]:
        """Return the changed files, oldest first, each with its status and fingerprint.

        A changed file is read from its start, because hosts also rewrite their logs in place.
        """
        from importlib.metadata import version  # Slow to import, and a hook never gets here.

        self._runtime.record_capture_settings(create=True)
        settings = self._runtime.layers().resolve()
        existing, found = list(_with_status(files)), []
        with self._runtime.database.read() as tables:
            fingerprints = tables.files_read.fingerprints()
            # The fingerprint also covers the settings and versions that affect what is imported.
            config = (
                f"{tables.project_settings.version()} {settings.capture} {settings.history_days}"
            )
            config += f" {settings.interactive} {version('afterword')} {_PARSER_VERSION}"
            for file, status in existing:
                fingerprint = f"{status.version} {file.since} {config}"
                is_same = fingerprints.get(tables.files_read.key_of(str(file.path))) == fingerprint
                if is_same or status.modified < file.since:
                    self.report.unchanged += 1
                    self._skip(file, "the log has not changed since it was read")
                else:
                    found.append((file, status, fingerprint))
        # A fork comes after its parent, so the messages that they share are filed under the parent.
        return iter(sorted(found, key=lambda entry: entry[1].modified))

    def read(
        self, file: LogFile, status: LogStatus, fingerprint: str, progress: Callable[[int], None]
    ) -> None:
        source = replace_invalid_characters(str(file.path))
        items = logs.read_log(file.path, progress)
        header, gaps = _read_header(items)
        recorder = None
        try:
            if header is not None:
                if (recorder := self._recorder(header, file, source)) is None:
                    self.report.skipped += 1
                    return
                if header.is_subagent:
                    self._skip(file, "a subagent's session is not history")
                self._record_items(recorder, items, gaps)
                self._capture_raw(recorder, file.path, status)
        except Refused:
            # The project was turned off while its log was being read.
            self.report.skipped += 1
            self._skip(file, _CAPTURE_OFF)
            return
        except InvalidInput as error:
            recorder, gaps = None, [logs.LogGap("read failure", str(error))]
        is_unreadable = any(gap.reason in FATAL_GAP_REASONS for gap in gaps)
        self.report.files += 1
        self.report.unreadable += is_unreadable
        # Without a recorder there is no project to file the gaps under.
        still_open, unassigned_gaps = (recorder.open_gaps, []) if recorder else (set(), gaps)
        self._results.append(
            _FileResult(
                file.path, None if is_unreadable else fingerprint, still_open, unassigned_gaps
            )
        )
        if unassigned_gaps or len(self._results) == _FILES_PER_WRITE:
            self.flush_results()

    def flush_results(self) -> None:
        """Write the buffered file results. If they are lost, the files are harmlessly reread."""
        results, self._results = self._results, []
        if results:
            with self._runtime.database.write(
                create=any(x.unassigned_gaps for x in results)
            ) as tables:
                for each in results:
                    self._save_result(tables, each)

    def _save_result(self, tables: Tables, result: _FileResult) -> None:
        source, still_open = replace_invalid_characters(str(result.path)), set(result.open_gaps)
        for gap in result.unassigned_gaps:
            gap_id, is_new = tables.evidence.add_gap(replace(gap_of(gap), source=source))
            still_open.add(gap_id)
            self.report.gaps += is_new
            if self._listener:
                self._listener(LogIssue.of_gap(gap_of(gap), source))
        tables.evidence.close_gaps(source, still_open)
        if result.fingerprint:
            if (file := source_of(result.path).file) != result.path:
                # The file that holds this session is readable again, if it ever was not.
                tables.evidence.close_gaps(replace_invalid_characters(str(file)), set())
            tables.files_read.record(str(result.path), result.fingerprint)

    def copy_subagent_logs(self) -> None:
        """Store raw copies of subagents' logs, but only if the parent's log has one.

        A subagent's log may quote its parent's.
        """
        if not self._subagents:
            return
        with self._runtime.database.read() as tables:
            kept = {x.session for x in tables.evidence.raw() if x.name != raw_evidence.EVENTS}
            withheld = {x.session for x in tables.evidence.gaps() if x.reason == NO_RAW_COPY}
        for recorder, path, status in self._subagents:
            recorder.allows_raw_copy = recorder.header.parent in kept - withheld
            with suppress(Refused):
                self._copy(recorder, path, status)

    def _recorder(self, header: logs.SessionHeader, file: LogFile, source: str) -> Recorder | None:
        """Return a recorder for the log's session, or None if the log is to be skipped."""
        location = project_assignment.location_of_log(self._runtime, header, file.path)
        if not file.is_named and project_assignment.may_have_capture_off(
            self._runtime, location, file.path
        ):
            self._skip(file, "its folder is gone, and may have been in a project with capture off")
            return None
        recorder = Recorder(
            self._runtime,
            header,
            location,
            self.report,
            file.since,
            # Reread for each file, since a session with capture off may be running right now.
            read_markers(self._runtime.locations),
            source,
            self._listener,
        )
        # The plugin's start time applies only to this machine's own Harness logs.
        own_folders = (x for host in PLUGIN_HOSTS for x in logs.log_folders()[host])
        if any(map(file.path.is_relative_to, own_folders)):
            with self._runtime.database.read() as tables:
                recorder.plugin_since = plugin_since(tables)
        with recorder.workspace.read_unchecked() as txn:
            is_in_scope = (
                self._only is None
                or (location.id is None and location.identifiers == self._only.identifiers)
                or (
                    txn.view.project is not None
                    and txn.view.project == txn.tables.resolver.find(self._only)
                )
            )
            if is_in_scope and txn.settings.captures:
                return recorder
        self._skip(file, _CAPTURE_OFF if is_in_scope else "the log is another project's")
        return None

    def _skip(self, file: LogFile, reason: str) -> None:
        if self._listener:
            self._listener(LogIssue("skipped", reason, replace_invalid_characters(str(file.path))))

    def _record_items(
        self, recorder: Recorder, items: Iterator[logs.Item], gaps: list[logs.LogGap]
    ) -> None:
        """Group the items into turns, and record them in batches."""
        batch, size = [LoggedTurn()], 0
        for item in items:
            if isinstance(item, logs.LogGap):
                gaps.append(item)
            elif isinstance(item, logs.Rewind):
                if earlier := rewind(batch, item.count):
                    recorder.rewind(earlier)
            elif isinstance(item, logs.TurnStart):
                size += batch[-1].size
                if size >= _BATCH_CHARACTERS:
                    recorder.record(batch, ())
                    batch, size = [], 0
                batch.append(LoggedTurn())
            else:
                batch[-1].add(item)
                if batch[-1].size > _MAX_TURN_CHARACTERS:
                    recorder.record(batch, ())
                    batch, size = [batch[-1].continued()], 0
        recorder.record(batch, gaps)
        if all(gap.reason == "unknown event" for gap in gaps):
            recorder.rewind_deleted(since=0.0)

    def _capture_raw(self, recorder: Recorder, path: Path, status: LogStatus) -> None:
        if recorder.capture == "raw":
            if recorder.header.is_subagent:
                self._subagents.append((recorder, path, status))
            else:
                self._copy(recorder, path, status)

    def _copy(self, recorder: Recorder, path: Path, status: LogStatus) -> None:
        try:
            stream, size = source_of(path).raw_copy(status)
            with stream:
                recorder.keep_raw(path.name, stream, size)
        except OSError as error:
            recorder.record((), [logs.LogGap("read failure", error.strerror or "unreadable")])


def _read_header(items: Iterator[logs.Item]) -> tuple[logs.SessionHeader | None, list[logs.LogGap]]:
    """Consume items up to the header, and return it with the gaps before it."""
    gaps: list[logs.LogGap] = []
    for item in items:
        if isinstance(item, logs.SessionHeader):
            return item, gaps
        if isinstance(item, logs.LogGap):
            gaps.append(item)
    return None, gaps
