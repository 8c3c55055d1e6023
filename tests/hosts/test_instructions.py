import codecs
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cli import run, run_json

from afterword.hosts.instructions import apply, block, state
from afterword.settings import Settings

SETTINGS = Settings()
BEGIN, END = b"<!-- afterword:begin codex -->\n", b"<!-- afterword:end -->\n"
OTHERS = b"<!-- respire:begin -->\nTheirs\n<!-- respire:end -->\n"
PIECES = [b"\n", b"\r\n", b"\r", b" ", b"# Mine", b"caf\xe9", codecs.BOM_UTF8, OTHERS]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.fixture
def agents(home):
    return write(home / ".codex" / "AGENTS.md", b"# Mine\r\nUse nox.\r\n")


@given(st.none() | st.lists(st.sampled_from(PIECES), max_size=6).map(b"".join))
def test_adding_twice_and_removing_gives_the_original_bytes(original):
    added = block.with_block(original, "codex", "One\nTwo")
    assert added.startswith(original or b"")
    assert block.state_of(added, "codex", "One\nTwo") == "current"
    assert block.with_block(added, "codex", "One\nTwo") == added
    assert block.without_block(added, "codex") == original


def test_a_block_goes_from_absent_to_current_to_stale_and_is_renewed_in_place(agents, monkeypatch):
    def inject(*options):
        (row,) = run_json("inject", "--id", "codex", *options)["targets"]
        return row["state"], row["changed"]

    assert inject("--check") == ("absent", False)
    assert [inject(), inject()] == [("current", True), ("current", False)]
    assert b"\n" not in agents.read_bytes().replace(b"\r\n", b"")
    assert run("rules").out.encode() in agents.read_bytes().replace(b"\r\n", b"\n")
    write(agents, agents.read_bytes() + OTHERS)
    monkeypatch.setenv("AFTERWORD_LABELS", "off")
    assert [inject("--check"), inject()] == [("stale", False), ("current", True)]
    assert agents.read_bytes().endswith(OTHERS)
    assert inject("--remove") == ("absent", True)
    assert agents.read_bytes() == b"# Mine\r\nUse nox.\r\n" + OTHERS


@pytest.mark.parametrize(
    "content", [BEGIN, END, END + BEGIN, (BEGIN + END) * 2, "# Mine".encode("utf-16")]
)
def test_a_file_that_is_unsafe_to_edit_is_refused_and_the_others_go_on(home, agents, content):
    write(agents, content)
    (home / ".gemini").mkdir()
    codex, gemini = run_json("inject", "--auto", code=1)["targets"]
    assert str(agents) in codex["error"]
    assert gemini["state"] == "current"
    assert run("inject", "--id", "codex", "--remove").code == 1
    assert agents.read_bytes() == content


@pytest.mark.parametrize(("host", "name"), [("claude", "CLAUDE.md"), ("codebuddy", "CODEBUDDY.md")])
def test_a_block_moves_out_of_a_file_that_the_host_does_not_read(home, host, name):
    unread = write(home / f".{host}" / "AGENTS.md", block.with_block(b"# Mine\n", host, "Old"))
    assert state(host, SETTINGS) == "absent"
    apply(host, SETTINGS)
    assert unread.read_bytes() == b"# Mine\n"
    assert b"memory_recall" in unread.with_name(name).read_bytes()

    unread.with_name(name).unlink()
    unread.with_name(name).symlink_to(unread)
    assert [apply(host, SETTINGS).changed for _ in range(2)] == [True, False]
    assert state(host, SETTINGS) == "current"


def test_a_linked_file_stays_linked_and_serves_each_host_until_the_last_leaves(home, agents):
    original, link = agents.read_bytes(), home / ".claude" / "CLAUDE.md"
    link.parent.mkdir()
    link.symlink_to(agents)
    for host in ("claude", "codex"):
        apply(host, SETTINGS)
    assert agents.read_bytes().count(b"afterword:begin") == 1
    apply("claude", SETTINGS, remove=True)
    assert (state("claude", SETTINGS), state("codex", SETTINGS)) == ("absent", "current")
    apply("codex", SETTINGS, remove=True)
    assert link.is_symlink() and link.read_bytes() == original


def test_a_hard_link_is_not_cut(home, agents):
    os.link(agents, home / "copy.md")
    assert "hard link" in run("inject", "--id", "codex").err
    assert agents.samefile(home / "copy.md")


@pytest.mark.parametrize(
    ("host", "read"),
    [
        ("opencode", ".claude/CLAUDE.md"),
        ("codex", ".codex/AGENTS.override.md"),
        ("pi", ".pi/agent/CLAUDE.md"),
    ],
)
def test_the_block_goes_into_the_file_that_is_read_and_none_is_created(home, host, read):
    path = write(home / read, b"Mine\n")
    assert apply(host, SETTINGS).files == (str(path),)
    assert list(home.rglob("*.md")) == [path]


def test_geminis_own_file_name_is_used(home):
    write(home / ".gemini/settings.json", b'// Mine\n{"context": {"fileName": ["AGENTS.md"]}}')
    assert apply("gemini", SETTINGS).files == (str(home / ".gemini" / "AGENTS.md"),)


def test_a_block_that_the_host_would_cut_off_is_refused(home):
    write(home / ".workbuddy" / "MEMORY.md", b"x" * 3500)
    assert "only 4000 characters" in run("inject", "--id", "workbuddy").err


def test_looking_and_a_host_without_a_file_change_nothing(home):
    assert apply("codex", SETTINGS, dry_run=True).changed
    assert not apply("cursor", SETTINGS).changed
    assert {row["state"] for row in run_json("inject", "--targets")["targets"]} == {"absent"}
    assert list(home.iterdir()) == []


def test_an_agent_cannot_remove_the_rules(agents, monkeypatch):
    apply("codex", SETTINGS)
    monkeypatch.setenv("CLAUDECODE", "1")
    assert "Only a person" in run("inject", "--auto", "--remove").err
    assert state("codex", SETTINGS) == "current"


@pytest.mark.parametrize("options", [["--remove"], ["--id", "vi"], ["--auto", "--id", "codex"]])
def test_unclear_requests_are_usage_errors(options):
    assert run("inject", *options).code == 2
