"""Plays a story's session as Gemini CLI, Copilot CLI, OpenCode or Cursor, whose hooks are commands.

Each writes its log with the tests' builder, and has logged what the agent said before a call runs.
"""

import json
import os
import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from typing import ClassVar

from afterword.host_specs import HOST_PID_VARIABLE
from afterword.host_specs.registry import HOST_SPECS
from afterword.host_specs.spec import WORKSPACE_FOLDER
from afterword.hosts.installers import hook_entries, plugin_file, server_entry
from afterword.hosts.installers.host_files import HostFiles
from benchmarks import sandbox, timing
from benchmarks.replay.latency import BARE_PYTHON
from benchmarks.replay.machine import Machine
from benchmarks.replay.servers import Server, wait_until_idle
from benchmarks.sandbox import Record

# The builders import each other as the tests do.
sys.path.append(str(sandbox.ROOT / "tests"))
from support import host_logs

Samples = defaultdict[str, list[float]]

_STORY_TOOLS = ("Bash", "Read", "Edit", "Write", "Grep", "Glob")
_LATER_STARTS = 3
_PYTHON_STARTS = {"isolated": BARE_PYTHON, "python": (sys.executable, "-c", "")}


class CommandHost(ABC):
    """One session, with the hooks and the server that the installer registered."""

    id: str
    tools: tuple[str, ...]
    """Its names for `_STORY_TOOLS`."""
    events: ClassVar[dict[str, str]]
    """Its name for each moment."""
    path_argument = "file_path"
    builder: type[host_logs.HostLog] = host_logs.HostLog

    def __init__(self, machine: Machine, branch: str, samples: Samples | None = None) -> None:
        """With `samples`, each command is timed, and Python's start before it."""
        self._machine, self._samples, self._project = machine, samples, str(machine.project)
        spec = HOST_SPECS[self.id]
        with machine.entered():
            files = HostFiles(spec)
        handlers = hook_entries.find(files.hooks) if files.hooks else {}
        self._commands = {keys[1]: handler["command"] for keys, handler in handlers.items()}
        self._plugin_command = plugin_file.command_in(files.plugin)
        self._checked_tools = spec.hooks.adapter.checked_tools()
        words = server_entry.command_of(server_entry.find(spec.mcp, files.servers))
        program, *arguments = (x.replace(WORKSPACE_FOLDER, self._project) for x in words)
        entry = {"command": program, "args": arguments}
        self._server = Server(machine, entry, spec.client_prefix, {})
        self._server.connect()
        self.pids = [self._server.pid]
        self._log, self._rows = self._new_log(), 0

    def start(self) -> str:
        return self._event("start", "early_start", source="startup")

    def prompt(self, text: str) -> str:
        if self._samples is not None:
            wait_until_idle(self.pids)
            self._event("prompt", "empty", **self._prompt_fields(""))
        added = self._event("prompt", **self._prompt_fields(text))
        self._record("prompt", text)
        return added

    def call(self, tool: Record) -> str:
        name = dict(zip(_STORY_TOOLS, self.tools, strict=True)).get(tool["name"], tool["name"])
        arguments = dict(tool["input"])
        if path := arguments.pop("file_path", None):
            arguments[self.path_argument] = str(self._machine.project / path)
        if tool.get("say"):
            self._record("reply", tool["say"])
        fields = self._call_fields(name, arguments)
        added = [self._event("before", **fields)] if name in self._checked_tools else []
        status = int(tool["is_error"]) if tool["name"] == "Bash" else None
        added.append(self._after(fields, tool["output"], status, has_failed=tool["is_error"]))
        if status is not None:
            self._record("shell", arguments["command"], tool["output"], status)
        elif tool["name"] in ("Edit", "Write") and path and not tool["is_error"]:
            self._record("edit", arguments[self.path_argument])
        return "\n".join(filter(None, added))

    def stop(self, reply: str) -> str:
        self._record("reply", reply)
        return self._event("stop")

    def close(self) -> None:
        with closing(self._server):
            for _ in range(_LATER_STARTS * (self._samples is not None)):
                wait_until_idle(self.pids)
                self._log = self._new_log()
                self._event("start", source="startup")

    @abstractmethod
    def _common_fields(self, event: str) -> Record: ...

    @abstractmethod
    def _after(self, call: Record, output: str, status: int | None, *, has_failed: bool) -> str:
        """Report a call's result. Only a shell command has a `status`."""

    @abstractmethod
    def _context(self, answer: Record, fields: Record) -> str: ...

    def _prompt_fields(self, text: str) -> Record:
        return {"prompt": text}

    def _call_fields(self, name: str, arguments: Record) -> Record:
        return {"tool_name": name, "tool_input": arguments}

    def _new_log(self) -> host_logs.HostLog:
        return _live(self.builder)(self._machine.home, self._project, str(uuid.uuid4()))

    def _record(self, method: str, *arguments: object) -> None:
        getattr(self._log, method)(*arguments)
        self._write()

    def _write(self) -> None:
        if not self._rows:
            self._log.write()
        else:
            # The server may still be reading the last turn.
            with self._log.path.open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(row) + "\n" for row in self._log.rows[self._rows :])
        self._rows = len(self._log.rows)

    def _event(self, moment: str, label: str = "", **fields: object) -> str:
        name = self.events[moment]
        payload = json.dumps(self._common_fields(name) | fields).encode()
        variables = {HOST_PID_VARIABLE: str(os.getpid())} if self._plugin_command else {}
        for key, command in _PYTHON_STARTS.items() if self._samples is not None else ():
            self._samples[key].append(timing.seconds(self._machine.run, command))
        command = self._plugin_command or self._commands[name]
        started = time.perf_counter()
        output = self._machine.run(command, payload, **variables)
        if self._samples is not None:
            self._samples[label or moment].append(time.perf_counter() - started)
        return "".join(self._context(json.loads(x), fields) for x in output.splitlines())


def _live(builder: type[host_logs.HostLog]) -> type[host_logs.HostLog]:
    """Return a builder that stamps its rows as they are added."""
    numbers = count()

    class Live(builder):
        def tick(self) -> str:
            self.time = datetime.now(UTC)
            return f"{self.session}-{next(numbers):06}"

    return Live


class Gemini(CommandHost):
    """Gemini CLI."""

    id, builder = "gemini", host_logs.GeminiLog
    tools = ("run_shell_command", "read_file", "replace", "write_file", "grep_search", "glob")
    events: ClassVar = {
        "start": "SessionStart",
        "prompt": "BeforeAgent",
        "before": "BeforeTool",
        "after": "AfterTool",
        "stop": "AfterAgent",
    }

    def _common_fields(self, event: str) -> Record:
        session = {"session_id": self._log.session, "transcript_path": str(self._log.path)}
        return {"hook_event_name": event, "cwd": self._project, **session}

    def _after(self, call: Record, output: str, status: int | None, *, has_failed: bool) -> str:
        response: Record = {"llmContent": output}
        if status is not None:
            ending = "\nExit Code: 1" * status + "\nProcess Group PGID: 7"
            response["llmContent"] = f"Output: {output}{ending}"
        elif has_failed:
            response["error"] = {"message": output}
        return self._event("after", **call, tool_response=response)

    def _context(self, answer: Record, fields: Record) -> str:
        added = answer.get("hookSpecificOutput", {}).get("additionalContext", "")
        return added + answer.get("reason", "")


class Copilot(CommandHost):
    """Copilot CLI."""

    id, builder, path_argument = "copilot", host_logs.CopilotLog, "path"
    tools = ("bash", "view", "edit", "create", "grep", "glob")
    events: ClassVar = {
        "start": "sessionStart",
        "prompt": "userPromptTransformed",
        "before": "preToolUse",
        "after": "postToolUse",
        "failure": "postToolUseFailure",
        "stop": "agentStop",
    }

    def _common_fields(self, event: str) -> Record:
        return {"sessionId": self._log.session, "cwd": self._project}

    def _prompt_fields(self, text: str) -> Record:
        return {"prompt": text, "transformedPrompt": text}

    def _call_fields(self, name: str, arguments: Record) -> Record:
        return {"toolName": name, "toolArgs": arguments}

    def _after(self, call: Record, output: str, status: int | None, *, has_failed: bool) -> str:
        if status is not None:
            output += f"\n<shellId: 0 completed with exit code {status}>"
        elif has_failed:
            return self._event("failure", "after", **call, error=output)
        return self._event("after", **call, toolResult={"textResultForLlm": output})

    def _context(self, answer: Record, fields: Record) -> str:
        if prompt := answer.get("modifiedTransformedPrompt"):
            return prompt.removeprefix(fields["transformedPrompt"]).strip()
        return answer.get("additionalContext", "") + answer.get("permissionDecisionReason", "")


class OpenCode(CommandHost):
    """OpenCode, with the events that the plugin makes of its own."""

    id, builder, path_argument = "opencode", host_logs.OpenCodeLog, "filePath"
    tools = ("bash", "read", "edit", "write", "grep", "glob")
    events: ClassVar = {
        "start": "SessionStart",
        "prompt": "UserPromptSubmit",
        "before": "PreToolUse",
        "after": "PostToolUse",
        "stop": "Stop",
    }
    _connection = None

    def close(self) -> None:
        super().close()
        if self._connection:
            self._connection.close()

    def _common_fields(self, event: str) -> Record:
        return {"hook_event_name": event, "session_id": self._log.session, "cwd": self._project}

    def _after(self, call: Record, output: str, status: int | None, *, has_failed: bool) -> str:
        if status is not None:
            return self._event("after", **call, exit=status, output=output)
        # A plugin is not told of a tool that fails.
        return "" if has_failed else self._event("after", **call)

    def _context(self, answer: Record, fields: Record) -> str:
        return answer.get("context", "") + answer.get("denial", "")

    def _write(self) -> None:
        if not self._connection:
            self._connection = self._log.connect()
            self._connection.pragma("journal_mode", "wal")
        times = self._log.rows[-1]["info"]["time"]
        # The builder dates a reply's end in the future.
        times |= dict.fromkeys(times, times["created"])
        self._log.write_to(self._connection)


class Cursor(CommandHost):
    """Cursor, which has no log, and reports only the last reply of a turn."""

    id = "cursor"
    tools = ("Shell", "Read", "Write", "Write", "Grep", "Glob")
    events: ClassVar = {
        "start": "sessionStart",
        "prompt": "beforeSubmitPrompt",
        "before": "preToolUse",
        "after": "postToolUse",
        "failure": "postToolUseFailure",
        "reply": "afterAgentResponse",
        "stop": "stop",
    }

    def stop(self, reply: str) -> str:
        return self._event("reply", text=reply) + self._event("stop", status="completed")

    def _common_fields(self, event: str) -> Record:
        session = {"conversation_id": self._log.session, "workspace_roots": [self._project]}
        return {"hook_event_name": event, **session}

    def _after(self, call: Record, output: str, status: int | None, *, has_failed: bool) -> str:
        if has_failed:
            failure = {"error_message": output, "failure_type": "error", "is_interrupt": False}
            return self._event("failure", "after", **call, **failure)
        result = {} if status is None else {"output": output, "exitCode": status}
        return self._event("after", **call, tool_output=json.dumps(result))

    def _context(self, answer: Record, fields: Record) -> str:
        return answer.get("additional_context", "") + answer.get("agent_message", "")

    def _record(self, method: str, *arguments: object) -> None:
        pass


COMMAND_HOSTS = {each.id: each for each in (Gemini, Copilot, OpenCode, Cursor)}
