"""Importer for agentmem's capture spool.

Its turns are recorded by the same code as a harvest's, and so get the same ids.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from afterword.errors import Refused
from afterword.history import logs
from afterword.history.capture_off import read_markers
from afterword.history.logs.fields import Row, RowClock, name_field, object_field
from afterword.history.logs.harness import HarnessReader
from afterword.history.logs.log_file import read_rows
from afterword.history.project_assignment import location_of_session
from afterword.history.turn import LoggedTurn
from afterword.history.turn_recorder import CaptureCounts, Recorder, gap_of
from afterword.importers.items import Format, ImportIssue, ImportStep, Item
from afterword.importers.parsing import normalize_fields
from afterword.memory.permissions import require_own_project, require_person
from afterword.records import now
from afterword.runtime.workspace import Workspace
from afterword.text.escaping import replace_invalid_characters

_SCHEMA = "deepseek-harness-capture/v1alpha1"
_SAMPLED_ROWS = 5
_MAX_GAPS = 100
_TURNS_PER_BATCH = 100


@dataclass
class _Session:
    """A session's events, deduplicated across live capture and copies of the session log."""

    source: str
    header: logs.SessionHeader | None = None
    live: list[tuple[int, logs.LoggedMessage | logs.TurnStart]] = field(default_factory=list)
    turns: dict[tuple[str, str, str], LoggedTurn] = field(default_factory=dict)
    gaps: dict[tuple[str, str], logs.LogGap] = field(default_factory=dict)

    def add_gap(self, gap: logs.LogGap) -> None:
        if len(self.gaps) < _MAX_GAPS:
            self.gaps.setdefault((gap.reason, gap.detail), gap)

    def add_events(self, items: Iterable[logs.Item]) -> None:
        """Group events into turns.

        Copies of a turn are merged, so that a private turn is excluded even if a copy is partial.
        """
        turn: list[logs.LoggedMessage] = []
        for item in (*items, logs.TurnStart()):
            if isinstance(item, logs.LoggedMessage):
                turn.append(item)
            elif isinstance(item, logs.LogGap):
                self.add_gap(item)
            elif isinstance(item, logs.SessionHeader):
                self.header = self.header or item
            elif isinstance(item, logs.TurnStart):
                messages, turn = {(x.key, x.role, x.text): x for x in turn}, []
                merged = next((self.turns[x] for x in messages if x in self.turns), LoggedTurn())
                for identity, each in messages.items():
                    if identity not in self.turns:
                        self.turns[identity] = merged
                        merged.add(each)

    def exchanges(self) -> list[LoggedTurn]:
        self.add_events(item for _, item in sorted(self.live, key=lambda each: each[0]))
        turns = {id(each): each for each in self.turns.values()}.values()
        for each in turns:
            each.messages.sort(key=lambda message: message.time)
        return sorted(turns, key=lambda each: each.messages[0].time)


def _files(path: Path) -> list[Path]:
    return [x for x in (sorted(path.glob("*.jsonl")) if path.is_dir() else [path]) if x.is_file()]


def _is_spool(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        rows = (row for _, row in islice(read_rows(file), _SAMPLED_ROWS))
        versions = (
            normalize_fields(x).get("schemaversion") for x in rows if not isinstance(x, logs.LogGap)
        )
        return any(str(each).startswith("deepseek-harness-capture/") for each in versions)
    return False


def _read(path: Path, _: Workspace) -> Iterator[Item]:
    sessions: dict[str, _Session] = {}
    for file in _files(path):
        source = replace_invalid_characters(str(file.absolute()))
        with file.open("rb") as stream:
            for number, row in read_rows(stream):
                gap = row if isinstance(row, logs.LogGap) else None
                if not isinstance(row, logs.LogGap):
                    gap = _add_row(sessions, normalize_fields(row), source, number)
                if gap:
                    yield ImportIssue(f"{file.name} line {number}", gap.detail, _outcome(gap))
                    sessions.setdefault(f"\0{source}", _Session(source)).add_gap(
                        replace(gap, line=number)
                    )
    for session_id, session in sessions.items():
        yield from _items(session_id, session)


def _outcome(gap: logs.LogGap) -> Literal["skipped", "failed"]:
    """Return "failed" for a malformed line, the only gap that the person could correct."""
    return "skipped" if gap.reason in ("read failure", "torn row") else "failed"


def _add_row(sessions: dict[str, _Session], row: Row, source: str, line: int) -> logs.LogGap | None:
    """Add a row to its session. Returns a gap if the row belongs to no session."""
    if row.get("schemaversion") != _SCHEMA:
        return logs.LogGap("unsupported format", f"the line is not of {_SCHEMA}")
    kind, envelope = str(row.get("kind")).lower(), normalize_fields(object_field(row, "session"))
    if kind == "gap" and (failed := object_field(row, "failedrecord")).get("kind", "gap") != "gap":
        # The spool failed to append the record, and embedded it in the gap instead.
        return _add_row(sessions, normalize_fields(failed), source, line)
    code = name_field(row, "reasoncode") or ""
    # Use only the code: `reason` is an error message, which may quote anything.
    gap = logs.LogGap(
        "read failure", f"agentmem noted a gap: {code if code.isidentifier() else '?'}"
    )
    if kind not in ("gap", "session_event", "raw_artifact"):
        return logs.LogGap("malformed row", "the line is of an unknown kind")
    if (session_id := name_field(envelope, "id")) is None:
        return gap if kind == "gap" else logs.LogGap("malformed row", "the line names no session")
    session = sessions.setdefault(session_id, _Session(source))
    clock = RowClock(now())
    clock.see(row.get("capturedat"))
    reader = HarnessReader(clock)
    if kind == "raw_artifact":
        session.add_events(
            _read_embedded_log(
                reader, normalize_fields(object_field(row, "artifact")).get("content"), line
            )
        )
        return None
    if header := object_field(envelope, "header"):
        # An event has no format version, and its header's is that of the stored session log.
        header_row = {**header, "type": "session", "id": session_id, "version": 0}
        session.add_events([*reader.read(header_row), *reader.finish()])
    if kind == "gap":
        session.add_gap(replace(gap, line=line))
        return None
    event = {"time": row.get("capturedat"), **normalize_fields(object_field(row, "event"))}
    for item in logs.harness_items(event):
        if isinstance(item, logs.LogGap):
            session.add_gap(replace(item, line=line))
        elif isinstance(item, logs.LoggedMessage | logs.TurnStart):
            session.live.append((seq if type(seq := event.get("seq")) is int else line, item))
    return None


def _read_embedded_log(reader: HarnessReader, content: object, line: int) -> Iterator[logs.Item]:
    """Parse a copy of a session log that is embedded in the spool."""
    if not isinstance(content, str):
        yield logs.LogGap("malformed row", "the copy of a log has no content", line)
        return
    for _, row in read_rows(io.BytesIO(content.encode(errors="replace"))):
        for item in [row] if isinstance(row, logs.LogGap) else reader.read(row):
            yield replace(item, line=line) if isinstance(item, logs.LogGap) else item
            if isinstance(item, logs.LogGap) and item.reason == "unsupported format":
                return
    yield from reader.finish()


def _items(session_id: str, session: _Session) -> Iterator[Item]:
    position, exchanges = f"session {session_id}", session.exchanges()
    if session.header is None:
        if exchanges:
            # Only the header distinguishes the person's prompts from a subagent's task.
            yield ImportIssue(position, "the spool has no header for the session", "failed")
        if session.gaps:
            yield ImportStep(Path(session.source).name, "gaps", partial(_record_gaps, session))
    elif session.header.is_subagent:
        yield ImportIssue(position, "a subagent's session is not history")
    elif exchanges or session.gaps:
        tally = CaptureCounts()
        record = partial(_record, session, session.header, exchanges, tally)
        yield ImportStep(position, "messages", record, counts_as_records=True)
        if tally.left_out:
            yield ImportIssue(
                position, "some turns were private, purged, or said while capture was off"
            )
        if session.gaps:
            yield ImportIssue(position, "parts are missing; `afterword gaps` says why", "altered")


def _record(
    session: _Session,
    header: logs.SessionHeader,
    exchanges: list[LoggedTurn],
    tally: CaptureCounts,
    workspace: Workspace,
) -> int:
    runtime = workspace.runtime
    runtime.record_capture_settings(create=True)
    markers = read_markers(runtime.locations)
    location = location_of_session(runtime, header)
    recorder = Recorder(runtime, header, location, tally, 0.0, markers, session.source)
    current = workspace.locate(runtime.layers())
    require_own_project(workspace.caller, is_own=location.identifiers == current.identifiers)
    if not recorder.workspace.settings().captures:
        raise Refused("capture is off in its project")
    for start in range(0, len(exchanges), _TURNS_PER_BATCH):
        recorder.record(exchanges[start : start + _TURNS_PER_BATCH], ())
    recorder.record((), list(session.gaps.values()))
    return tally.messages


def _record_gaps(session: _Session, workspace: Workspace) -> bool:
    require_person(workspace.caller, "record gaps that belong to no project")
    gaps = [replace(gap_of(each), source=session.source) for each in session.gaps.values()]
    with workspace.runtime.database.write(create=True) as tables:
        return sum(tables.evidence.add_gap(each)[1] for each in gaps) > 0


SPOOL = Format("agentmem spool", lambda path: any(map(_is_spool, _files(path))), _read, order=31)
