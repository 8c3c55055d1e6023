"""The project, the prompts and the first start, without a process."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.library import configure, texts

from afterword.agent.backend import Backend
from afterword.agent.system_prompt import rules_text
from afterword.errors import HostError, Refused
from afterword.hosts.mcp.project import find_project
from afterword.hosts.mcp.service import Service
from afterword.settings import Settings


def serving(project=None):
    return closing(Service(Backend.open("engine"), project))


def test_the_sources_of_the_project_in_order(tmp_path, monkeypatch):
    given, first, second, variable, cwd = folders = [tmp_path / name for name in "abcde"]
    for folder in folders:
        folder.mkdir()
    monkeypatch.chdir(cwd)
    assert find_project(None, []) == cwd
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(variable))
    assert find_project(None, []) == variable
    assert find_project(None, [first.as_uri(), second.as_uri()]) == first
    assert find_project(None, [first.as_uri(), variable.as_uri()]) == variable
    assert find_project(given, [first.as_uri()]) == given
    assert find_project(Path("${workspaceFolder}"), []) is None
    assert find_project(None, [(tmp_path / "gone").as_uri()]) is None


def test_where_a_desktop_host_starts_it_is_no_project(home, monkeypatch):
    (home / ".cursor").mkdir()
    for folder in (home.anchor, home, home / ".cursor"):
        monkeypatch.chdir(folder)
        assert find_project(None, []) is None


@pytest.mark.parametrize("variable", ["PLUGIN_ROOT", "PLUGIN_DATA"])
def test_a_plugins_folder_is_neither_project_nor_library(project, monkeypatch, variable):
    monkeypatch.setenv(variable, str(project))
    monkeypatch.chdir(project)
    assert find_project(None, []) is None
    assert find_project(project, []) is None
    assert find_project(None, [project.as_uri()]) is None
    monkeypatch.setenv("AFTERWORD_HOME", str(project / "memory"))
    with serving() as service, pytest.raises(HostError, match="may delete"):
        service.call("memory_remember", {"text": "I prefer tabs", "scope": "personal"}, [])
    assert list(project.iterdir()) == []


def test_a_call_without_a_project_logs_no_error_and_adds_no_project(
    home, library, monkeypatch, caplog
):
    library.remember("I prefer tabs", personal=True)
    before = library.projects.listing().projects
    monkeypatch.chdir(home)
    with serving() as service:
        assert service.call("memory_recall", {"query": "tabs"}, []).answer.found
    assert caplog.messages == []
    assert library.projects.listing().projects == before


def test_without_a_project_only_personal_memory_is_written(home, library, monkeypatch):
    monkeypatch.chdir(home)
    configure(library, tools="all")
    with serving() as service:
        reply = service.call("memory_remember", {"text": "I prefer tabs", "scope": "personal"}, [])
        approved = service.run_confirmed(reply.confirmation).answer.data["id"]
        for name, arguments in {
            "memory_remember": {"text": "The port is 8443"},
            "memory_suggest": {"text": "The port is 8443"},
            "memory_update": {"id": approved, "scope": "project"},
            "memory_harvest": {},
        }.items():
            with pytest.raises(Refused, match="--project"):
                service.call(name, arguments, [])
        with library.workspace.read_unchecked() as txn:
            assert txn.tables.projects.listing() == []
        monkeypatch.setenv("AFTERWORD_PROJECT", "named")
        assert service.call("memory_remember", {"text": "The port is 8443"}, []).project == "named"
    assert texts(library.memories()) == ["I prefer tabs", "The port is 8443"]


def test_a_suggestion_waits_and_a_verdict_tool_only_asks(project, library):
    configure(library, tools="all")
    with serving(project) as service:
        suggested = service.call("memory_suggest", {"text": "Prefer nox"}, [])
        asking = service.call("memory_reject", {"id": suggested.answer.data["id"]}, [])
        assert suggested.confirmation is None
        assert texts(library.pending()) == ["Prefer nox"]
        assert service.run_confirmed(asking.confirmation).answer.data["status"] == "rejected"
    assert library.pending() == []


def test_memory_that_is_off_offers_and_injects_nothing(home, library):
    (home / ".codex").mkdir()
    configure(library, mode="off", auto_inject=True)
    with serving() as service:
        service.identify_client("codex-mcp-client")
        assert (service.manifest().instructions, service.manifest().tools) == (None, ())
    assert list((home / ".codex").iterdir()) == []


def test_a_block_that_the_person_deleted_is_not_injected_again(home, library):
    (home / ".codex").mkdir()
    configure(library, auto_inject=True)
    with serving() as service:
        service.identify_client("codex-mcp-client")
    (home / ".codex" / "AGENTS.md").unlink()
    with serving() as service:
        service.identify_client("codex-mcp-client")
    assert list((home / ".codex").iterdir()) == []


@pytest.mark.parametrize("client", ["opencode", "claude-ai", "some-editor", "cursor-vscode"])
def test_another_hosts_file_is_never_injected(home, library, client):
    for folder in (".config/opencode", ".claude", ".cursor"):
        (home / folder).mkdir(parents=True)
    (home / ".claude" / "CLAUDE.md").write_bytes(b"Mine\n")
    configure(library, auto_inject=True)
    with serving() as service:
        service.identify_client(client)
    assert [path.read_bytes() for path in home.rglob("*.md")] == [b"Mine\n"]


def test_the_longest_instructions_fit_claude_codes_cap():
    assert len(rules_text(Settings(labels="all"), automatic=False).encode()) < 2000


def test_other_commands_do_not_import_the_sdk():
    code = "import sys, afterword.cli.app as app; app.root_command(); print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], timeout=60).strip() == b"False"
