"""The makers' own Claude Code and Codex, in a scratch home, against the scripted model.

They inherit only PATH. Their proxy is the scripted model too, which lets nothing through.
"""

import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from support.harness_model import ToolCall
from support.programs import missing

from afterword.hosts import child_process

ROOT = Path(__file__).parents[2]
TURN_SECONDS = 90
MADE_UP_KEY = "made-up-key"

CODEX_SETTINGS = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
# Wait for the MCP server. By default a turn starts without it after one second.
mcp_optional_startup_grace_ms = 0

[model_providers.scripted]
name = "Scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[analytics]
enabled = false

[feedback]
enabled = false

[otel]
exporter = "none"
metrics_exporter = "none"

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
shell_snapshot = false
"""


class RealHost:
    """A host's real program, with a scratch home and the scripted model."""

    id: str
    program_pattern: str
    recall_tool: str

    def __init__(self, home, project, model):
        self.home, self.project, self.model = home, project, model
        folder = re.search(rf"\.hosts/{self.id}-\d[^/]*", (ROOT / "Makefile").read_text("utf-8"))[0]
        programs = sorted((ROOT / folder / "node_modules").glob(self.program_pattern))
        self.program = str(programs[0]) if programs else missing(f"{folder} is not set up by make")
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "HTTP_PROXY": model.url,
            "HTTPS_PROXY": model.url,
            "NO_PROXY": "127.0.0.1",
            "DO_NOT_TRACK": "1",
        }

    def follow_the_next_steps(self):
        """Do what `install` asks of the person."""

    def turn(self, prompt, *script):
        """Run a session of one turn. Returns the requests that the model received."""
        self.model.requests.clear()
        self.model.load(script)
        done = subprocess.run(
            [self.program, *self.arguments],
            input=prompt,
            cwd=self.project,
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
            timeout=TURN_SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return list(self.model.requests)

    @contextmanager
    def conversation(self):
        """Run a session as an editor does, with a person who refuses whatever is asked."""
        command = [self.program, *self.editor_arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        environment = self.environment | dict(self.editor_environment)
        with subprocess.Popen(command, cwd=self.project, env=environment, **pipes) as process:
            self._process, self.pid = process, process.pid
            self.questions, self.failed_hooks, self.printed = [], [], []
            watchdog = threading.Timer(2 * TURN_SECONDS, process.kill)
            watchdog.start()
            try:
                self._open_conversation()
                yield
                process.communicate(timeout=TURN_SECONDS)
            finally:
                watchdog.cancel()
                process.kill()

    def say(self, prompt, *script):
        """Run a turn of the conversation. Returns the requests that the model received."""
        self.model.requests.clear()
        self.model.load(script)
        self._say(prompt)
        return list(self.model.requests)

    def _open_conversation(self):
        pass

    def _write(self, **message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _read(self):
        for line in iter(self._process.stdout.readline, ""):
            self.printed.append(line)
            yield json.loads(line)
        raise AssertionError("The host has ended.")


class ClaudeCode(RealHost):
    id = "claude-code"
    program_pattern = "@anthropic-ai/claude-code-*/claude*"
    recall_tool = "mcp__afterword__memory_recall"
    arguments = ("--print", "--allowedTools", recall_tool)
    working_arguments = ("--print", "--allowedTools", "Bash(ls:*)", "Write")
    editor_arguments = (
        *("--print", "--verbose", "--input-format", "stream-json"),
        *("--output-format", "stream-json", "--permission-prompt-tool", "stdio"),
        *("--allowedTools", "Bash", "Agent", "--permission-mode", "default"),
    )
    editor_environment = (
        ("CLAUDE_CODE_ENTRYPOINT", "claude-vscode"),
        ("ANTHROPIC_AUTH_TOKEN", MADE_UP_KEY),
        # The end of a subagent in the background would begin a turn of its own.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    )

    def reading(self, name):
        return ToolCall("Read", {"file_path": str(self.project / name)})

    def delegating(self, task):
        given = {"description": "Look", "prompt": task}
        return ToolCall("Agent", given | {"subagent_type": "general-purpose"})

    def compact(self):
        self.say("/compact", "A summary.")

    def _say(self, prompt):
        self._write(type="user", message={"role": "user", "content": prompt})
        for message in self._read():
            if message["type"] == "result":
                return
            if message["type"] == "control_request":
                self.questions.append(json.dumps(message["request"]))
                refusal = {"behavior": "deny", "message": "The person said no."}
                answer = {"subtype": "success", "request_id": message["request_id"]}
                self._write(type="control_response", response=answer | {"response": refusal})

    def shell(self, command):
        return ToolCall("Bash", {"command": command})

    def writing(self, name, content):
        return ToolCall("Write", {"file_path": str(self.project / name), "content": content})

    def __init__(self, home, project, model):
        super().__init__(home, project, model)
        self.environment |= {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": MADE_UP_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
            "MCP_CONNECT_TIMEOUT_MS": "30000",
        }


class Codex(RealHost):
    id = "codex"
    program_pattern = "@openai/codex-*/vendor/*/bin/codex"
    recall_tool = "mcp__afterword.memory_recall"
    arguments = ("exec", "-")
    working_arguments = ("exec", "--sandbox", "workspace-write", "-")
    editor_arguments = ("app-server",)
    editor_environment = ()

    def reading(self, name):
        return self.shell(f"sed -n '1,40p' {name}")

    def delegating(self, task):
        return ToolCall("multi_agent_v1.spawn_agent", {"message": task})

    def compact(self):
        self.model.load(["A summary."])
        self._ask("thread/compact/start", threadId=self._thread)
        self._await_turn()

    def _open_conversation(self):
        self._ask("initialize", clientInfo={"name": "tests", "version": "1"})
        self._write(method="initialized")
        self._thread = self._ask("thread/start", cwd=str(self.project))["thread"]["id"]

    def _say(self, prompt):
        self._ask("turn/start", threadId=self._thread, input=[{"type": "text", "text": prompt}])
        self._await_turn()

    def _ask(self, method, **params):
        self._write(id=1, method=method, params=params)
        return next(x for x in self._read() if x.get("id") == 1 and "method" not in x)["result"]

    def _await_turn(self):
        for message in self._read():
            method, params = message.get("method"), message.get("params", {})
            if method == "hook/completed" and params["run"]["status"] == "failed":
                self.failed_hooks.append(params["run"])
            if method == "turn/completed" and params["threadId"] == self._thread:
                return

    def shell(self, command):
        return ToolCall("exec_command", {"cmd": command})

    def writing(self, name, content):
        patch = f"*** Begin Patch\n*** Add File: {name}\n+{content}\n*** End Patch"
        return self.shell(f"apply_patch <<'EOF'\n{patch}\nEOF")

    def __init__(self, home, project, model):
        super().__init__(home, project, model)
        self.environment["SCRIPTED_KEY"] = MADE_UP_KEY
        folder = Path(os.environ.get("CODEX_HOME", home / ".codex"))
        folder.mkdir(exist_ok=True)
        self.environment["CODEX_HOME"] = str(folder)
        (folder / "config.toml").write_text(CODEX_SETTINGS.format(url=model.url), "utf-8")

    def follow_the_next_steps(self):
        """Trust our hooks, by the requests that the /hooks screen makes."""
        with child_process.spawn([self.program, "app-server"], self.environment) as server:

            def ask(number, method, **params):
                server.send({"id": number, "method": method, "params": params})
                return server.result(number)

            ask(1, "initialize", clientInfo={"name": "tests", "version": "1"})
            server.send({"method": "initialized"})
            hooks = ask(2, "hooks/list", cwds=[str(self.project)])["data"][0]["hooks"]
            owners = [hook.get("server") or hook["command"] for hook in hooks]
            assert ["afterword" in owner for owner in owners] == [True] * 9
            trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}
            edit = {"keyPath": "hooks.state", "value": trust, "mergeStrategy": "upsert"}
            ask(3, "config/batchWrite", edits=[edit])
