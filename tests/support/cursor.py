"""A fake Cursor, which runs the installed hooks with events in the shape that Cursor documents."""

import json
import subprocess
import uuid


class FakeCursor:
    """One conversation. `run` takes an event, and returns what its hook printed."""

    id = "cursor"

    def __init__(self, home, project, run=None):
        self.home, self.project, self.session = home, project, str(uuid.uuid4())
        self._run = run or self._run_installed

    def send(self, name, **fields):
        common = {"conversation_id": self.session, "workspace_roots": [str(self.project)]}
        common |= {"cursor_version": "3", "transcript_path": None, "hook_event_name": name}
        return json.loads(self._run(common | fields) or "{}")

    def context(self, name, **fields):
        return self.send(name, **fields).get("additional_context", "")

    def ask(self, prompt):
        return self.context("beforeSubmitPrompt", prompt=prompt, attachments=[])

    def shell(self, command, error=None):
        call = {"tool_name": "Shell", "tool_input": {"command": command, "cwd": ""}}
        if error:
            failure = {"error_message": error, "failure_type": "error", "is_interrupt": False}
            return self.context("postToolUseFailure", **call, **failure)
        output = json.dumps({"output": "", "exitCode": 0})
        return self.context("postToolUse", **call, tool_output=output)

    def use(self, tool, name, **fields):
        given = {"tool_name": tool, "tool_input": {"file_path": str(self.project / name)}}
        return self.context("postToolUse", **given, tool_output="{}", **fields)

    def finish(self, reply):
        assert self.send("afterAgentResponse", text=reply) == {}
        assert self.send("stop", status="completed", loop_count=0) == {}

    def _run_installed(self, event):
        folder = self.home / ".cursor"
        [hook] = json.loads((folder / "hooks.json").read_bytes())["hooks"][event["hook_event_name"]]
        # One of its ways to pass an event is to append it to the command.
        line = f"{hook['command']} <<'EOF'\n{json.dumps(event)}\nEOF"
        done = subprocess.run(["sh", "-c", line], cwd=folder, capture_output=True, timeout=90)
        assert done.returncode == 0, done.stderr
        return done.stdout
