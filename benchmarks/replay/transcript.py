"""Writes a story's session as a Claude Code transcript."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.replay.calls import Call
from benchmarks.replay.host import Host
from benchmarks.replay.machine import Machine
from benchmarks.sandbox import Record

_BETWEEN_ROWS = timedelta(seconds=20)


def transcript_path(home: Path, project: Path, session: str) -> Path:
    folder = home / ".claude/projects" / re.sub(r"\W", "-", str(project))
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{session}.jsonl"


class Transcript:
    """A transcript file that grows row by row."""

    def __init__(self, machine: Machine, branch: str, start: datetime | None) -> None:
        """Without a `start`, rows are stamped as they are written."""
        self.id, self._time, self._parent = str(uuid.uuid4()), start, None
        self._project = machine.project
        self._common = {"sessionId": self.id, "cwd": str(machine.project), "gitBranch": branch}
        self._common |= {"entrypoint": "cli", "isSidechain": False}
        self.path = transcript_path(machine.home, machine.project, self.id)
        self.path.touch()

    def prompt(self, text: str) -> None:
        self._add("user", text)

    def reply(self, text: str) -> None:
        self._add("assistant", [{"type": "text", "text": text}])

    def call(self, tool: Record) -> Call:
        """Logs the request, and returns the call with its result as the host words it."""
        name, arguments, use = tool["name"], dict(tool["input"]), f"toolu_{uuid.uuid4().hex}"
        if "file_path" in arguments:
            arguments["file_path"] = str(self._project / arguments["file_path"])
        preamble = [{"type": "text", "text": tool["say"]}] if tool.get("say") else []
        block = {"type": "tool_use", "id": use, "name": name, "input": arguments}
        self._add("assistant", [*preamble, block])
        failed = tool["is_error"]
        output = ("Exit code 1\n" if failed and name == "Bash" else "") + tool["output"]
        response = {"stdout": output, "stderr": ""} if name == "Bash" else output
        return Call(use, name, arguments, output=output, response=response, has_failed=failed)

    def result(self, call: Call) -> None:
        block = {"type": "tool_result", "tool_use_id": call.id, "content": call.output}
        self._add("user", [block | {"is_error": call.has_failed}])

    def run(self, tool: Record, host: Host) -> str:
        """Logs a tool call while its hooks run, and returns the context that they add."""
        call = self.call(tool)
        added = [host.before(call), host.subagent(call)]
        self.result(call)
        added += [host.after(call), host.after_batch([call])]
        return "\n".join(filter(None, added))

    def _add(self, role: str, content: object) -> None:
        self._time = self._time and self._time + _BETWEEN_ROWS
        stamp = (self._time or datetime.now(UTC)).isoformat(timespec="milliseconds")
        row = self._common | {"type": role, "uuid": str(uuid.uuid4()), "parentUuid": self._parent}
        row["timestamp"] = stamp.replace("+00:00", "Z")
        row["message"] = {"role": role, "content": content}
        self._parent = row["uuid"]
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(row, ensure_ascii=False), file=file)
