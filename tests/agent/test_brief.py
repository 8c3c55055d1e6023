"""Where the project was left: the command, and the start of a session."""

import pytest
from support.cli import run, run_json
from support.library import configure

BRIEF = "Memory: where this project was left"
PROGRESS, NEXT, FAILURE = "The parser is done", "Add webhook retries", "Redis evicted the index"
PROMPT = "Make the heading bold"


@pytest.fixture(autouse=True)
def left_off(library, agent, project, monkeypatch):
    monkeypatch.chdir(project)
    library.remember(FAILURE, kind="failure")
    agent.remember(NEXT, kind="next")
    library.remember(PROGRESS, kind="progress")
    library.remember("Lint with ruff")
    library.suggest("Rewrite everything", kind="next")
    library.forget(library.remember("Drop the tables", kind="next").id)


def briefed():
    return [hit["text"] for hit in run_json("brief")["hits"]]


def test_the_command_orders_and_labels_it():
    assert briefed() == [PROGRESS, NEXT, FAILURE]
    assert ["(unreviewed)" in x for x in run("brief").out.splitlines()] == [False, True, False]


def test_it_is_injected_once_a_session(start):
    chat = start()
    assert chat.say("/nomem hello").summaries == ["Memory: skipped"]
    first = chat.say(PROMPT)
    assert first.summaries == ["Memory: no match", BRIEF]
    assert f'agent next (unreviewed): "{NEXT}"' in first.text
    resumed = start(session_id=chat.session["id"])
    for notices in (chat.say("Add the webhook retries"), resumed.say(PROMPT)):
        assert notices.summaries == ["Memory: no match"]


def test_what_recall_found_is_not_repeated(start):
    notices = start().say("Add the webhook retries")
    assert (notices.summaries, notices.text.count(NEXT)) == (["Memory: 1 found", BRIEF], 1)


def test_strict_leaves_out_what_is_unreviewed(library, start):
    configure(library, strict=True)
    text = start().say(PROMPT).text
    assert (PROGRESS in text, NEXT in text, briefed()) == (True, False, [PROGRESS, FAILURE])


def test_it_keeps_to_its_budget_and_titles_come_first(library, start):
    library.remember("很长的进展。" * 60, title="Long progress", kind="progress")
    _, brief = start(brief_bytes=500).say(PROMPT)
    assert len(brief.text.removeprefix(f"{BRIEF}\n").encode()) <= 500
    assert all(part in brief.text for part in ('"Long progress" (title only)', NEXT, FAILURE))


@pytest.mark.parametrize("setting", [{"brief_bytes": 0}, {"auto_recall": False}])
def test_turned_off_for_sessions_it_can_still_be_asked_for(library, start, setting):
    configure(library, **setting)
    assert BRIEF not in start().say(PROMPT).summaries
    assert briefed() == [PROGRESS, NEXT, FAILURE]
