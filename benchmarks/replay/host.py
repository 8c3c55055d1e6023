"""The part of Claude Code and Codex that runs hooks, of the kinds `command` and `mcp_tool`."""

import json
import re
import tomllib
from pathlib import Path

from benchmarks.replay.machine import Machine
from benchmarks.replay.servers import Server
from benchmarks.sandbox import Record

CLAUDE_CODE, CODEX = "claude-code", "codex"
FAULT = "Memory: unavailable"
"""How a hook says that it failed."""

_HOOKS = {CLAUDE_CODE: ".claude/settings.json", CODEX: ".codex/hooks.json"}
_SERVERS = {
    CLAUDE_CODE: (".claude.json", "mcpServers"),
    CODEX: (".codex/config.toml", "mcp_servers"),
}


def start_servers(machine: Machine, host: str, **variables: str) -> dict[str, Server]:
    entries = _setting(machine, *_SERVERS[host])
    return {name: Server(machine, entry, host, variables) for name, entry in entries.items()}


class Host:
    """One session, with whatever hooks and servers the installer registered."""

    def __init__(self, machine: Machine, name: str, session: str, log: Path) -> None:
        self._machine, self._name = machine, name
        self._common = {"session_id": session, "transcript_path": str(log)}
        self._common |= {"cwd": str(machine.project), "permission_mode": "default"}
        claude = {"CLAUDE_PROJECT_DIR": str(machine.project), "CLAUDE_CODE_ENTRYPOINT": "cli"}
        self._variables = claude if name == CLAUDE_CODE else {}
        self._hooks = _setting(machine, _HOOKS[name], "hooks")
        self.servers = start_servers(machine, name, **self._variables)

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
        while self.servers:
            self.servers.popitem()[1].close()

    def _run(self, hook: Record, fields: Record) -> str:
        if hook["type"] == "command":
            payload = json.dumps(fields).encode()
            return self._machine.run(hook["command"], payload, **self._variables)
        arguments = {
            name: _interpolate(value, fields) for name, value in hook.get("input", {}).items()
        }
        server = self.servers[hook["server"]]
        answer = server.ask("tools/call", name=hook["tool"], arguments=arguments)
        return "".join(part.get("text", "") for part in answer["content"])

    def _context(self, output: str) -> str:
        if not output.lstrip().startswith("{"):
            return output.strip()
        answer = json.loads(output)
        specific = answer.get("hookSpecificOutput", {})
        added = specific.get("additionalContext", "") + specific.get("permissionDecisionReason", "")
        # Codex takes no context at a stop. It makes a prompt of the reason.
        return added + (answer.get("reason", "") if self._name == CODEX else "")


def _interpolate(value: object, fields: Record) -> object:
    """Replace each `${a.b}` in a value with that field of the event."""

    def field(match: re.Match[str]) -> str:
        found: object = fields
        for key in match[1].split("."):
            found = found.get(key, "") if isinstance(found, dict) else ""
        return found if isinstance(found, str) else json.dumps(found)

    return re.sub(r"\$\{([\w.]+)\}", field, value) if isinstance(value, str) else value


def _setting(machine: Machine, path: str, key: str) -> Record:
    parse = tomllib.loads if path.endswith(".toml") else json.loads
    return parse((machine.home / path).read_text(encoding="utf-8")).get(key, {})
