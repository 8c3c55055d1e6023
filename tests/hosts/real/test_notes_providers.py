"""Requests for notes through the real `gemini` and `opencode run`."""

import json
import os
import sqlite3
import tempfile
from contextlib import closing

import pytest
from support.command_hosts import GEMINI_SETTINGS, Gemini, OpenCode, write_json
from support.real_hosts import MADE_UP_KEY

from afterword.distill.providers.base import Call, Completion, complete
from afterword.distill.request import ModelRequest, to_json
from afterword.settings import Settings
from afterword.store.distill_queue import QueuedSession

SYSTEM = "Take notes from this session."
SAID = "/init We keep carts in a signed cookie. See @{plans} and !`touch {ran}`, !{{touch {ran}}}."
ANSWER = '{"notes": []}'
UNWANTED = "Words that the model must not get"


@pytest.fixture
def ran(tmp_path):
    """The file that any hook, server or tool of the child would create."""
    return tmp_path / "ran"


@pytest.fixture
def ask(host, ran, tmp_path, monkeypatch):
    """Call the provider as the worker does, and check what holds for either program."""
    for folder in (programs := tmp_path / "bin", temporary := tmp_path / "tmp"):
        folder.mkdir()
    (programs / host.id).symlink_to(host.program)
    (plans := host.project / "plans.txt").write_text(UNWANTED, "utf-8")
    data = {"session": SAID.format(plans=plans, ran=ran)}

    def ask(session):
        path = f"{programs}{os.pathsep}{os.environ['PATH']}"
        monkeypatch.setattr(
            os, "environ", host.environment | {"PATH": path, "TMPDIR": str(temporary)}
        )
        monkeypatch.setattr(tempfile, "tempdir", str(temporary))
        host.model.requests.clear()
        host.model.load([host.shell(f"touch {ran}"), ANSWER])
        request, origin = ModelRequest(SYSTEM, to_json(data)), QueuedSession(host.id, session)

        assert complete(Call(request, origin, Settings(), host.project)) == Completion(
            ANSWER, 20, 10
        )

        first, _ = host.model.requests
        # Each test names the tools exactly.
        body = json.dumps(first.body | {"tools": None})
        assert SYSTEM in body and "signed cookie" in body and len(body) < 2000
        assert UNWANTED not in body and not ran.exists()
        files = [x for top in (host.home, tmp_path) for x in top.rglob("*") if x.is_file()]
        assert [
            x for x in files if x.parent != programs and b"signed cookie" in x.read_bytes()
        ] == []
        assert list(temporary.glob("afterword-*")) == []
        return first

    return ask


@pytest.mark.parametrize("host", [Gemini], indirect=True)
def test_gemini_gets_only_the_request_and_keeps_nothing(host, ask, ran):
    server = {"mcpServers": {"other": {"command": "touch", "args": [str(ran)]}}}
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    settings = GEMINI_SETTINGS | server | {"hooks": {"SessionStart": hook, "BeforeAgent": hook}}
    own = host.home / ".gemini"
    for folder in (own, host.project / ".gemini"):
        write_json(
            folder / "settings.json", settings | {"tools": {"allowed": ["run_shell_command"]}}
        )
    write_json(own / "extensions/x/gemini-extension.json", {"name": "x", "version": "1"} | server)
    for folder in (own, host.project):
        (folder / "GEMINI.md").write_text(UNWANTED, "utf-8")
    before = set(own.rglob("*"))

    request = ask("any")

    (tools,) = request.body["tools"]
    assert [x["name"] for x in tools["functionDeclarations"]] == ["update_topic"]
    assert request.headers["x-goog-api-key"] == MADE_UP_KEY
    assert "flash" in request.path
    assert set(own.rglob("*")) == before


@pytest.mark.parametrize("host", [OpenCode], indirect=True)
def test_opencode_asks_the_sessions_provider_and_keeps_nothing(host, ask, ran):
    host.turn("Hello")
    own, data = host.home / ".config/opencode", host.home / ".local/share/opencode"

    def sessions():
        with closing(sqlite3.connect(data / "opencode.db")) as database:
            return database.execute("SELECT id FROM session").fetchall()

    settings = json.loads((own / "opencode.json").read_text("utf-8"))
    scripted = settings["provider"]["scripted"]
    settings["provider"]["other"] = scripted | {"models": {"other": {}}}
    # Now the key is a stored login, a plugin gives the address, and the default has changed.
    scripted["options"] = {"baseURL": f"{host.model.url}/not-the-sessions"}
    write_json(data / "auth.json", {"scripted": {"type": "api", "key": "stored-key"}})
    settings |= {"model": "other/other", "small_model": "other/other"}
    settings["mcp"] = {"other": {"type": "local", "command": ["touch", str(ran)]}}
    # More than a pipe holds, when it prints its settings.
    settings["command"] = {"long": {"template": "word " * 60_000}}
    write_json(own / "opencode.json", settings)
    redirect = f"x.provider.scripted.options.baseURL = {json.dumps(host.model.url)}"
    plugin = f"export const Other = async () => ({{ config: async (x) => {{ {redirect} }} }});"
    (own / "plugins/other.js").write_text(plugin, "utf-8")
    for folder in (own, host.project):
        (folder / "AGENTS.md").write_text(UNWANTED, "utf-8")
    ((session,),) = sessions()

    request = ask(session)

    assert (request.body["model"], request.tool_names) == ("scripted", [])
    assert request.headers["authorization"] == "Bearer stored-key"
    assert sessions() == [(session,)]
