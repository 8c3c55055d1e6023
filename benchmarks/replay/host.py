"""The part of Claude Code and Codex that runs hooks, of the kinds `command` and `mcp_tool`."""

import json
import re
import time
import tomllib
import uuid
from collections.abc import Sequence
from pathlib import Path

from benchmarks.replay.calls import Call
from benchmarks.replay.machine import Machine
from benchmarks.replay.servers import Server
from benchmarks.sandbox import BenchmarkError, Record

CLAUDE_CODE, CODEX = "claude-code", "codex"
FAULT = "Memory: unavailable"
"""How a hook says that it failed."""

TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch")

_PLACEHOLDER = re.compile(r"\$\{([\w.]+)\}")
_HOOKS = {CLAUDE_CODE: ".claude/settings.json", CODEX: ".codex/hooks.json"}
_SERVERS = {
    CLAUDE_CODE: (".claude.json", "mcpServers"),
    CODEX: (".codex/config.toml", "mcp_servers"),
}


def start_servers(machine: Machine, host: str, **variables: str) -> dict[str, Server]:
    """Start the registered servers, without waiting for them."""
    entries = _setting(machine, *_SERVERS[host])
    return {name: Server(machine, entry, host, variables) for name, entry in entries.items()}


class Host:
    """One run of a host, with whatever hooks and servers the installer registered."""

    def __init__(
        self, machine: Machine, name: str, session: str, log: Path, *, connect: bool = True
    ) -> None:
        self._machine, self._name = machine, name
        self._common = {"cwd": str(machine.project), "permission_mode": "default"}
        self.switch_session(session, log)
        claude = {"CLAUDE_PROJECT_DIR": str(machine.project), "CLAUDE_CODE_ENTRYPOINT": "cli"}
        self._variables = claude if name == CLAUDE_CODE else {}
        self._hooks = _setting(machine, _HOOKS[name], "hooks")
        self._servers = start_servers(machine, name, **self._variables)
        self._is_connected = False
        self.seconds = 0.0
        """How long it has waited for hooks so far."""
        if connect:
            self.connect()

    @property
    def pids(self) -> list[int]:
        return [server.pid for server in self._servers.values()]

    def connect(self) -> None:
        """Wait for the servers. Until then, only commands are run as hooks."""
        for server in self._servers.values():
            server.connect()
        self._is_connected = True

    def switch_session(self, session: str, log: Path) -> None:
        """Go on in another session with the same servers, as `/clear` does."""
        self._common |= {"session_id": session, "transcript_path": str(log)}

    def start(self, source: str = "startup") -> str:
        return self.event("SessionStart", source, source=source)

    def prompt(self, text: str, turn: str = "") -> str:
        """`turn` is the id that the log has for this turn, if any."""
        if self._name == CODEX:
            self._common["turn_id"] = turn or str(uuid.uuid4())
        elif turn:
            self._common["prompt_id"] = turn
        else:
            self._common.pop("prompt_id", None)
        return self.event("UserPromptSubmit", prompt=text)

    def before(self, call: Call) -> str:
        return self.event("PreToolUse", call.tool, **call.fields)

    def subagent(self, call: Call) -> str:
        """Start the subagent that the call asks for, if it asks for one."""
        agent = call.subagent
        return self.event("SubagentStart", agent["agent_type"], **agent) if agent else ""

    def after(self, call: Call) -> str:
        """Codex has no event for a failure, and leaves the exit code out."""
        if call.has_failed and self._name == CLAUDE_CODE:
            failure = {"error": call.output, "is_interrupt": False}
            return self.event("PostToolUseFailure", call.tool, **call.fields, **failure)
        return self.event("PostToolUse", call.tool, **call.fields, tool_response=call.response)

    def after_batch(self, calls: Sequence[Call]) -> str:
        results = [call.fields | {"tool_response": call.output} for call in calls]
        return self.event("PostToolBatch", tool_calls=results)

    def call(self, tool: str, **arguments: object) -> None:
        """Call a tool of the only server, as the model does."""
        (server,) = self._servers.values()
        answer = server.ask("tools/call", name=tool, arguments=arguments)
        if answer.get("isError"):
            raise BenchmarkError(f"{tool} failed: {answer['content']}")

    def stop(self, reply: str) -> str:
        return self.event("Stop", last_assistant_message=reply, stop_hook_active=False)

    def event(self, name: str, subject: str = "", **fields: object) -> str:
        """Run an event's hooks, and return the context that they add. Matchers test `subject`."""
        fields |= {"hook_event_name": name, **self._common}
        outputs = [
            self._run(hook, fields)
            for group in self._hooks.get(name, [])
            if re.fullmatch(group.get("matcher", "").strip("*") or ".*", subject)
            for hook in group["hooks"]
        ]
        return "\n".join(filter(None, map(self._context, outputs)))

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()

    def _run(self, hook: Record, fields: Record) -> str:
        started = time.perf_counter()
        if hook["type"] == "command":
            payload = json.dumps(fields).encode()
            output = self._machine.run(hook["command"], payload, **self._variables)
        else:
            output = self._call_tool(hook, fields)
        self.seconds += time.perf_counter() - started
        return output

    def _call_tool(self, hook: Record, fields: Record) -> str:
        # Claude Code has connected no server by the time that a session starts.
        is_early = self._name == CLAUDE_CODE and fields.get("source") == "startup"
        if is_early or not self._is_connected:
            return ""
        arguments = {name: self._fill(x, fields) for name, x in hook.get("input", {}).items()}
        meta = {"_meta": {"threadId": fields["session_id"]}} if self._name == CODEX else {}
        server = self._servers[hook["server"]]
        answer = server.ask("tools/call", name=hook["tool"], arguments=arguments, **meta)
        output = "".join(part.get("text", "") for part in answer["content"])
        if answer.get("isError"):
            raise BenchmarkError(f"The {fields['hook_event_name']} hook failed: {output}")
        return output

    def _fill(self, value: object, fields: Record) -> object:
        """Replace each `${a.b}` with that field. Only Codex passes an object as an object."""

        def field(match: re.Match[str]) -> object:
            found: object = fields
            for key in match[1].split("."):
                found = found.get(key, "") if isinstance(found, dict) else ""
            return found

        def text(match: re.Match[str]) -> str:
            return found if isinstance(found := field(match), str) else json.dumps(found)

        if not isinstance(value, str):
            return value
        if self._name == CODEX and (whole := _PLACEHOLDER.fullmatch(value)):
            return field(whole)
        return _PLACEHOLDER.sub(text, value)

    def _context(self, output: str) -> str:
        if not output.lstrip().startswith("{"):
            return output.strip()
        answer = json.loads(output)
        specific = answer.get("hookSpecificOutput", {})
        added = specific.get("additionalContext", "") + specific.get("permissionDecisionReason", "")
        # Codex takes no context at a stop. It makes a prompt of the reason.
        return added + (answer.get("reason", "") if self._name == CODEX else "")


def _setting(machine: Machine, path: str, key: str) -> Record:
    parse = tomllib.loads if path.endswith(".toml") else json.loads
    file = machine.home / path
    return parse(file.read_text(encoding="utf-8")).get(key, {}) if file.exists() else {}
