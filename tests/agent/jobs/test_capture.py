"""Live capture and its settings, against the engine in this process."""

import json
import threading
from concurrent.futures import wait

import pytest
from support.cli import run, run_json
from support.harness_chat import RecordedChat, history, ids_in
from support.history import messages
from support.library import configure, import_rows, message

import afterword
from afterword.agent.jobs import capture
from afterword.history.capture_from_events import LiveCapture
from afterword.locations import Locations

FACT = "The billing cluster listens on port 8443 behind the gateway"
QUESTION = "Which port does the billing cluster listen on?"
SECRET = "made-up-value-91"


def harvested(*chats):
    """How many messages `afterword harvest` adds from these sessions' logs."""
    for chat in chats:
        chat.write_log()
    return run_json("harvest", "--yes")["messages"]


def test_history_contains_only_what_the_person_and_the_assistant_said(library, record):
    library.remember("Lint with ruff")
    chat = record()
    assert "ruff" in chat.say("How do we lint? <system-reminder>markup</system-reminder>").text
    chat.event("tool/result", message={"content": [{"type": "text", "text": "tool output"}]})
    chat.steer("And keep the old endpoint")
    chat.answer("Done.", reasoning="reasoning")
    chat.engine.close()
    assert history(library) == ["How do we lint?", "And keep the old endpoint", "Done."]
    assert (harvested(chat), library.history.gaps()) == (0, [])


def test_a_message_is_recalled_in_the_next_session_at_once(record, project):
    first = record()
    first.say(FACT)
    first.answer("Noted.")
    notices = RecordedChat(first.engine, project).say(QUESTION)
    assert f'history, the person said: "{FACT}"' in notices.text


def test_a_session_does_not_wait_for_its_own_turns_to_be_stored(library, record, monkeypatch):
    may_store, observe = threading.Event(), LiveCapture.observe
    monkeypatch.setattr(LiveCapture, "observe", lambda *a: may_store.wait(60) and observe(*a))
    awaited = set()
    monkeypatch.setattr(capture, "wait", lambda turns, _: awaited.update(turns) or wait(turns, 0))
    chat = record()
    for prompt in ("First question", "Second question"):
        assert chat.say(prompt).summaries == ["Memory: no match"]
        chat.answer("OK.")
    assert (history(library), awaited) == ([], set())
    may_store.set()
    chat.engine.close()
    assert len(history(library)) == 4


def test_a_sessions_own_messages_come_back_only_after_a_compaction(record):
    chat = record()
    chat.converse(FACT)
    assert FACT not in chat.converse(QUESTION).text + chat.tool("memory_recall", query="billing")
    chat.send("compacted")
    assert FACT in chat.converse(QUESTION).text
    assert FACT in record(session_id=chat.session["id"]).tool("memory_recall", query="billing")


def test_an_earlier_asking_does_not_crowd_out_the_answer(library, record):
    record().converse(QUESTION)
    library.remember(FACT)
    notices = record().say(QUESTION)
    assert (notices.summaries, FACT in notices.text) == (["Memory: 1 found"], True)


def test_a_turn_cut_off_by_a_shutdown_is_kept(library, record):
    chat = record()
    chat.say(FACT)
    chat.engine.close()
    assert history(library) == [FACT]


def test_history_goes_where_the_session_began(library, record, tmp_path):
    chat = record()
    chat.session["cwd"] = str(tmp_path)
    chat.converse(FACT)
    with afterword.open(tmp_path) as elsewhere:
        assert (history(library), history(elsewhere)) == ([FACT, "OK."], [])


def test_an_unknown_event_is_one_gap(library, record):
    chat = record()
    chat.say(FACT)
    chat.event("hologram/shown")
    chat.event("hologram/shown")
    chat.answer("OK.")
    chat.engine.close()
    assert [(x.reason, x.detail) for x in library.history.gaps()] == [
        ("unknown event", "hologram/shown")
    ]


def test_injected_memory_never_feeds_itself(library, record):
    library.remember("Lint with ruff")
    for _ in range(2):
        chat = record()
        injected = [chat.converse("How do we lint?").text for _ in range(10)]
        assert "".join(injected).count("Lint with ruff") == 1
    assert [hit.text for hit in library.recall("ruff", 50)] == ["Lint with ruff"]
    assert (set(history(library)), library.pending()) == ({"How do we lint?", "OK."}, [])


def test_a_secret_is_in_no_search_export_or_log(library, record, project, caplog):
    line = f"export DB_PASSWORD={SECRET}"
    chat = record()
    chat.converse(f"Always run {line} before the tests in this repo.", f"I ran {line}")
    answers = [
        chat.converse(f"remember: {line}").text,
        chat.tool("memory_remember", text=line),
        repr(import_rows(library, message(line), {"text": line})),
    ]
    assert harvested(chat) == 0
    library.export_file(project / "all.jsonl", everything=True)
    found = record().tool("memory_recall", query="export DB_PASSWORD", limit=20)
    exported = (project / "all.jsonl").read_text(encoding="utf-8")
    assert "DB_PASSWORD=[redacted] before the tests" in found
    assert SECRET not in "".join([*answers, *history(library), found, exported, caplog.text])
    assert library.pending() == []


def test_machine_turns_are_not_taken_for_the_person(library, record, project):
    library.remember(FACT)
    chat = record()
    notification = "<task-notification>Never restart the billing cluster</task-notification>"
    assert chat.converse(notification, "") == []
    subagent = RecordedChat(chat.engine, project)
    subagent.session |= {"subagent": True, "parent": chat.session["id"]}
    assert (
        FACT in subagent.converse(f"Always use pnpm in this repo. {QUESTION}", "It is 8443.").text
    )
    chat.engine.close()
    assert (history(library), library.pending()) == ([], [])


@pytest.mark.parametrize("capture", ["conversation", "raw"])
def test_private_keeps_one_whole_turn_out(library, record, tmp_path, capture):
    chat = record(capture=capture)
    chat.converse("Before")
    chat.converse("Always use hush in this repo. #private", "hush")
    chat.say("hush")
    chat.steer("that was #private")
    chat.answer("hush")
    chat.converse("After")
    configure(library, capture=capture)
    assert harvested(chat) == 0
    assert (history(library), library.pending()) == (["Before", "OK.", "After", "OK."], [])
    kept = b"".join(path.read_bytes() for path in library.history.export_raw(tmp_path / "raw"))
    assert (b"After" in kept, b"hush" in kept) == (capture == "raw", False)


@pytest.mark.parametrize("has_library", [False, True])
@pytest.mark.parametrize("setting", ["capture", "mode"])
@pytest.mark.parametrize("by", ["file", "row", "variable"])
def test_what_was_said_with_capture_off_is_never_backfilled(
    library, record, monkeypatch, by, setting, has_library
):
    if has_library:
        library.remember("Lint with ruff")
    file = Locations.find().settings
    with monkeypatch.context() as patch:
        if by == "file":
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f'{setting} = "off"', encoding="utf-8")
        elif by == "variable":
            patch.setenv(f"AFTERWORD_{setting.upper()}", "off")
        off = record(**({setting: "off"} if by == "row" else {}))
        off.converse(FACT)
        off.engine.close()
    assert Locations.find().library.exists() == has_library
    file.unlink(missing_ok=True)

    on = record()
    on.converse("Later")
    assert harvested(off, on) == 0
    assert run("import", off.write_log()).code == 0
    assert history(library) == ["Later", "OK."]


def test_a_running_engine_follows_its_projects_capture_setting(library, record, tmp_path):
    chat = record()
    chat.converse("Before")
    configure(library, for_project=True, capture="off")
    chat.converse(FACT)
    visitor = RecordedChat(chat.engine, tmp_path)
    visitor.converse("At home")
    visitor.session["cwd"] = chat.session["cwd"]
    visitor.converse(FACT)
    configure(library, for_project=True, capture=None)
    chat.converse("After")
    assert harvested(chat, visitor) == 0
    with afterword.open(tmp_path) as other:
        assert history(other) == ["At home", "OK."]
    assert history(library) == ["Before", "OK.", "After", "OK."]


@pytest.mark.parametrize("for_project", [False, True])
@pytest.mark.parametrize(("capture", "recalls"), [("off", True), ("conversation", False)])
def test_capture_and_recall_are_independent(library, record, capture, recalls, for_project):
    library.remember(FACT)
    configure(library, for_project=for_project, capture=capture, auto_recall=recalls)
    assert (FACT in record().converse(QUESTION).text) == recalls
    assert history(library) == [QUESTION, "OK."] * (capture != "off")


def test_raw_keeps_each_event_as_delivered_and_never_recalls_it(library, record, tmp_path):
    chat = record(capture="raw")
    chat.say(f"DB_PASSWORD={SECRET}")
    chat.event("tool/result", message={"content": "zebra 输出"})
    chat.answer("OK.")
    assert "found nothing" in chat.tool("memory_recall", query="zebra")
    (file,) = library.history.export_raw(tmp_path / "raw")
    assert [json.loads(line) for line in file.read_bytes().splitlines()] == chat.rows[1:]
    assert (history(library), library.recall("zebra")) == (["DB_PASSWORD=[redacted]", "OK."], [])


def test_show_leads_from_a_memory_to_its_message(library, record):
    chat = record()
    chat.converse("remember: Lint with ruff")
    chat.say("Look at this")
    chat.steer("Find the port ", "of the billing cluster")
    (saved,) = ids_in(chat.tool("memory_remember", text=FACT))
    chat.answer("OK.")
    assert "It came from:" in chat.tool("memory_show", id=saved)
    assert [[x.text for x in library.show(each.id).messages] for each in library.memories()] == [
        ["remember: Lint with ruff"],
        ["Find the port\n\nof the billing cluster"],
    ]
    assert "Find the port" in run("show", saved).out


def test_the_turn_after_a_private_one_says_so(library, record):
    chat = record()
    for prompt in ("Before", "hush #private", "After", "Later"):
        chat.converse(prompt)
    assert [x.text for x in messages(library) if x.metadata.follows_gap] == ["After"]
