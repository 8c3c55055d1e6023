"""A fake Claude Code or Codex, which writes a transcript and sends each event to a new runtime."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import closing
from datetime import UTC, datetime
from unittest import mock

from afterword.agent.backend import Backend
from afterword.hosts.hooks.entry import find_adapter
from afterword.hosts.hooks.events import Event, Hooks

HOOK = (sys.executable, "-P", "-m", "afterword.hosts.hooks")


def context_of(output):
    return output.get("hookSpecificOutput", {}).get("additionalContext", "")


class HookedHost:
    """One session of the fake host. With `lags`, log rows are buffered until `flush`."""

    def __init__(self, name, home, cwd, *, source="cli"):
        self.name, self.cwd, self.session, self.source = name, cwd, str(uuid.uuid4()), source
        folder = ".codex/sessions" if name == "codex" else ".claude/projects/p"
        self.log = home / folder / f"{self.session}.jsonl"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.lags, self._rows = False, []
        self._parent, self._prompt_parents = None, []
        if name == "codex":
            self._codex("session_meta", id=self.session, cwd=str(cwd), source=source)

    def event(self, name, **fields):
        known = {"session_id": self.session, "cwd": str(self.cwd), "transcript_path": str(self.log)}
        return {"hook_event_name": name, **known, **fields}

    def send(self, name, **fields):
        """Handle an event in this process, without the deadline, which would exit it."""
        adapter = find_adapter([self.name])
        outputs, event = [], Event.of(name, self.event(name, **fields), adapter)
        entry = "sdk-cli" if self.source == "exec" else "cli"
        with (
            mock.patch.dict(os.environ, CLAUDE_CODE_ENTRYPOINT=entry),
            closing(Backend.open("hook")) as backend,
            backend.request(),
        ):
            hooks = Hooks(backend)
            hooks.handle(event, lambda x: outputs.append(x) or True)
            for turns in hooks.policies:
                backend.finish_event(turns)
        return outputs[0] if outputs else {}

    def run(self, event, *arguments, command=HOOK, env=None):
        """Run the hook as a process, which must exit with 0, and return its output."""
        given = (
            event if isinstance(event, bytes) else json.dumps(event, ensure_ascii=False).encode()
        )
        done = subprocess.run(
            [*command, self.name, *arguments],
            input=given,
            capture_output=True,
            env=os.environ | (env or {}),
            timeout=90,
        )
        self.stderr = done.stderr.decode()
        assert done.returncode == 0, self.stderr
        return json.loads(done.stdout or "{}")

    def start(self, source="startup"):
        return context_of(self.send("SessionStart", source=source))

    def ask(self, prompt):
        if self.name == "codex":
            self._codex("event_msg", type="task_started", turn_id=str(uuid.uuid4()))
        self._prompt_parents.append(self._parent)
        self.say("user", prompt)
        return context_of(self.send("UserPromptSubmit", prompt=prompt))

    def say(self, role, text):
        if self.name == "codex":
            kind = "user_message" if role == "user" else "agent_message"
            self._codex("event_msg", type=kind, message=text)
        else:
            self._claude(role, {"type": "text", "text": text})

    def use(self, tool, output="ok"):
        if self.name == "codex":
            self._codex("response_item", type="function_call", name=tool)
            self._codex("response_item", type="function_call_output", output=output)
        else:
            self._claude("assistant", {"type": "tool_use", "name": tool})
            self._claude("user", {"type": "tool_result", "content": output})

    def command(self, command):
        call = str(uuid.uuid4())
        if self.name == "codex":
            given = {"name": "exec_command", "arguments": json.dumps({"cmd": command})}
            self._codex("response_item", type="function_call", call_id=call, **given)
        else:
            given = {"name": "Bash", "input": {"command": command}}
            self._claude("assistant", {"type": "tool_use", "id": call, **given})

    def refuse(self, words):
        """Log the person's words in Claude Code's permission dialog, which no hook sees."""
        said = f"The user doesn't want to proceed with this tool use. The user said:\n{words}"
        self._claude("user", {"type": "tool_result", "content": said, "is_error": True})

    def rewind(self, turns):
        self._parent = self._prompt_parents[-turns]
        del self._prompt_parents[-turns:]
        if self.name == "codex":
            self._codex("event_msg", type="thread_rolled_back", num_turns=turns)

    def finish(self, reply="Done.", *, active=False):
        self.say("assistant", reply)
        return self.send("Stop", last_assistant_message=reply, stop_hook_active=active)

    def turn(self, prompt, reply="Done.", tools=()):
        """Run a whole turn, and return the output of the Stop hook."""
        self.ask(prompt)
        for tool in tools:
            self.use(tool)
        return self.finish(reply)

    def flush(self):
        with self.log.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in self._rows)
        self.lags, self._rows = False, []

    def _claude(self, role, block):
        ids = {"uuid": str(uuid.uuid4()), "sessionId": self.session, "cwd": str(self.cwd)}
        ids["parentUuid"], self._parent = self._parent, ids["uuid"]
        self._add({"type": role, **ids, "message": {"role": role, "content": [block]}})

    def _codex(self, kind, **payload):
        self._add({"type": kind, "payload": payload})

    def _add(self, row):
        self._rows.append({"timestamp": datetime.now(UTC).isoformat(), **row})
        if not self.lags:
            self.flush()


class ServedHost(HookedHost):
    """A session whose events go to a running MCP server, as the installed `mcp_tool` hooks do."""

    def __init__(self, name, home, cwd, server, **options):
        super().__init__(name, home, cwd, **options)
        self.server = server

    def send(self, name, meta=None, **fields):
        answer = self.call(self.event(name, **fields), meta)
        assert not answer.get("isError"), answer
        return json.loads(answer["content"][0]["text"] or "{}")

    def call(self, arguments, meta=None):
        return self.server.request("tools/call", name="hook", arguments=arguments, _meta=meta or {})

    def before(self, tool, mode="default", **given):
        return self.send("PreToolUse", tool_name=tool, tool_input=given, permission_mode=mode)

    def settle(self):
        """Wait for what the server does after it has answered."""
        self.server.call("memory_tree")
