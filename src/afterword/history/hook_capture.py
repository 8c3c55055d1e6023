"""Captures from a host's own log when a turn stops, for the hosts that have hooks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from afterword.history import harvest, logs
from afterword.history.capture_off_messages import add_mark, read_marks
from afterword.history.live_capture import Capture
from afterword.history.log_matching import early_key
from afterword.history.logs.tail import read_tail
from afterword.history.private_notes import forget_notes
from afterword.history.recorder import Recorder
from afterword.history.turn import Exchange, rewind
from afterword.records import Author, Caller, now
from afterword.runtime import Runtime, Workspace
from afterword.text.display import well_formed
from afterword.text.prompt_directives import is_private


@dataclass
class Transcript:
    """The end of a running session's log. Raises OSError or AfterwordError."""

    runtime: Runtime
    path: Path
    header: logs.Header
    cwd: Path
    read_until: float
    """When the last turn began that need not be read again. 0 if only the latest is wanted."""

    def __post_init__(self) -> None:
        self._is_off = Capture(self.runtime).setting(self.header, self.cwd) == "off"
        since = math.inf if self._is_off else self.read_until or math.inf
        self.tail = read_tail(self.path, self.header, since)
        self._exchanges = _exchanges(self.tail.turns)

    def current_turn(self, reply: str, private_prompts: int) -> Exchange | None:
        """The turn that ended with `reply`, unless the host has not logged its start yet.

        It is left out if the log lacks any of the `private_prompts` that were sent of late.
        """
        if not self._exchanges:
            return None
        last = self._exchanges[-1]
        fresh = [each for each in self._exchanges[:-1] if _began(each) > self.read_until]
        prompts = [x.text for each in (*fresh, last) for x in each.said if x.role == "user"]
        last.is_left_out |= sum(map(is_private, prompts)) < private_prompts
        is_new = _began(last) > self.read_until or (
            last.said[-1].text == reply and _began(last) != self.read_until
        )
        return last if is_new else None

    def capture(self, current: Exchange | None, reply: str) -> float:
        """Store what is new, and return the next `read_until`."""
        if not self._exchanges:
            return self.read_until
        last, host = self._exchanges[-1], self.header.host
        caller = Caller(Author.AGENT, host, well_formed(self.header.session))
        home = Workspace(self.runtime, Path(self.header.cwd or self.cwd), caller)
        ends = [*map(_began, self._exchanges[1:]), None]
        for each, end in zip(self._exchanges, ends, strict=True):
            if each.is_private and _began(each) >= self.read_until:
                forget_notes(home, _began(each), end, self.tail.mentions)
        if self._is_off:
            if current:
                add_mark(self.runtime.locations, current.said[0])
            return _began(current) if current else self.read_until
        if current and not current.is_left_out:
            harvest.allow(self.runtime, host, _began(current) - 0.001)
            if reply and not any(x.role == "assistant" and x.text == reply for x in last.said):
                key = early_key(last.said[0])
                last.add(replace(last.said[-1], key=key, role="assistant", text=reply, time=now()))
        Recorder(
            self.runtime,
            self.header,
            home.place(self.runtime.layers()),
            since=harvest.allowed(self.runtime).get(host, math.inf),
            uncaptured=read_marks(self.runtime.locations),
            source=well_formed(str(self.path)),
        ).record(self._exchanges, ())
        return _began(current) if current else self.read_until


def _exchanges(turns: Sequence[Sequence[logs.Item]]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    for turn in turns:
        exchanges.append(Exchange())
        for item in turn:
            if isinstance(item, logs.Rewind):
                rewind(exchanges, item.count)
            exchanges[-1].add(item)
    return [each for each in exchanges if each.said]


def _began(exchange: Exchange) -> float:
    return exchange.said[0].time.timestamp()
