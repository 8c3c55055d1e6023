"""The server as a process: with the SDK's client, on the wire, and in the real Harness."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mcp import types
from support.cli import run_json
from support.harness import Harness, ToolCall, wait_until
from support.library import stored, texts
from support.mcp_client import SERVER, connect, wire
from support.programs import require_program

from afterword.agent.tools.default import DEFAULT_TOOLS
from afterword.records import State, Trust

PORT = "Staging listens on port 8443"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_roots_name_the_project_and_only_a_tick_confirms(library, project, tmp_path, mode):
    library.remember(PORT)
    elsewhere = tmp_path / "other 项目"
    elsewhere.mkdir()
    folders, asked = [project], []
    verdicts = [
        types.ElicitResult(action="decline"),
        types.ElicitResult(action="accept", content={"confirm": False}),
        types.ElicitResult(action="accept", content={"confirm": True}),
    ]

    async def roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri=folders[-1].as_uri())])

    async def person(_context, params):
        asked.append(params.message)
        return verdicts.pop(0)

    options = {"mode": mode, "list_roots_callback": roots, "elicitation_callback": person}
    async with connect(tmp_path, **options) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        found = await client.call_tool("memory_recall", {"query": "staging port"})
        rules = ["Never push on Fridays", "Write tests first", "Squash before merging"]
        saved = [
            await client.call_tool("memory_remember", {"text": rule, "kind": "rule"})
            for rule in rules
        ]
        wrong = await client.call_tool("memory_show", {})
        folders.append(elsewhere)
        moved = await client.call_tool("memory_recall", {"query": "staging port"})

    assert list(tools) == [tool.name for tool in DEFAULT_TOOLS]
    assert all(tool.meta == {"anthropic/alwaysLoad": True} for tool in tools.values())
    assert tools["memory_recall"].annotations.read_only_hint
    assert tools["memory_forget"].annotations.destructive_hint
    assert not tools["memory_remember"].annotations.destructive_hint
    assert texts(library.recall("staging")) == [x["text"] for x in found.structured_content["hits"]]
    assert found.content[0].text.startswith("<afterword-memory>")
    assert [x.structured_content["status"] for x in saved] == ["pending", "pending", "approved"]
    assert all(rule in question for rule, question in zip(rules, asked, strict=True))
    assert sorted(texts(library.pending())) == rules[:2]
    assert library.show(saved[2].structured_content["id"]).record.trust is Trust.CONFIRMED
    assert wrong.is_error and "memory_show takes: id" in wrong.content[0].text
    assert moved.structured_content["hits"] == []
    assert moved.structured_content["project"] == elsewhere.name


def test_a_cold_session_keeps_its_text_and_leaves_no_port_file_or_download(project, home, library):
    git = require_program("git")
    subprocess.run([git, "init", "-q", project], check=True, timeout=60)
    text = "发布 → 完成 ✅"
    with wire(project, client="codex-mcp-client", env={"PYTHONIOENCODING": "cp1252"}) as server:
        saved = server.call("memory_remember", text=text)["structuredContent"]
        found = server.call("memory_recall", query="发布")["structuredContent"]
        assert psutil.Process(server.process.pid).net_connections("inet") == []
    assert server.process.returncode == 0
    assert (saved["status"], found["hits"][0]["text"]) == ("stored", text)
    provenance = library.show(saved["id"]).record.provenance
    assert (provenance.author, provenance.host) == ("agent", "codex")
    assert [path.name for path in project.iterdir()] == [".git"]
    assert not library.workspace.runtime.locations.models_dir.exists()
    assert not (home / ".codex").exists()


@pytest.mark.parametrize("ending", ["closed pipe", "signal"])
def test_ending_releases_holds_and_exits_cleanly(project, library, ending):
    if ending == "signal" and os.name != "posix":
        pytest.skip("Windows ends a process without notice")
    library.remember(f"{PORT} behind the proxy")
    with wire(project) as server:
        held = server.call("memory_remember", text="Staging listens on port 9443 behind the proxy")
        if ending == "signal":
            server.process.terminate()
            server.process.wait(30)
    assert held["structuredContent"]["status"] == "held"
    assert server.process.returncode == 0
    outcome = library.show(held["structuredContent"]["id"]).record
    assert stored(library, outcome).state is State.LIVE


def test_recall_is_semantic_once_the_model_loads_and_no_process_outlives_it(
    project, library, request
):
    library.remember("预发布环境的数据库每晚备份一次")
    request.getfixturevalue("with_model")
    with wire(project) as server:

        def hits():
            answer = server.call("memory_recall", query="How often is staging data backed up?")
            return answer["structuredContent"]["hits"]

        assert "备份" in wait_until(hits, "a hit by meaning")[0]["text"]
        children = psutil.Process(server.process.pid).children(recursive=True)
    assert children
    assert psutil.wait_procs(children, 30)[1] == []


def test_a_damaged_library_fails_the_call_and_changes_no_system_text(project, library):
    library.remember(PORT)
    with wire(project) as sound:
        tools = sound.request("tools/list")
    library.close()
    library.workspace.runtime.locations.library.write_bytes(b"damaged" * 1000)
    with wire(project) as server:
        failed = server.call("memory_recall", query="port")
        assert server.request("tools/list") == tools
    assert server.greeting == sound.greeting
    assert failed["isError"] and "found nothing" not in failed["content"][0]["text"]
    assert library.status().fault


def test_the_package_starts_injects_once_and_keeps_out_of_its_folders(tmp_path, home, library):
    root, data = tmp_path / "plugin", tmp_path / "data"
    data.mkdir()
    for host in (".codex", ".gemini"):
        (home / host).mkdir()
    written = run_json("package", "agent-plugin", root)["files"]
    entry = json.loads((root / "mcp.json").read_bytes())["mcpServers"]["afterword"]
    command = [shutil.which(entry["command"], path=Path(sys.executable).parent), *entry["args"]]
    library.remember("I prefer tabs", personal=True)
    env = {"PLUGIN_ROOT": str(root), "PLUGIN_DATA": str(data)}
    with wire(root, client="codex-mcp-client", command=command, env=env) as server:
        refused = server.call("memory_remember", text=PORT)
        found = server.call("memory_recall", query="tabs")["structuredContent"]
    assert refused["isError"] and "--project" in refused["content"][0]["text"]
    assert (found["project"], found["hits"][0]["text"]) == (None, "I prefer tabs")
    assert "No project is known" in found["message"]
    states = {row["id"]: row for row in run_json("inject", "--auto", "--check")["targets"]}
    assert (states["codex"]["state"], states["gemini"]["state"]) == ("current", "absent")
    assert states["codex"]["recorded"]["action"] == "injected"
    assert list(data.iterdir()) == []
    assert {str(path) for path in root.rglob("*") if path.is_file()} == set(written)


def test_the_harness_client_gets_the_rules_and_uses_the_tools(tmp_path, project, library):
    library.remember(PORT)
    variables = {name: os.environ[name] for name in ("HOME", "USERPROFILE")}
    config = {"transport": "stdio", "serverName": "afterword", "cwd": str(project)}
    config |= {"command": SERVER[0], "args": SERVER[1:], "env": variables}
    row = {"id": "memory", "name": "@deepseek-ai/dsh-mcp-client", "config": config}
    script = [
        ToolCall("mcp__afterword__memory_recall", {"query": "staging port"}),
        ToolCall("mcp__afterword__memory_remember", {"text": "Releases are cut from main"}),
        "Done.",
    ]
    with Harness(tmp_path / "harness") as harness:
        patch = harness.dsh_home / "cordis.patch.yml"
        patch.write_text(json.dumps([{"insert": [row]}]), encoding="utf-8")
        turn = harness.run("Which port?", script)
    assert "begin each new task with memory_recall" in turn.requests[0].system_text
    assert PORT in turn.tool_results[0]
    assert "Stored." in turn.tool_results[1]
    assert library.memories()[-1].provenance.host == "dsh"
