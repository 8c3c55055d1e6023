"""The makers' own Claude Code and Codex, in a scratch home, against the scripted model.

They inherit only PATH. Their proxy is the scripted model too, which lets nothing through.
"""

import os
import re
import subprocess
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


class ClaudeCode(RealHost):
    id = "claude-code"
    program_pattern = "@anthropic-ai/claude-code-*/claude*"
    recall_tool = "mcp__afterword__memory_recall"
    arguments = ("--print", "--allowedTools", recall_tool)
    working_arguments = ("--print", "--allowedTools", "Bash(ls:*)", "Write")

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
