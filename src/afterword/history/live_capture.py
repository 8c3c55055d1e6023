"""Captures a Harness session's turns as they happen."""

import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput, LibraryError
from afterword.git.head import current_branch
from afterword.history import harvest, logs, raw_evidence
from afterword.history.capture_off_messages import add_mark, mark_actions
from afterword.history.logs.harness import HarnessEvents
from afterword.history.private_notes import forget_notes
from afterword.history.recorder import Recorder
from afterword.history.turn import Exchange
from afterword.records import Author, Caller, Message
from afterword.runtime import Runtime, Workspace
from afterword.settings import WITH_ACTIONS, Settings
from afterword.store.projects.detection import locate_project

MAX_OPEN_SESSIONS = 500
_MOST_BUFFERED_BYTES = 16 * 1024 * 1024


def ends_turn(event: Mapping[str, Any]) -> bool:
    return event.get("type") == "turn/end"


@dataclass
class _Open:
    """A session's turn so far. Nothing is written until it is known not to be private."""

    header: logs.Header
    capture: str
    # Joined midway, the turn's first message is unknown. Harvest takes it from the log instead.
    exchange: Exchange = field(default_factory=lambda: Exchange(is_left_out=True))
    reader: HarnessEvents = field(default_factory=HarnessEvents)
    gaps: list[logs.Gap] = field(default_factory=list)
    events: io.BytesIO = field(default_factory=io.BytesIO)
    was_left_out: bool = False
    """Of the last turn in which anything was said."""


class Capture:
    """Every method can raise AfterwordError. What is lost by that, a later harvest finds."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._open: dict[str, _Open] = {}

    def observe(self, header: logs.Header, cwd: Path, event: Mapping[str, Any]) -> list[Message]:
        """Take one event, and return the messages that it caused to be stored.

        `cwd` is where the agent is now, which need not be where the session began.
        """
        turn = self._open.pop(header.session, None) or _Open(header, self.setting(header, cwd))
        self._open[header.session] = turn
        if len(self._open) > MAX_OPEN_SESSIONS:
            del self._open[next(iter(self._open))]
        for item in turn.reader.read(event):
            self._take(turn, cwd, item)
        if turn.capture == "raw":
            turn.events.write(json.dumps(event).encode() + b"\n")
        is_full = turn.events.tell() + turn.exchange.size > _MOST_BUFFERED_BYTES
        return self._flush(turn) if is_full or ends_turn(event) else []

    def close(self) -> list[Message]:
        """Store the turns that have not ended."""
        return [message for turn in self._open.values() for message in self._flush(turn)]

    def _take(self, turn: _Open, cwd: Path, item: logs.Item) -> None:
        if isinstance(item, logs.TurnStart):
            parent = self._open.get(turn.header.parent or "") if turn.header.is_subagent else None
            turn.exchange = parent.exchange.continued() if parent else Exchange()
            turn.capture = self.setting(turn.header, cwd)
        elif isinstance(item, logs.Gap):
            turn.gaps += [item] * (item not in turn.gaps)
        elif turn.header.is_subagent:
            return
        elif not isinstance(item, logs.Said):
            if isinstance(item, logs.Call):
                item.cwd = str(cwd)
            if turn.capture in WITH_ACTIONS or not isinstance(item, logs.Call):
                turn.exchange.add(item)
        else:
            branch, is_scripted = _branch(cwd), turn.header.is_scripted
            turn.exchange.add(replace(item, cwd=str(cwd), branch=branch, is_scripted=is_scripted))
            if turn.capture == "off" or self.setting(turn.header, cwd) == "off":
                turn.exchange.is_left_out = True
                add_mark(self.runtime.locations, item)
            elif not turn.exchange.is_left_out and len(turn.exchange.said) == 1:
                self._allow_harvest(turn.header, item)

    def _allow_harvest(self, header: logs.Header, first: logs.Said) -> None:
        """As a turn begins, so that it can be caught up even if this process is killed in it."""
        mark_actions(self.runtime.locations, header.session, self.runtime.layers(), first.time)
        with suppress(LibraryError):
            since = first.time.timestamp() - 0.001
            harvest.allow(self.runtime, header.host, since)
            harvest.note_plugin(self.runtime, since)
            self.runtime.note_switches()

    def _flush(self, turn: _Open) -> list[Message]:
        exchange, gaps, events = turn.exchange, turn.gaps, turn.events
        turn.exchange, turn.gaps, turn.events = exchange.continued(), [], io.BytesIO()
        follows_gap = turn.was_left_out
        if exchange.said:
            turn.was_left_out = exchange.is_left_out
        workspace = self._workspace(turn.header, Path(turn.header.cwd or ""))
        if exchange.is_private and exchange.said:
            forget_notes(workspace, exchange.said[0].time.timestamp())
        if (exchange.is_left_out and not exchange.is_private) or turn.capture == "off":
            return []
        place = workspace.place(self.runtime.layers())
        recorder = Recorder(self.runtime, turn.header, place, follows_gap=follows_gap)
        if exchange.is_private:
            # A harvest may have stored its start.
            return recorder.record([exchange], ())
        messages = recorder.record([exchange], gaps)
        if size := events.tell():
            events.seek(0)
            recorder.keep_raw(raw_evidence.EVENTS, events, size)
        return messages

    def setting(self, header: logs.Header, cwd: Path) -> str:
        """Off if it is off either where the session began or where the agent is now."""
        home, here = (self._settings(header, place) for place in (Path(header.cwd or cwd), cwd))
        return home.capture if home.captures and here.captures else "off"

    def _settings(self, header: logs.Header, cwd: Path) -> Settings:
        try:
            return self._workspace(header, cwd).settings()
        except LibraryError:
            # A project's own switch is on record in the library, and harvest will honour it.
            return self.runtime.layers().resolve()

    def _workspace(self, header: logs.Header, cwd: Path) -> Workspace:
        return Workspace(self.runtime, cwd, Caller(Author.AGENT, header.host, header.session))


def _branch(cwd: Path) -> str | None:
    try:
        root = locate_project(cwd).root
    except InvalidInput:
        return None
    return current_branch(root) if root else None
