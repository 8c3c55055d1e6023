"""A fake engine that records its requests and fails on demand.

Run as a script, it is that engine; imported, `StandIn` is a test's handle to it. The text of a
message, a call's `do` argument, a shell command or a slash command's input names the failure to
inject.
"""

import json
import os
import sys
import time
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"do": {"type": "string"}}}
MANIFEST = {
    "protocol": 1,
    "rules": "Stand-in rules about {{braces}}.",
    "tools": [
        {"name": "memory_read", "description": "Read.", "parameters": SCHEMA, "writes": False},
        {"name": "memory_write", "description": "Write.", "parameters": SCHEMA, "writes": True},
    ],
    "commands": [{"name": "memory", "description": "Look at memory", "hint": "words"}],
    "step_timeout_ms": 20_000,
    "tool_timeout_ms": 20_000,
}

MALFORMED = {
    "no result": None,
    "not a list": {"notices": "text"},
    "no text": {"notices": [{"summary": "s"}]},
    "blank text": {"notices": [{"summary": "s", "text": " "}]},
    "huge text": {"notices": [{"summary": "s", "text": "x" * 2_000_000}]},
}


class StandIn:
    """A test's handle to the fake engine."""

    def __init__(self, folder):
        self._journal = folder / "journal.jsonl"
        self._journal.touch()

    def command(self, **options):
        """Return the engine's command line.

        Options: `hello` (a failure to inject), `remind`, and keys that replace the manifest's.
        """
        return [sys.executable, "-I", __file__, str(self._journal), json.dumps(options)]

    def received(self, method=None):
        """Return the messages so far, each with its engine's `pid`, `cwd` and `env`."""
        whole_lines = self._journal.read_text(encoding="utf-8").split("\n")[:-1]
        return [m for m in map(json.loads, whole_lines) if method in (None, m["method"])]

    def params(self, method):
        return [message["params"] for message in self.received(method)]


def say(text):
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def misbehave(failure, request):
    """Inject a failure. Returns the reply's members if the failure replaces them."""
    if failure == "crash":
        sys.exit(f"Traceback that quotes {request}")
    if failure == "hang":
        time.sleep(120)
    while failure == "endless line":
        say("x" * 65536)
    while failure == "endless lines":
        say('{"id": -1, "result": {}}\n')
    if failure == "noise":
        say('warning: stray print\n[1]\nnull\n{"id": "x"}\n')
    if failure == "error":
        return {"error": "The library is locked.\nImport its key."}
    if failure in MALFORMED:
        return {"result": MALFORMED[failure]}
    return None


def answer(method, params, options):
    """Return the failure that the request asks for, and the normal result."""
    if method == "hello":
        return options.get("hello"), MANIFEST | options
    if method == "check":
        return options.get("check"), {"ok": options.get("ok", True), "detail": "Checked."}
    if method == "stopping":
        reminder = {"summary": "Save: reminder", "text": "Save what you found."}
        return options.get("stopping"), {"notices": [reminder] if options.get("remind") else []}
    if method == "question":
        return params["command"].partition("# ")[2], {"reason": "Ruled out."}
    if method == "step":
        first = params["messages"][0]
        text = first["arguments"]["do"] if first["kind"] == "call" else first.get("text", "a goal")
        notice = {"summary": "Memory: 1 found", "text": f"Recalled for: {text}"}
        return text, {"notices": [] if text == "quiet" else [notice]}
    text = params["input"] if method == "command" else params["arguments"].get("do")
    return text, {"text": f"Did: {text}", "failed": text == "refuse"}


def serve(journal, options):
    buffered = ""
    for line in sys.stdin.buffer:
        request = json.loads(line)
        process = {"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ)}
        with journal.open("a", encoding="utf-8") as file:
            file.write(json.dumps(request | process) + "\n")
        if "id" not in request:
            continue
        failure, result = answer(request["method"], request["params"], options)
        reply = {"id": request["id"]} | (misbehave(failure, request) or {"result": result})
        buffered += json.dumps(reply, ensure_ascii=False) + "\n"
        # A slow reply comes only with the next one, which is late without any sleeping.
        if failure != "slow":
            say(buffered)
            buffered = ""


if __name__ == "__main__":
    serve(Path(sys.argv[1]), json.loads(sys.argv[2]))
