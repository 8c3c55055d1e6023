"""A file's failures and rules reach the model after it first uses the file."""

import pytest
from support.harness import ToolCall

import afterword

FAILURE = "Retrying inside pay.py charged customers twice."
ABOUT = "Memory: 1 about this file"
READ = ToolCall("read", {"file_path": "pay.py"})


@pytest.fixture
def anchored(harness, monkeypatch):
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")
    # The brief would bring the newest failures by itself.
    monkeypatch.setenv("AFTERWORD_BRIEF_BYTES", "0")
    for name in ("pay.py", "other.py"):
        (harness.cwd / name).write_text("tries = 1\n", encoding="utf-8")
    with afterword.open(harness.cwd) as library:
        library.remember(FAILURE, kind="failure")
        library.remember("Ledger entries come from pay.py.")
        library.suggest("Nobody may touch pay.py.", kind="rule")
    harness.mount()
    return harness


def test_it_comes_once_after_the_first_read_and_the_session_resumes(anchored):
    other = ToolCall("read", {"file_path": "other.py"})
    edit = ToolCall("edit", {"file_path": "pay.py", "old_string": "1", "new_string": "2"})
    turn = anchored.run("Make the heading bold", [other, READ, edit, "Done."])
    assert (turn.finish_reason, turn.final_response) == ("completed", "Done.")
    assert turn.summaries == ["Memory: no match", ABOUT]
    assert [x.user_text.count(FAILURE) for x in turn.requests] == [0, 0, 1, 1]
    assert (anchored.cwd / "pay.py").read_text(encoding="utf-8") == "tries = 2\n"

    anchored.stop()
    anchored.mount()
    anchored.resume(turn.session_id)
    # A turn's first call is searched for as a whole, which would find the failure too.
    script = [other, READ, "Done."]
    resumed = anchored.run("Go on", script, session_id=turn.session_id)
    assert (resumed.finish_reason, ABOUT in resumed.summaries) == ("completed", False)
    anchored.compact(turn.session_id)
    assert ABOUT in anchored.run("Go on", script, session_id=turn.session_id).summaries


def test_a_write_by_absolute_path_counts_and_failed_calls_do_no_harm(anchored):
    write = ToolCall("write", {"file_path": str(anchored.cwd / "pay.py"), "content": "x\n"})
    faulty = [ToolCall("read", {"file_path": x}) for x in (7, "a\0b", "../pay.py", "x" * 300)]
    turn = anchored.run("Make the heading bold", [*faulty, write, "Done."])
    assert (turn.finish_reason, turn.summaries) == ("completed", ["Memory: no match", ABOUT])
