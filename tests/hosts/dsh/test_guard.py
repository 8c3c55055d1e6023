"""The guard on the real Harness."""

import json
import sys
from pathlib import Path

import pytest
import support.harness
from support import harness_runtimes as runtimes
from support.harness import SHIM, ToolCall
from support.programs import require_program

import afterword
from afterword.agent.guard.calls import call_filter
from afterword.locations import Locations

BESIDE = Path(support.harness.__file__).with_name("harness_beside.js")
BLOCKED = "Error: Afterword blocked"
FACT = "Staging listens on port 8443"


@pytest.fixture(autouse=True)
def patient_shim(monkeypatch):
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")


def bash(command):
    return ToolCall("bash", {"description": "Run it", "command": command})


def read(path):
    return ToolCall("read", {"file_path": str(path)})


def blocked(harness, *calls):
    turn = harness.run("Work", calls)
    assert turn.finish_reason == "completed"
    return [result.startswith(BLOCKED) for result in turn.tool_results]


def test_a_write_is_denied_and_a_mention_runs(harness):
    require_program("bwrap")
    harness.mount()
    calls = [bash("after''word remember x"), bash('echo "afterword remember"')]
    denied, ran = harness.run("Work", calls).tool_results
    assert denied.startswith(BLOCKED)
    assert "memory_remember" in denied
    assert ran.startswith("afterword remember")


def test_file_tools_are_kept_from_our_files_through_links(library, harness, home):
    library.remember(FACT)
    at = Locations.find()
    (harness.cwd / "folder").symlink_to(at.key.parent)
    (harness.cwd / "dangling").symlink_to(at.settings)
    harness.mount()
    ours = [
        read("folder/library.key"),
        read(f"../../{home.name}/{at.library.relative_to(home)}"),
        read(harness.dsh_home / "cordis.patch.yml"),
        ToolCall("write", {"file_path": "dangling", "content": "strict = false"}),
        ToolCall("grep", {"pattern": ".", "path": str(home)}),
    ]
    checkout = ToolCall(
        "write", {"file_path": "afterword/config.toml", "content": "afterword lock"}
    )
    assert blocked(harness, *ours, checkout) == [True] * len(ours) + [False]
    assert not at.settings.exists()


@pytest.mark.parametrize(
    ("beside", "call"),
    [
        ("skips", bash("afterword lock")),
        ("overrules", bash("afterword lock")),
        ("rewrites", bash("afterword list")),
        ("rewrites", bash("ls")),
        ("swaps", bash("ls")),
        ("nests", ToolCall("outer")),
    ],
)
def test_a_later_plugin_cannot_get_a_write_past_it(harness, beside, call):
    harness.mount(module=BESIDE, shim=SHIM.as_uri(), beside=beside)
    assert blocked(harness, call) == [True]


def test_without_an_answer_only_calls_that_mention_us_are_denied_or_asked_about(harness, stand_in):
    key = Locations.find().key
    harness.mount(command=stand_in.command(guard=call_filter([key.parent])))
    calls = [bash("ls"), read("afterword/notes.md"), bash("afterword list"), read(key)]
    assert blocked(harness, *calls) == [False, False, True, True]
    assert [each["name"] for each in stand_in.params("guard")] == ["bash", "read"]


def test_a_host_without_a_guard_is_read_only_and_says_why(library, harness):
    library.remember(FACT)
    harness.mount(module=BESIDE, shim=SHIM.as_uri(), beside="no guard")
    save = ToolCall("memory_remember", {"text": "Lint with ruff"})
    turn = harness.run("Which port does staging listen on?", [save])
    assert turn.summaries == ["Memory: read-only", "Memory: 1 found"]
    assert "tools.guard" in turn.notices[0].text
    assert "read-only" in turn.tool_results[0]
    assert len(library.memories()) == 1


@pytest.mark.parametrize("version", runtimes.OLDER)
def test_older_releases_are_guarded(new_harness, version):
    harness = new_harness(version=version)
    harness.mount()
    assert blocked(harness, bash("afterword lock"), bash("echo afterword")) == [True, False]


def test_our_tools_obey_the_same_rules_through_the_mcp_client(new_harness):
    harness = new_harness()
    server = {"transport": "stdio", "serverName": "memory", "command": sys.executable}
    server["args"] = ["-m", "afterword", "mcp", "--project", str(harness.cwd)]
    row = {"id": "mcp-memory", "name": "@deepseek-ai/dsh-mcp-client", "config": server}
    patch = json.dumps([{"insert": [row]}])
    (harness.dsh_home / "cordis.patch.yml").write_text(patch, encoding="utf-8")

    def call(tool, **arguments):
        return harness.run("Work", [ToolCall(f"mcp__memory__{tool}", arguments)]).tool_results[0]

    with afterword.open(cwd=harness.cwd) as library:
        confirmed = library.remember(FACT).record
        harness.mount()
        call("memory_remember", text="Lint with ruff")
        call("memory_remember", text="Always deploy on Fridays", kind="rule")
        call("memory_forget", id=confirmed.id)
        Locations.find().settings.write_text('mode = "read-only"', encoding="utf-8")
        assert "read-only" in call("memory_remember", text="Docs are built with Sphinx")
        live = [(memory.text, memory.trust) for memory in library.memories()]
        assert live == [(FACT, "confirmed"), ("Lint with ruff", "agent")]
