"""The real engine behind the real Harness. What counts is what the model received."""

import json
import shlex
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from support import harness_runtimes as runtimes
from support.harness import ENGINE, ToolCall, wait_until
from support.harness_chat import history, ids_in
from support.history import repository
from support.programs import require_program

import afterword
from afterword.locations import Locations

FACT = "Staging listens on port 8443"
QUESTION = "Which port does staging listen on?"
MIGRATIONS = "Database migrations must be reviewed before they are deployed"
IN_CHINESE = "数据库迁移在部署之前需要审核吗？"
FOUND, NO_MATCH = "Memory: 1 found", "Memory: no match"
AFTERWORD = (sys.executable, "-m", "afterword")


@pytest.fixture(autouse=True)
def patient_shim(monkeypatch):
    """A busy machine must not turn a recall into a missed deadline."""
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")


def cli(*arguments):
    done = subprocess.run(
        [*AFTERWORD, *arguments], capture_output=True, encoding="utf-8", timeout=90, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def remember(cwd, *facts):
    with afterword.open(cwd=cwd) as library:
        for fact in facts:
            library.remember(fact)


def memories(cwd):
    with afterword.open(cwd=cwd) as library:
        return [(memory.text, memory.trust) for memory in library.memories()]


def our_processes(harness):
    """The engine, and whatever it has started."""
    children = psutil.Process(harness.process.pid).children(recursive=True)
    # Between its fork and its exec, a child of the engine has the engine's command line.
    parents = {x: parent_id(x) for x in children if is_running(x, ENGINE[-1])}
    ids = {None, *(child.pid for child in parents)}
    (engine,) = (child for child, parent in parents.items() if parent not in ids)
    return [engine, *engine.children(recursive=True)]


def parent_id(process):
    with suppress(psutil.NoSuchProcess):
        return process.ppid()
    return None


def has_encoder(processes):
    with suppress(psutil.Error):
        return any("embedding" in " ".join(process.cmdline()) for process in processes)
    return False


def is_running(process, argument=None):
    try:
        return process.status() != psutil.STATUS_ZOMBIE and argument in (None, *process.cmdline())
    except psutil.NoSuchProcess:
        return False


def test_said_once_it_is_there_later_when_it_matters(new_harness, tmp_path):
    harness = new_harness()
    assert "Restart DeepSeek Harness" in cli("install", "dsh")
    said = harness.run(f"remember: {FACT}")
    assert "Save: needs review" in said.requests[0].user_text
    harness.stop()

    first = harness.run(QUESTION)
    assert first.summaries == [FOUND]
    assert f'confirmed fact: "{FACT}"' in first.requests[0].user_text
    assert first.requests[0].system_text == said.requests[0].system_text
    assert "port 8443" not in json.dumps(harness.run("Make the heading bold").requests[0].body)
    assert "port 8443" not in json.dumps(harness.run(QUESTION, cwd=tmp_path).requests[0].body)
    checks = {check["name"]: check for check in json.loads(cli("doctor", "--json"))["checks"]}
    assert checks["dsh"]["state"] == "ok"
    harness.stop()

    assert "The library is kept" in cli("uninstall", "dsh")
    harness.resume(first.session_id)
    resumed = harness.run("Thanks", session_id=first.session_id)
    assert (resumed.finish_reason, resumed.notices) == ("completed", [])
    assert FACT in resumed.requests[0].user_text
    assert "memory_recall" not in resumed.requests[0].tool_names
    assert memories(harness.cwd) == [(FACT, "confirmed")]
    assert list(harness.cwd.iterdir()) == []


def test_nothing_is_injected_twice_across_a_resume_until_a_compaction(harness):
    remember(harness.cwd, FACT)
    harness.mount()
    first = harness.run(QUESTION)
    session_id = first.session_id
    second = harness.run(QUESTION, session_id=session_id)
    harness.stop()
    harness.mount()
    harness.resume(session_id)
    resumed = harness.run(QUESTION, session_id=session_id)
    harness.compact(session_id)
    compacted = harness.run(QUESTION, session_id=session_id)

    turns = [first, second, resumed, compacted]
    assert [turn.summaries for turn in turns] == [[FOUND], [NO_MATCH], [NO_MATCH], [FOUND]]
    assert [turn.requests[0].user_text.count(FACT) for turn in turns] == [1] * 4
    assert len({turn.requests[0].system_text for turn in turns}) == 1


@pytest.mark.usefixtures("with_model")
def test_semantic_recall_uses_no_network_and_ends_with_a_killed_harness(new_harness):
    fact = MIGRATIONS
    harness = new_harness()
    harness.mount()
    harness.run(f"remember: {fact}")
    wait_until(lambda: fact in harness.run(IN_CHINESE).requests[0].user_text, "the model to load")
    assert fact not in harness.run("Make the heading bold").requests[0].user_text

    engine, encoder = our_processes(harness)
    assert engine.net_connections("inet") == encoder.net_connections("inet") == []
    harness.process.kill()
    wait_until(lambda: not any(map(is_running, (engine, encoder))), "our processes to end")


@pytest.mark.usefixtures("with_model")
def test_a_killed_engine_leaves_no_encoder_and_is_replaced(harness):
    remember(harness.cwd, FACT)
    harness.mount()
    wait_until(lambda: has_encoder(our_processes(harness)), "the encoder to start")
    engine, *children = our_processes(harness)
    engine.kill()
    wait_until(lambda: not any(map(is_running, children)) and harness.logs(), "its children to end")
    assert FACT in harness.run(QUESTION).requests[0].user_text


def test_headless_saves_recalls_and_captures_and_keeps_its_answer(new_harness):
    harness = new_harness()
    cli("install", "dsh", "--profile", "headless")
    harness.run_headless(f"remember: {FACT}")
    run = harness.run_headless(QUESTION, [ToolCall("memory_tree"), "8443."])
    assert FACT in run.requests[0].user_text
    assert (run.final_response, len(run.requests)) == ("8443.", 2)
    with afterword.open(cwd=harness.cwd) as library:
        assert history(library) == [f"remember: {FACT}", "OK.", QUESTION, "8443."]


@pytest.mark.parametrize("version", runtimes.OLDER)
def test_older_releases_save_recall_and_capture(new_harness, version):
    harness = new_harness(version=version)
    cli("install", "dsh")
    harness.run(f"remember: {FACT}")
    turn = harness.run(QUESTION, [ToolCall("memory_recall", {"query": "staging"}), "8443."])
    assert "# Memory" in turn.requests[0].system_text
    assert FACT in turn.requests[0].user_text
    assert FACT in turn.tool_results[0]
    assert turn.final_response == "8443."
    harness.stop()
    with afterword.open(cwd=harness.cwd) as library:
        wait_until(lambda: "8443." in history(library), "the last turn to be stored")
        assert history(library) == [f"remember: {FACT}", "OK.", QUESTION, "8443."]
        assert library.show(library.memories()[0].id).messages[0].text == f"remember: {FACT}"
        assert library.history.gaps() == []


def test_recall_comes_on_the_turn_that_needs_it_and_never_feeds_itself(at_home):
    harness = at_home
    rule = "Every migration needs a rollback script"
    remember(harness.cwd, rule, "Lint with ruff")
    harness.mount()
    session_id = harness.new_session()
    prompts = ["Change the fonts"] * 8 + ["add a migration"] + ["How do we lint?"] * 20
    turns = [harness.run(prompt, session_id=session_id) for prompt in prompts]
    assert [rule in turn.requests[0].user_text for turn in turns[:9]] == [False] * 8 + [True]
    assert turns[-1].requests[0].user_text.count("Lint with ruff") == 1
    harness.reset()
    with afterword.open(cwd=harness.cwd) as library:
        assert (len(library.memories()), len(history(library))) == (2, 2 * len(prompts))
        assert [hit.text for hit in library.recall("ruff", 50)] == ["Lint with ruff"]


def test_the_model_forgets_by_the_id_that_it_read(harness):
    harness.mount()
    harness.run("Look around", [ToolCall("memory_remember", {"text": FACT})])
    search = ToolCall("memory_recall", {"query": "staging"})

    def forget(request):
        return ToolCall("memory_forget", {"id": ids_in(request.tool_results[-1])[0]})

    found, forgotten, after = harness.run("Tidy up", [search, forget, search]).tool_results
    assert FACT in found
    assert forgotten.startswith("Forgotten")
    assert FACT not in after


def test_the_model_places_a_fact_by_the_notice(harness):
    def place(request):
        held, similar = ids_in(request.user_texts[-1])
        return ToolCall("memory_update", {"id": held, "place": "update", "target": similar})

    harness.mount()
    assert not harness.command(f"/remember {FACT}").failed
    turn = harness.run("记住：Staging listens on port 9000", [place])
    assert turn.tool_results[0].startswith("Stored.")
    assert memories(harness.cwd) == [("Staging listens on port 9000", "confirmed")]


def test_a_cancelled_turn_still_stores_the_persons_fact(harness):
    harness.mount()
    turn = harness.run(f"remember: {FACT}", [lambda r: harness.cancel(r.session_id) or "OK."])
    assert turn.finish_reason == "aborted"
    assert FACT in harness.run(QUESTION).requests[0].user_text


def test_machine_turns_store_nothing_and_only_a_subagent_recalls(harness):
    remember(harness.cwd, FACT)
    harness.mount()
    notified = harness.run("<task-notification>staging port job 4 done</task-notification>")
    assert notified.notices == []

    task = ToolCall("subagent", {"description": "Look", "prompt": f"remember: {QUESTION}"})
    parent = harness.run("Delegate", [task]).session_id
    others = (parent, notified.session_id)
    request, *_ = wait_until(
        lambda: [r for r in harness.model.requests if r.session_id not in others], "the subagent"
    )
    wait_until(
        lambda: any(request.session_id in r.user_text for r in harness.model.requests[3:]),
        "the parent to hear of the subagent's end",
    )
    harness.reset()
    told = {x.session_id for x in harness.model.requests if "port 8443" in json.dumps(x.body)}
    assert told == {request.session_id}
    assert memories(harness.cwd) == [(FACT, "confirmed")]


def test_a_session_keeps_its_project_when_it_moves(harness, tmp_path):
    remember(harness.cwd, FACT)
    elsewhere = repository(tmp_path / "elsewhere")
    harness.mount()
    session = harness.run("Hello").session_id
    assert harness.run(QUESTION, session_id=session, cwd=elsewhere).summaries == [FOUND]
    harness.run("remember: Builds run on the big runner", session_id=session)
    assert harness.run(QUESTION, cwd=elsewhere).summaries == [NO_MATCH]
    assert (len(memories(harness.cwd)), memories(elsewhere)) == (2, [])


def test_a_reminder_reaches_the_model_once_in_a_ui(harness):
    harness.mount(interactive=True)
    session_id, look = harness.new_session(), ToolCall("memory_tree")
    turns = [harness.run("Work", [look, "Done.", look], session_id=session_id) for _ in range(3)]
    assert [len(turn.requests) for turn in turns] == [2, 2, 4]
    assert turns[-1].requests[-1].user_text.count("before you finish") == 1


def test_a_goal_recalls_by_its_objective_once(harness):
    remember(harness.cwd, FACT)
    harness.mount(settings={"goal_remind_every": 2})
    first, second = harness.play_goal("Change the staging port", 2)
    assert FACT in first.requests[0].user_text
    assert (first.summaries, second.summaries) == ([FOUND], ["Memory: save check"])


@pytest.mark.parametrize(("file", "remedy"), [("library", "--restore"), ("key", "key import")])
def test_a_damaged_library_costs_one_notice_with_the_remedy(harness, file, remedy):
    remember(harness.cwd, FACT)
    getattr(Locations.find(), file).write_bytes(b"damaged " * 1024)
    harness.mount()
    turn = harness.run(QUESTION, [ToolCall("memory_recall", {"query": "port"}), "The answer."])
    assert (turn.summaries, turn.final_response) == (["Memory: unavailable"], "The answer.")
    assert remedy in turn.notices[0].text
    assert turn.tool_results[0].startswith("Error: ")


def test_what_the_guard_cannot_see_in_the_agents_shell_acts_as_an_agent(new_harness, monkeypatch):
    require_program("bwrap")
    if AFTERWORD[0].startswith("/tmp/"):
        pytest.skip("The agent's sandbox has a /tmp of its own, and cannot see this Python.")
    harness = new_harness()
    # The sandbox lets a command write only in the project.
    monkeypatch.setenv("AFTERWORD_HOME", str(harness.cwd / "memory"))
    remember(harness.cwd, FACT)
    (harness.cwd / "run.sh").write_text(f'{shlex.join(AFTERWORD)} "$@"', encoding="utf-8")
    harness.mount()
    commands = [("remember", "Lint with ruff"), ("key", "export")]
    script = ("sh", "run.sh")
    calls = [
        ToolCall("bash", {"description": "Run it", "command": shlex.join(script + command)})
        for command in commands
    ]
    saved, refused = harness.run("Use the shell", calls).tool_results
    assert memories(harness.cwd) == [(FACT, "confirmed"), ("Lint with ruff", "agent")], saved
    assert "Only a person" in refused
