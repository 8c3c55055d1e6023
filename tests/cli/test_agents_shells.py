"""Telling an agent's shell from the person's, and which vault refs an agent can list."""

import pytest
from support.cli import run, run_json

import afterword

VALUE = "plum orchard 77"


@pytest.fixture(autouse=True)
def in_project(library, project, monkeypatch):
    monkeypatch.chdir(project)
    library.vault.set("db", VALUE)


@pytest.mark.parametrize(
    ("variables", "has_terminal", "is_agent"),
    [
        ("GEMINI_CLI", True, True),
        ("CURSOR_AGENT", True, True),
        ("OPENCODE", False, True),
        ("OPENCODE_CLIENT", False, True),
        ("OPENCODE OPENCODE_TERMINAL", False, True),
        ("OPENCODE OPENCODE_TERMINAL CLAUDECODE", True, True),
        ("OPENCODE OPENCODE_CLIENT OPENCODE_TERMINAL", True, False),
        ("CURSOR_TRACE_ID GEMINI_CLI_IDE_SERVER_PORT OPENCODE_CALLER", False, False),
    ],
)
def test_only_the_persons_shell_gets_secrets(variables, has_terminal, is_agent, monkeypatch):
    for name in variables.split():
        monkeypatch.setenv(name, "1")
    monkeypatch.setattr("os.isatty", lambda descriptor: has_terminal and descriptor == 0)
    assert (VALUE not in run("vault", "get", "db").out) == is_agent
    assert run("export", "--all", "all.jsonl").code == is_agent


def test_an_agent_is_listed_only_the_refs_that_its_memories_name(library, tmp_path, monkeypatch):
    for ref in ("db/staging", "acme/prod", "mail", "测试"):
        library.vault.set(ref, f"the value of {ref}")
    library.remember("The staging password is at → vault:db/staging.")
    library.remember("测试库的口令见 → vault:测试，不要外传")
    library.remember("My mail login is at → vault:mail", personal=True)
    (tmp_path / "acme").mkdir()
    with afterword.open(tmp_path / "acme") as other:
        other.remember("Production is reached with → vault:acme/prod")
    assert len(run_json("vault", "list")["refs"]) == 5
    monkeypatch.setenv("CLAUDECODE", "1")
    assert run_json("vault", "list")["refs"] == ["db/staging", "mail", "测试"]
