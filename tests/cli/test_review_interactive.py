"""`afterword review`, at a real pseudo-terminal and without one."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
from support.cli import run, run_json
from support.library import texts
from support.logs import harness_log

RULE = "Always use pnpm in this repo, never npm."
OLD_RULE = "Always use npm in this repo."


def review_at_a_terminal(*lines):
    """The exit code and the screen, after typing these lines."""
    pty = pytest.importorskip("pty")
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-m", "afterword", "review"]
    environment = {**os.environ, "COLUMNS": "120"}
    with subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        # EOF follows, so that an unexpected question fails and does not hang.
        os.write(keyboard, "".join(f"{line}\n" for line in lines).encode() + b"\x04")
        screen = b""
        # Linux reports a closed terminal as an error.
        with suppress(OSError):
            while chunk := os.read(keyboard, 65536):
                screen += chunk
    os.close(keyboard)
    return process.returncode, screen.decode()


@pytest.fixture
def contradiction(library, project, tmp_path):
    """A candidate with evidence, and the memory that it contradicts."""
    old = library.remember(OLD_RULE)
    turn = (f"Why is there a second lock file? {RULE}", "OK.")
    library.import_file(harness_log(tmp_path / "log.jsonl", [turn], cwd=project))
    return old


def test_every_choice_does_what_it_says(library, contradiction):
    for text in ("Apples", "Bananas", "Cherries", "Dates", "Figs \x1b[2J"):
        library.suggest(text)
    code, screen = review_at_a_terminal(
        *("a",),
        *("e", "DB_PASSWORD=made-up-value-91", "e", "香蕉", "approve"),
        *("P",),
        *("m", "", "m", "ffffffff", "", "r"),
        *("abort", ""),
        *("m", "", ""),
    )
    assert code == 0, screen
    assert {x.text: x.pinned for x in library.memories()} == {
        "Apples": False,
        "香蕉": False,
        "Cherries": True,
        RULE: False,
    }
    assert [text[:4] for text in texts(library.pending())] == ["Figs"]
    merged = library.show(contradiction.id)
    assert (merged.record.text, len(merged.messages)) == (RULE, 1)
    for part in ("second lock file", OLD_RULE, "Adds a project rule", "No record", "Decided on 5"):
        assert part in screen
    assert "\x1b[2J" not in screen


@pytest.mark.parametrize(("ending", "exit_code"), [(["q"], 0), ([], 1)])
def test_leaving_keeps_the_verdicts_so_far(library, ending, exit_code):
    for text in ("Apples", "Bananas"):
        library.suggest(text)
    code, screen = review_at_a_terminal("a", *ending)
    assert (code, "Traceback" in screen) == (exit_code, False)
    assert (texts(library.memories()), texts(library.pending())) == (["Apples"], ["Bananas"])


def test_without_a_terminal_it_only_lists(library, contradiction):
    assert OLD_RULE in run("review", stdin=b"a\n").out
    (listed,) = run_json("review")["pending"]
    assert (listed["text"], listed["track"], listed["lifecycle"]) == (RULE, "memory", "rule")
    assert [each["id"] for each in listed["conflicts"]] == [contradiction.id]
    assert "second lock file" in listed["messages"][0]["text"]


def test_one_undo_reverts_an_edited_and_pinned_approval(library, contradiction):
    (waiting,) = library.pending()
    approved = run_json("review", "approve", waiting.id, "--text", "Use pnpm", "--pin")
    assert (approved["text"], approved["pinned"]) == ("Use pnpm", True)
    library.undo()
    assert (texts(library.memories()), texts(library.pending())) == ([OLD_RULE], [RULE])


@pytest.fixture
def doubts(library, project):
    """Two contradictions and two stale memories."""
    for name in ("a.py", "b.py"):
        (project / name).touch()
        library.remember(f"Start at {name}" if name == "a.py" else f"{name} holds the parser")
        (project / name).unlink()
    said = ("Indent with tabs.", "Indent with spaces.", "日志保留 7 天。", "日志保留 30 天。")
    return [library.remember(text).id for text in said]


def test_contradictions_and_stale_memories_are_settled_at_the_terminal(library, doubts):
    code, screen = review_at_a_terminal("n", "b", "e", "", "a", "f")
    assert code == 0, screen
    kept = ["b.py holds the parser", "Indent with tabs.", "Indent with spaces.", "日志保留 30 天。"]
    assert texts(library.memories()) == kept
    assert "b.py is gone" in screen and "Decided on 4" in screen
    assert "Nothing is waiting" in run("review", "list").out


def test_a_script_settles_them_and_pending_stays_for_proposals(library, doubts):
    listed = run_json("review", "list")
    assert [len(listed[name]) for name in ("pending", "contradictions", "stale")] == [0, 2, 2]
    assert run_json("review", "keep", doubts[1], "--over", doubts[0])["status"] == "kept"
    assert run_json("review", "both", *doubts[2:])["status"] == "both hold"
    assert run_json("review", "accept", listed["stale"][0]["id"])["anchors"] == []
    listed = run_json("review", "list")
    assert (listed["contradictions"], len(listed["stale"])) == ([], 1)
