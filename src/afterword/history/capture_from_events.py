"""Live capture: stores a session's turns from the Harness's event stream, or from hooks."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput, LibraryError
from afterword.git.head import current_branch
from afterword.history import harvest_permissions, logs, raw_evidence
from afterword.history.capture_off import add_marker, record_action_capture
from afterword.history.forget_private_notes import forget_notes
from afterword.history.logs.harness import HarnessEvents
from afterword.history.turn import LoggedTurn
from afterword.history.turn_recorder import Recorder
from afterword.records import Author, Caller, Message
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.settings import CAPTURES_ACTIONS, Settings
from afterword.text.caches import put_bounded

MAX_OPEN_SESSIONS = 500
_MAX_BUFFERED_BYTES = 16 * 1024 * 1024


def ends_turn(event: Mapping[str, Any]) -> bool:
    return event.get("type") == "turn/end"


@dataclass
class _SessionBuffer:
    """A session's buffered turn. Nothing is stored until it is known not to be private."""

    header: logs.SessionHeader
    capture: str
    # A turn joined midway has an unknown first message, so it is left for a harvest to import.
    turn: LoggedTurn = field(default_factory=lambda: LoggedTurn(is_excluded=True))
    reader: HarnessEvents = field(default_factory=HarnessEvents)
    gaps: list[logs.LogGap] = field(default_factory=list)
    events: io.BytesIO = field(default_factory=io.BytesIO)
    was_excluded: bool = False
    """Whether the last turn that had any message was excluded."""


class LiveCapture:
    """Buffers each session's events, and stores a turn when it ends.

    Every method can raise AfterwordError. A later harvest recovers what that loses.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._buffers: dict[str, _SessionBuffer] = {}

    def observe(
        self, header: logs.SessionHeader, cwd: Path, event: Mapping[str, Any]
    ) -> list[Message]:
        """Process one event, and return the messages that were stored as a result.

        `cwd` is where the agent is now, which need not be where the session began.
        """
        state = self._buffer(header, cwd)
        for item in state.reader.read(event):
            self._add_item(state, cwd, item)
        if state.capture == "raw":
            state.events.write(json.dumps(event).encode() + b"\n")
        is_full = state.events.tell() + state.turn.size > _MAX_BUFFERED_BYTES
        return self._flush(state) if is_full or ends_turn(event) else []

    def add_items(
        self, header: logs.SessionHeader, cwd: Path, items: Sequence[logs.Item]
    ) -> list[Message]:
        """Store the messages among the items at once, with the calls before them, and return them.

        Unless the items start a turn, the caller knows that theirs may be captured.
        """
        state = self._buffer(header, cwd)
        if state.turn.is_excluded:
            state.turn = LoggedTurn(is_continued=True)
        for item in items:
            self._add_item(state, cwd, item)
        return self._flush(state) if state.turn.messages else []

    def close(self) -> list[Message]:
        """Store the turns that have not ended."""
        return [message for state in self._buffers.values() for message in self._flush(state)]

    def _buffer(self, header: logs.SessionHeader, cwd: Path) -> _SessionBuffer:
        state = self._buffers.pop(header.session, None) or _SessionBuffer(
            header, self.setting(header, cwd)
        )
        put_bounded(self._buffers, header.session, state, MAX_OPEN_SESSIONS)
        return state

    def _add_item(self, state: _SessionBuffer, cwd: Path, item: logs.Item) -> None:
        if isinstance(item, logs.TurnStart):
            parent = (
                self._buffers.get(state.header.parent or "") if state.header.is_subagent else None
            )
            state.turn = parent.turn.continued() if parent else LoggedTurn()
            state.capture = self.setting(state.header, cwd)
        elif isinstance(item, logs.LogGap):
            if item not in state.gaps:
                state.gaps.append(item)
        elif state.header.is_subagent:
            return
        elif not isinstance(item, logs.LoggedMessage):
            if isinstance(item, logs.Call):
                item.cwd = str(cwd)
            if state.capture in CAPTURES_ACTIONS or not isinstance(item, logs.Call):
                state.turn.add(item)
        else:
            branch, is_scripted = _branch(self.runtime, cwd), state.header.is_scripted
            state.turn.add(replace(item, cwd=str(cwd), branch=branch, is_scripted=is_scripted))
            if state.capture == "off" or self.setting(state.header, cwd) == "off":
                state.turn.is_excluded = True
                add_marker(self.runtime.locations, item)
            elif not state.turn.is_excluded and len(state.turn.messages) == 1:
                self._allow_harvest(state.header, item)

    def _allow_harvest(self, header: logs.SessionHeader, first: logs.LoggedMessage) -> None:
        """Permit harvesting at a turn's start, so it is recovered if this process is killed."""
        if header.host not in harvest_permissions.PLUGIN_HOSTS:
            return
        record_action_capture(
            self.runtime.locations, header.session, self.runtime.layers(), first.time
        )
        with suppress(LibraryError):
            since = first.time.timestamp() - 0.001
            harvest_permissions.allow(self.runtime, header.host, since)
            harvest_permissions.record_plugin_start(self.runtime, since)
            self.runtime.record_capture_settings()

    def _flush(self, state: _SessionBuffer) -> list[Message]:
        turn, gaps, events = state.turn, state.gaps, state.events
        state.turn, state.gaps, state.events = turn.continued(), [], io.BytesIO()
        follows_gap = state.was_excluded
        if turn.messages:
            state.was_excluded = turn.is_excluded
        workspace = self._workspace(state.header, Path(state.header.cwd or ""))
        if turn.is_private and turn.messages:
            forget_notes(workspace, turn.messages[0].time.timestamp())
        if (turn.is_excluded and not turn.is_private) or state.capture == "off":
            return []
        location = workspace.locate(self.runtime.layers())
        recorder = Recorder(self.runtime, state.header, location, follows_gap=follows_gap)
        if turn.is_private:
            # A harvest may have stored its start.
            return recorder.record([turn], ())
        messages = recorder.record([turn], gaps)
        if size := events.tell():
            events.seek(0)
            recorder.keep_raw(raw_evidence.EVENTS, events, size)
        return messages

    def setting(self, header: logs.SessionHeader, cwd: Path) -> str:
        """Return the `capture` setting of the folder in which the session began.

        It is "off" if capture is off either there or in `cwd`.
        """
        at_start, current = (
            self._settings(header, folder) for folder in (Path(header.cwd or cwd), cwd)
        )
        return at_start.capture if at_start.captures and current.captures else "off"

    def _settings(self, header: logs.SessionHeader, cwd: Path) -> Settings:
        try:
            return self._workspace(header, cwd).settings()
        except LibraryError:
            # A project's own setting is stored in the library, and a harvest will honour it.
            return self.runtime.layers().resolve()

    def _workspace(self, header: logs.SessionHeader, cwd: Path) -> Workspace:
        return Workspace(self.runtime, cwd, Caller(Author.AGENT, header.host, header.session))


def _branch(runtime: Runtime, cwd: Path) -> str | None:
    try:
        root = runtime.locate(cwd).root
    except InvalidInput:
        return None
    return current_branch(root) if root else None
