"""Fuzz target: the engine answers each request once, in order, and survives any input."""

import io
import json
import os
import threading
from pathlib import Path
from typing import Any
from unittest import mock

import afterword
from afterword.errors import InvalidInput
from afterword.hosts.dsh import server
from afterword.hosts.dsh.manifest import PROTOCOL
from afterword.text.jsonl import parse_object, read_lines
from fuzz import seeding

Request = dict[str, Any]

SETTINGS = {"tools": "all", "distill": True, "model": "none"}
HELLO = {"protocol": PROTOCOL, "interactive": True, "settings": SETTINGS}
# Other settings could name an address or a folder.
FREE_SETTINGS = ("strict", "mode", "tools", "capture", "auto_recall", "task")


def seeds() -> list[bytes]:
    return seeding.files("protocol")


def check(data: bytes, folder: Path) -> None:
    project, home = folder / "project", folder / "home"
    project.mkdir()
    with afterword.open(project, home=home) as library:
        known = library.remember("The staging gateway listens on port 8443.").id
    lines = [json.dumps({"id": "first", "method": "hello", "params": HELLO}).encode()]
    requests: list[Request] = [{"id": "first"}]
    for line in read_lines(io.BytesIO(data.replace(b"KNOWN", known.encode()))):
        try:
            request = _confined(parse_object(line), project)
        except InvalidInput:
            lines.append(b"!" + (line or b"").rstrip(b"\n"))
            continue
        lines.append(json.dumps(request).encode())
        requests += [request] * ("id" in request)
    lines.append(b'{"id": "last", "method": "hub_status"}')
    replies, crashes = io.BytesIO(), []
    with (
        mock.patch.dict(os.environ, AFTERWORD_HOME=str(home)),
        mock.patch.object(threading, "excepthook", lambda crash: crashes.append(crash.exc_value)),
        # The server would only log what goes wrong there.
        mock.patch.object(server, "_after_reply", lambda engine, name: engine.after_reply(name)),
    ):
        server.serve(io.BytesIO(b"\n".join(lines)), replies)
    if crashes:
        raise AssertionError("A background thread died.") from crashes[0]
    *answers, last = map(json.loads, replies.getvalue().splitlines())
    assert last["id"] == "last"
    for request, answer in zip(requests, answers, strict=True):
        assert json.dumps(answer["id"]) == json.dumps(request["id"])
        assert ("result" in answer) != ("error" in answer)
        if _is_well_formed(request):
            assert "Internal error" not in answer.get("error", ""), (request, answer)
    with afterword.open(project, home=home) as library, library.workspace.read_unchecked() as txn:
        assert txn.tables.revision_log.first_altered() is None


def _confined(request: Request, project: Path) -> Request:
    """Confine the request to the target's folder, whatever paths the input names."""
    params = request.get("params")
    for container in (params, params.get("session")) if isinstance(params, dict) else ():
        for name in ("cwd", "home") if isinstance(container, dict) else ():
            if isinstance(container.get(name), str):
                container[name] = str(project)
    if isinstance(params, dict) and isinstance(settings := params.get("settings"), dict):
        params["settings"] = SETTINGS | {x: settings[x] for x in FREE_SETTINGS if x in settings}
    return request


def _is_well_formed(request: Request) -> bool:
    """Whether the shim could send it: only what a model or a person wrote is odd."""
    match request:
        case {"id": int(), "params": {"session": {"id": "s1", "cwd": str()}} as params}:
            pass
        case _:
            return False
    match request.get("method"), params:
        case "tool", {"name": str()}:
            return "approved" not in params
        case "command", {"name": str(), "input": str()}:
            return True
        case ("offer", {"query": str()}) | ("question", {"command": str()}):
            return True
        case "step", {"turn": 1, "messages": [{"kind": "call", "arguments": dict(given)} as one]}:
            texts = (one.get("name"), one.get("said", ""), one.get("output", ""), *given.values())
            return all(isinstance(each, str) for each in texts)
        case "step", {"turn": 1, "messages": [{"kind": "user", "id": "m1", "text": str()} as one]}:
            return "blocks" not in one
    return False
