"""agentmem's capture spool. Its turns go the way of a harvest, and so have a harvest's ids."""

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
from afterword.history.capture_off_messages import read_marks
from afterword.history.logs.fields import Clock, Row, name, part
from afterword.history.logs.harness import HarnessReader
from afterword.history.logs.log_file import read_rows
from afterword.history.project_assignment import place_of
from afterword.history.recorder import Recorder, Tally, gap_of
from afterword.history.turn import Exchange
from afterword.importers.items import Format, Item, LeftOut, Step
from afterword.importers.parsing import fields
from afterword.memory.permissions import require_own_project
from afterword.records import now
from afterword.runtime import Workspace, require_person
from afterword.text.display import well_formed

_SCHEMA = "deepseek-harness-capture/v1alpha1"
_OPENING_ROWS = 5
_MAX_GAPS = 100
_TURNS_AT_ONCE = 100


@dataclass
class _Session:
    """One event can be there live and in several copies of the log."""

    source: str
    header: logs.Header | None = None
    live: list[tuple[int, logs.Said | logs.TurnStart]] = field(default_factory=list)
    turns: dict[tuple[str, str, str], Exchange] = field(default_factory=dict)
    gaps: dict[tuple[str, str], logs.Gap] = field(default_factory=dict)

    def note(self, gap: logs.Gap) -> None:
        if len(self.gaps) < _MAX_GAPS:
            self.gaps.setdefault((gap.reason, gap.detail), gap)

    def take(self, items: Iterable[logs.Item]) -> None:
        """Joins the copies of a turn, so that a private one stays out even if one is partial."""
        turn: list[logs.Said] = []
        for item in (*items, logs.TurnStart()):
            if isinstance(item, logs.Said):
                turn.append(item)
            elif isinstance(item, logs.Gap):
                self.note(item)
            elif isinstance(item, logs.Header):
                self.header = self.header or item
            elif isinstance(item, logs.TurnStart):
                said, turn = {(x.key, x.role, x.text): x for x in turn}, []
                joined = next((self.turns[x] for x in said if x in self.turns), Exchange())
                for identity, each in said.items():
                    if identity not in self.turns:
                        self.turns[identity] = joined
                        joined.add(each)

    def exchanges(self) -> list[Exchange]:
        self.take(item for _, item in sorted(self.live, key=lambda each: each[0]))
        found = {id(each): each for each in self.turns.values()}.values()
        for each in found:
            each.said.sort(key=lambda said: said.time)
        return sorted(found, key=lambda each: each.said[0].time)


def _files(path: Path) -> list[Path]:
    return [x for x in (sorted(path.glob("*.jsonl")) if path.is_dir() else [path]) if x.is_file()]


def _is_spool(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        rows = (row for _, row in islice(read_rows(file), _OPENING_ROWS))
        versions = (fields(x).get("schemaversion") for x in rows if not isinstance(x, logs.Gap))
        return any(str(each).startswith("deepseek-harness-capture/") for each in versions)
    return False


def _read(path: Path, _: Workspace) -> Iterator[Item]:
    sessions: dict[str, _Session] = {}
    for file in _files(path):
        source = well_formed(str(file.absolute()))
        with file.open("rb") as stream:
            for number, row in read_rows(stream):
                gap = row if isinstance(row, logs.Gap) else None
                if not isinstance(row, logs.Gap):
                    gap = _gather(sessions, fields(row), source, number)
                if gap:
                    yield LeftOut(f"{file.name} line {number}", gap.detail, _outcome(gap))
                    sessions.setdefault(f"\0{source}", _Session(source)).note(
                        replace(gap, line=number)
                    )
    for session_id, session in sessions.items():
        yield from _items(session_id, session)


def _outcome(gap: logs.Gap) -> Literal["skipped", "failed"]:
    """Only a damaged line is something that the person could correct."""
    return "skipped" if gap.reason in ("read failure", "torn row") else "failed"


def _gather(sessions: dict[str, _Session], row: Row, source: str, line: int) -> logs.Gap | None:
    """Returns the gap that the row is, if it belongs to no session."""
    if row.get("schemaversion") != _SCHEMA:
        return logs.Gap("unsupported format", f"the line is not of {_SCHEMA}")
    kind, envelope = str(row.get("kind")).lower(), fields(part(row, "session"))
    if kind == "gap" and (failed := part(row, "failedrecord")).get("kind", "gap") != "gap":
        # The spool could not append the record by itself, and kept it inside the gap.
        return _gather(sessions, fields(failed), source, line)
    code = name(row, "reasoncode") or ""
    # Its `reason` is an error message, which may quote anything.
    gap = logs.Gap("read failure", f"agentmem noted a gap: {code if code.isidentifier() else '?'}")
    if kind not in ("gap", "session_event", "raw_artifact"):
        return logs.Gap("malformed row", "the line is of an unknown kind")
    if (session_id := name(envelope, "id")) is None:
        return gap if kind == "gap" else logs.Gap("malformed row", "the line names no session")
    session = sessions.setdefault(session_id, _Session(source))
    clock = Clock(now())
    clock.see(row.get("capturedat"))
    reader = HarnessReader(clock)
    if kind == "raw_artifact":
        session.take(_logged(reader, fields(part(row, "artifact")).get("content"), line))
        return None
    if header := part(envelope, "header"):
        # An event has no format number of its own, and its header's is that of the stored log.
        opening = {**header, "type": "session", "id": session_id, "version": 0}
        session.take([*reader.read(opening), *reader.finish()])
    if kind == "gap":
        session.note(replace(gap, line=line))
        return None
    event = {"time": row.get("capturedat"), **fields(part(row, "event"))}
    for item in logs.harness_items(event):
        if isinstance(item, logs.Gap):
            session.note(replace(item, line=line))
        elif isinstance(item, logs.Said | logs.TurnStart):
            session.live.append((seq if type(seq := event.get("seq")) is int else line, item))
    return None


def _logged(reader: HarnessReader, content: object, line: int) -> Iterator[logs.Item]:
    if not isinstance(content, str):
        yield logs.Gap("malformed row", "the copy of a log has no content", line)
        return
    for _, row in read_rows(io.BytesIO(content.encode(errors="replace"))):
        for item in [row] if isinstance(row, logs.Gap) else reader.read(row):
            yield replace(item, line=line) if isinstance(item, logs.Gap) else item
            if isinstance(item, logs.Gap) and item.reason == "unsupported format":
                return
    yield from reader.finish()


def _items(session_id: str, session: _Session) -> Iterator[Item]:
    place, exchanges = f"session {session_id}", session.exchanges()
    if session.header is None:
        if exchanges:
            # Only the header tells the person's words from a subagent's task.
            yield LeftOut(place, "the spool has no header for the session", "failed")
        if session.gaps:
            yield Step(Path(session.source).name, "gaps", partial(_note_gaps, session))
    elif session.header.is_subagent:
        yield LeftOut(place, "a subagent's session is not history")
    elif exchanges or session.gaps:
        tally = Tally()
        record = partial(_record, session, session.header, exchanges, tally)
        yield Step(place, "messages", record, brings_records=True)
        if tally.left_out:
            yield LeftOut(place, "some turns were private, purged, or said while capture was off")
        if session.gaps:
            yield LeftOut(place, "parts are missing; `afterword gaps` says why", "altered")


def _record(
    session: _Session,
    header: logs.Header,
    exchanges: list[Exchange],
    tally: Tally,
    workspace: Workspace,
) -> int:
    runtime = workspace.runtime
    runtime.note_switches(create=True)
    marks = read_marks(runtime.locations)
    place = place_of(runtime, header)
    recorder = Recorder(runtime, header, place, tally, 0.0, marks, session.source)
    own = workspace.place(runtime.layers())
    require_own_project(workspace.caller, is_own=place.marks == own.marks)
    if not recorder.workspace.settings().captures:
        raise Refused("capture is off in its project")
    for start in range(0, len(exchanges), _TURNS_AT_ONCE):
        recorder.record(exchanges[start : start + _TURNS_AT_ONCE], ())
    recorder.record((), list(session.gaps.values()))
    return tally.messages


def _note_gaps(session: _Session, workspace: Workspace) -> bool:
    require_person(workspace.caller, "record gaps that belong to no project")
    gaps = [replace(gap_of(each), source=session.source) for each in session.gaps.values()]
    with workspace.runtime.database.write(create=True) as tables:
        return sum(tables.exhibits.add_gap(each)[1] for each in gaps) > 0


SPOOL = Format("agentmem spool", lambda path: any(map(_is_spool, _files(path))), _read)
