"""Capture for hosts with hooks: reads the tail of the session log when a turn stops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from afterword.git.head import current_branch
from afterword.history import harvest_permissions, logs
from afterword.history.capture_from_events import LiveCapture
from afterword.history.capture_off import add_marker, read_markers
from afterword.history.forget_private_notes import forget_notes
from afterword.history.log_matching import provisional_key
from afterword.history.logs.tail import read_tail
from afterword.history.turn import LoggedTurn, rewind
from afterword.history.turn_recorder import Recorder
from afterword.records import Author, Caller, now
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.text.escaping import replace_invalid_characters
from afterword.text.prompt_directives import is_private


@dataclass
class TranscriptTail:
    """The last turns of a running session's log. Raises OSError or AfterwordError."""

    runtime: Runtime
    path: Path
    header: logs.SessionHeader
    cwd: Path
    read_until: float
    """The start time of the last turn already captured, or 0 to read only the latest turn."""
    stopped_at: float = math.inf
    """When the host was told to go on. A turn that began later is left for its own stop."""
    is_scripted: bool = False
    """Whether a program is known to drive the session, which its log may not show."""

    def __post_init__(self) -> None:
        self._is_off = LiveCapture(self.runtime).setting(self.header, self.cwd) == "off"
        since = math.inf if self._is_off else self.read_until or math.inf
        self.tail = read_tail(self.path, self.header, since)
        turns = _group_turns(self.tail.turns)
        self._turns = [each for each in turns if _start_time(each) <= self.stopped_at]
        self.has_ended = self.tail.has_ended or len(self._turns) < len(turns)

    def reread(self) -> "TranscriptTail":
        return replace(self)

    def current_turn(self, reply: str, private_prompts: int) -> LoggedTurn | None:
        """Return the turn that ended with `reply`, or None if the host has not logged it yet.

        The turn is excluded from capture if the log has fewer new private prompts than the
        `private_prompts` that were recently sent.
        """
        if not self._turns:
            return None
        last = self._turns[-1]
        fresh = [each for each in self._turns[:-1] if _start_time(each) > self.read_until]
        prompts = [x.text for each in (*fresh, last) for x in each.messages if x.role == "user"]
        last.is_excluded |= sum(map(is_private, prompts)) < private_prompts
        is_new = _start_time(last) > self.read_until or (
            last.messages[-1].text == reply and _start_time(last) != self.read_until
        )
        return last if is_new else None

    def capture(self, current: LoggedTurn | None, reply: str) -> float:
        """Store the new turns, and return the next `read_until`."""
        if not self._turns:
            return self.read_until
        last, host = self._turns[-1], self.header.host
        caller = Caller(Author.AGENT, host, replace_invalid_characters(self.header.session))
        workspace = Workspace(self.runtime, Path(self.header.cwd or self.cwd), caller)
        ends = [*map(_start_time, self._turns[1:]), None]
        for each, end in zip(self._turns, ends, strict=True):
            if each.is_private and _start_time(each) >= self.read_until:
                forget_notes(workspace, _start_time(each), end, self.tail.mentions)
        if self._is_off:
            if current:
                add_marker(self.runtime.locations, current.messages[0])
            return _start_time(current) if current else self.read_until
        if current and not current.is_excluded:
            harvest_permissions.allow(self.runtime, host, _start_time(current) - 0.001)
            if reply and not any(x.role == "assistant" and x.text == reply for x in last.messages):
                key = provisional_key(last.messages[0])
                last.add(
                    replace(last.messages[-1], key=key, role="assistant", text=reply, time=now())
                )
        location = workspace.locate(self.runtime.layers())
        self._add_live_context(current, location.root)
        recorder = Recorder(
            self.runtime,
            self.header,
            location,
            since=harvest_permissions.allowed_since(self.runtime).get(host, math.inf),
            off_markers=read_markers(self.runtime.locations),
            source=replace_invalid_characters(str(self.path)),
        )
        recorder.record(self._turns, ())
        recorder.rewind_deleted(0.0 if self.tail.is_whole else _start_time(self._turns[0]))
        return _start_time(current) if current else self.read_until

    def _add_live_context(self, current: LoggedTurn | None, root: Path | None) -> None:
        """Add to the messages what some hosts do not log."""
        for message in (x for turn in self._turns for x in turn.messages):
            message.is_scripted |= self.is_scripted
        if current:
            current.is_live = True
        if current and root and not any(each.branch for each in current.messages):
            branch = current_branch(root)
            for message in current.messages:
                message.branch = branch


def _group_turns(item_lists: Sequence[Sequence[logs.Item]]) -> list[LoggedTurn]:
    turns: list[LoggedTurn] = []
    for items in item_lists:
        turns.append(LoggedTurn())
        for item in items:
            if isinstance(item, logs.Rewind):
                rewind(turns, item.count)
            turns[-1].add(item)
    return [each for each in turns if each.messages]


def _start_time(turn: LoggedTurn) -> float:
    return turn.messages[0].time.timestamp()
