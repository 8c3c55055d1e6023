"""Writes a real log again, and sends its events to a host."""

import json
import os
from dataclasses import replace

from benchmarks.replay.calls import Call
from benchmarks.replay.host import CODEX, Host
from benchmarks.replay.logs import Event, Log
from benchmarks.replay.machine import Machine
from benchmarks.replay.servers import TYPING_SECONDS


class LogFile:
    """A log that is written again, as far as the replay has come."""

    def __init__(self, machine: Machine, log: Log) -> None:
        self.log, self.path = log, log.path(machine.home, machine.project)
        self._project, self._rows = machine.project, 0
        # By then Codex has logged its header, and Claude Code nothing.
        rows = int(log.host == CODEX)
        self.start = Event("SessionStart", rows, log.times[0] - TYPING_SECONDS, log.branch)

    def grow(self, rows: int) -> None:
        if rows > self._rows:
            text = self.log.moved("".join(self.log.lines[self._rows : rows]), self._project)
            with self.path.open("ab") as file:
                file.write(text.encode())
            self._rows = rows
            os.utime(self.path, (self.log.times[rows - 1],) * 2)

    def send(self, host: Host, event: Event) -> str:
        """Write the log as far as the event, run its hooks, and return what they inject."""
        self.grow(event.rows)
        calls = [self._moved_call(each) for each in event.calls]
        match event.name:
            case "SessionStart":
                return host.start("startup" if event is self.start else "compact")
            case "UserPromptSubmit":
                return host.prompt(*self._moved(event.prompt), event.turn)
            case "Stop":
                return host.stop(*self._moved(event.reply))
            case "PreToolUse":
                return host.before(*calls)
            case "SubagentStart":
                return host.subagent(*calls)
            case "PostToolBatch":
                return host.after_batch(calls)
        return host.after(*calls)

    def _moved_call(self, call: Call) -> Call:
        arguments, output, response = self._moved(call.input, call.output, call.response)
        return replace(call, input=arguments, output=output, response=response)

    def _moved(self, *values: object) -> list:
        return json.loads(self.log.moved(json.dumps(values, ensure_ascii=False), self._project))
