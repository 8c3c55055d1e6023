"""Whole turns through the real Claude Code and Codex."""

import json
import os
import shlex
import sys

import pytest
from support.cli import run_json
from support.harness_model import ToolCall
from support.history import git, is_anywhere, repository
from support.history import messages as stored_messages
from support.real_hosts import Codex

import afterword
from afterword.hosts.instructions import find_target
from afterword.records import Action, MessageMetadata

QUESTION = "which port does our staging box expose?"


def test_a_turn_gets_the_memory_and_the_tools_and_is_captured_without_them(host, tmp_path):
    run_json("remember", "Staging listens on port 8443")
    run_json("remember", "Invoices are rendered with Typst")
    (find_target(host.id).folder / "AGENTS.md").write_text("# Mine\n", "utf-8")
    run_json("inject", "--id", host.id)
    with find_target(host.id).file().open("a", encoding="utf-8") as instructions:
        instructions.write("Read from the instruction file\n")

    first, second = host.turn(
        QUESTION, ToolCall(host.recall_tool, {"query": "invoices"}), "It is the usual one."
    )

    assert "Staging listens on port 8443" in json.dumps(first.body)
    assert "memory_remember" in json.dumps(first.body["tools"])
    assert "Read from the instruction file" in json.dumps(first.body)
    assert "Typst" not in json.dumps(first.body) and "Typst" in json.dumps(second.body)
    captured = messages(tmp_path)
    assert captured == [("user", QUESTION), ("assistant", "It is the usual one.")]
    # The finished transcript has no row that is unknown, and adds nothing to the live capture.
    run_json("harvest", "--yes")
    assert messages(tmp_path) == captured
    assert run_json("gaps")["gaps"] == []


def test_a_session_stores_by_prefix_and_leaves_the_repository_clean(host, project):
    host.turn("remember: releases are cut on Tuesdays")

    [memory] = run_json("list")["memories"]
    assert memory["text"] == "releases are cut on Tuesdays"
    assert [path.name for path in project.iterdir()] == [".git"]
    # The host has rewritten its own settings by now.
    assert not run_json("install", host.id)["changed"]
    assert run_json("uninstall", host.id)["changed"]
    [request] = host.turn("when are releases cut?")
    assert "Tuesdays" not in json.dumps(request.body)
    assert "memory_recall" not in json.dumps(request.body)


def test_the_agent_cannot_save_in_a_private_turn(host):
    tool = host.recall_tool.replace("recall", "remember")
    run_json("install", host.id, "--allow-tools")
    *_, last = host.turn("#private draft it", ToolCall(tool, {"text": "We buy Zorblat"}), "Done.")
    assert "the person marked this turn" in json.dumps(last.body)
    host.turn("Go", ToolCall(tool, {"text": "Releases are cut on Tuesdays"}), "Done.")
    assert [x["text"] for x in run_json("list")["memories"]] == ["Releases are cut on Tuesdays"]


@pytest.mark.parametrize("host", [Codex], indirect=True)
def test_status_says_whether_codex_runs_the_hooks(host, home):
    def state():
        return next(x["state"] for x in run_json("status")["hosts"] if x["host"] == "codex")

    assert state() == "ok"
    hooks, settings = home / ".codex/hooks.json", home / ".codex/config.toml"
    hooks.write_text(hooks.read_text("utf-8").replace(": 15", ": 16"), "utf-8")
    run_json("remember", "Staging listens on port 8443")
    [request] = host.turn(QUESTION)
    assert (state(), "8443" in json.dumps(request.body)) == ("not connected", False)

    host.follow_the_next_steps()
    assert state() == "ok"
    disabled = settings.read_text("utf-8").replace("trusted_hash", "enabled = false\ntrusted_hash")
    settings.write_text(disabled, "utf-8")
    assert state() == "not connected"


def test_the_mcp_server_gets_the_hosts_variables(host, home, tmp_path, monkeypatch):
    monkeypatch.delenv("AFTERWORD_HOME")
    run_json("install", host.id)
    host.follow_the_next_steps()
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
        host.environment[name] = str(tmp_path / name)
    run_json("remember", "Invoices are rendered with Typst")

    _, second = host.turn("Go", ToolCall(host.recall_tool, {"query": "invoices"}), "Done.")
    assert "Typst" in json.dumps(second.body)
    assert not list(home.rglob("library.db"))

    host.environment["AFTERWORD_MODE"] = "off"
    [request] = host.turn("Go")
    assert "memory_recall" not in json.dumps(request.body)


@pytest.mark.usefixtures("codex_home")
def test_what_the_agent_did_is_captured_as_the_turn_ends(host, project, library):
    git(project, "switch", "--quiet", "--create", "tax")
    git(project, "commit", "--allow-empty", "--message", "First")
    host.arguments = host.working_arguments
    writing = host.writing("notes.txt", "the quokka's content")
    host.turn("Look around", host.shell("ls missing"), writing, host.shell("ls"), "Done.")

    prompt, reply = live = stored_messages(library)
    failed, edit, listing = prompt.metadata.actions
    assert (failed.text, failed.outcome) == ("ls missing", "failed")
    assert "missing" in failed.error
    assert (edit, listing) == (Action("edit", "notes.txt"), Action("command", "ls"))
    assert prompt.metadata.opens_turn
    assert reply.metadata == MessageMetadata(is_scripted=True, branch="tax")
    assert (project / "notes.txt").exists() and not is_anywhere(library, "quokka")
    run_json("harvest", "--yes")
    assert (stored_messages(library), run_json("gaps")["gaps"]) == (live, [])


def test_the_agents_shell_keeps_the_sessions_project_in_a_nested_repository(host, project):
    run_json("remember", "Staging listens on port 8443")
    with afterword.open(repository(project / "vendor")) as nested:
        nested.remember("The vendored copy is patched")
    host.arguments = ("--print", "--allowedTools", "Bash") if host.id != "codex" else host.arguments
    variable = f"AFTERWORD_HOME={shlex.quote(os.environ['AFTERWORD_HOME'])}"
    listing = host.shell(f"cd vendor && {variable} {sys.executable} -m afterword list")

    last = json.dumps(host.turn("Look around", listing, "Done.")[-1].body)

    assert "1 memory" in last and "vendored copy" not in last
    assert sorted(x["messages"] for x in run_json("project", "list")["projects"]) == [0, 2]


def messages(folder):
    export = folder / "export.jsonl"
    export.unlink(missing_ok=True)
    run_json("export", export)
    records = map(json.loads, export.read_text("utf-8").splitlines())
    return [(record["role"], record["text"]) for record in records if "role" in record]
