"""Capture, distilling, approval, skills and the brief on the real Harness."""

import json
import shutil

import psutil
import pytest
from support.cli import run, run_json
from support.harness import ENGINE, SHIM, ToolCall, wait_until
from support.harness_chat import history
from support.history import git, is_anywhere, messages
from support.programs import require_program

import afterword
from afterword.agent.system_prompt import rules_text
from afterword.history import harvest_permissions, logs
from afterword.history.logs.harness import has_plugin_rules
from afterword.hosts.dsh.manifest import manifest
from afterword.records import Action, MessageMetadata
from afterword.settings import Settings

FACT = "The billing cluster listens on port 8443 behind the gateway"
QUESTION = "Which port does the billing cluster listen on?"


@pytest.fixture(autouse=True)
def patient_shim(monkeypatch):
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")


@pytest.fixture
def library(at_home):
    with afterword.open(at_home.cwd) as opened:
        yield opened


def log_of(harness, session_id, turns=1):
    """The session's log, once the Harness has written that many replies to it."""

    def written():
        for path in harness.dsh_home.glob(f"sessions/*/{session_id}/session*.jsonl*"):
            said = [item for item in logs.read_log(path) if isinstance(item, logs.LoggedMessage)]
            if sum(each.role == "assistant" for each in said) >= turns:
                return path
        return None

    return wait_until(written, "the log")


def descendants(harness, module):
    def parent_command(process):
        return psutil.Process(process.ppid()).cmdline()

    def runs_it(process):
        try:
            # Between its fork and its exec, a child has its parent's command line.
            return module in process.cmdline() and module not in parent_command(process)
        except psutil.Error:
            return False

    return list(filter(runs_it, psutil.Process(harness.process.pid).children(recursive=True)))


def test_a_session_is_captured_and_recalled_in_the_next(at_home, library, tmp_path):
    library.remember("Lint with ruff")
    at_home.mount(settings={"capture": "raw"})
    script = [ToolCall("memory_recall", {"query": "lint"}), "Use DB_PASSWORD=made-up-value-91"]
    first = at_home.run("How do we lint?", script)
    assert "Lint with ruff" in first.requests[0].user_text
    at_home.run("Hush #private", ["Hush."], session_id=first.session_id)
    at_home.run(FACT, session_id=first.session_id)
    second = at_home.run(QUESTION)
    assert f'history, a script\'s prompt said: "{FACT}"' in second.requests[0].user_text
    at_home.reset()

    said = ["How do we lint?", "Use DB_PASSWORD=[redacted]", FACT, "OK.", QUESTION, "OK."]
    assert history(library) == said
    report = library.history.read([log_of(at_home, first.session_id, 3)])
    assert (report.messages, report.known, report.left_out) == (0, 4, 2)
    assert library.history.gaps() == []
    raw = library.history.export_raw(tmp_path / "raw")[0].read_bytes().splitlines()
    begun = [event["type"] for event in first.events].index("turn/start")
    turn = first.events[begun:]
    assert [json.loads(line) for line in raw][-len(turn) :] == turn


def test_what_the_agent_did_is_captured_with_its_branch(at_home, library):
    require_program("bwrap")
    git(at_home.cwd, "init", "--initial-branch", "tax")
    try:
        at_home.mount()
        failing = ToolCall("bash", {"description": "Look", "command": "ls missing"})
        writing = ToolCall("write", {"file_path": "notes.txt", "content": "the quokka's content"})
        session = at_home.run("Look around", [failing, writing, "Done."]).session_id
        private = at_home.run("Hush #private", [failing, "Hush."], session_id=session)
        at_home.reset()

        prompt, reply = live = messages(library)
        failed, edit = prompt.metadata.actions
        assert (failed.text, failed.outcome) == ("ls missing", "failed")
        assert "missing" in failed.error and edit == Action("edit", "notes.txt")
        assert prompt.metadata.opens_turn and not is_anywhere(library, "quokka")
        assert reply.metadata == MessageMetadata(is_scripted=True, branch="tax")
        assert "Memory: private turn" in private.summaries
        library.history.read([log_of(at_home, session, 2)])
        assert messages(library) == live
    finally:
        # Other tests share the folder.
        shutil.rmtree(at_home.cwd / ".git")


def test_its_own_words_return_to_a_session_after_a_compaction(at_home):
    at_home.mount(settings={"interactive": True})
    session_id = at_home.run(FACT).session_id
    assert at_home.run(QUESTION, session_id=session_id).summaries == ["Memory: no match"]
    at_home.compact(session_id)
    request = at_home.run(QUESTION, session_id=session_id).requests[0]
    assert f'the person said: "{FACT}"' in request.user_text


def test_a_subagents_words_stay_out_of_history(at_home, library):
    def reply(request):
        return "Zebra answer" if request.user_texts[0].endswith("zebra task") else "OK."

    at_home.mount()
    task = ToolCall("subagent", {"description": "Look", "prompt": "Always do the zebra task"})
    parent = at_home.run("Delegate", [task, reply, reply, reply]).session_id
    wait_until(
        lambda: any("Zebra answer" in each.user_text for each in at_home.model.requests),
        "the parent to hear of the subagent's end",
    )
    at_home.reset()
    assert set(history(library)) == {"Delegate", "OK."}
    assert ([each.id for each in library.history.sessions()], library.pending()) == ([parent], [])


def test_capture_off_in_the_row_is_not_backfilled(at_home, library):
    at_home.mount(settings={"capture": "off"})
    log = log_of(at_home, at_home.run(FACT).session_id)
    at_home.reset()
    assert run("import", log).code == 0
    assert history(library) == []


def test_what_is_said_without_the_plugin_is_not_harvested(at_home, library):
    before = at_home.run("Before the plugin").session_id
    log_of(at_home, before)
    at_home.mount()
    session = at_home.run(FACT).session_id
    at_home.reset()
    at_home.run("While it is off", session_id=session)
    log_of(at_home, at_home.run("In a session without it").session_id)
    # Nothing is captured live, but the plugin is there.
    at_home.mount(command=["no-such-program"], module=shim_with_manifest(at_home.folder))
    at_home.run("While its engine fails", session_id=session)
    at_home.reset()
    log_of(at_home, session, 3)

    run_json("harvest", "--yes")
    assert run("import", at_home.dsh_home / "sessions").code == 0
    said = {x.text for x in messages(library) if x.session in (before, session)}
    assert said == {"Before the plugin", FACT, "While its engine fails", "OK."}
    assert not is_anywhere(library, "In a session without it")


def shim_with_manifest(folder):
    copy = shutil.copytree(SHIM.parent, folder / "installed-shim", dirs_exist_ok=True)
    (copy / "manifest.json").write_text(json.dumps(manifest(Settings())), "utf-8")
    return copy / SHIM.name


def test_the_rules_of_an_mcp_server_do_not_pass_for_the_plugins():
    own, served = (rules_text(Settings(), automatic=each) for each in (True, False))
    assert list(map(has_plugin_rules, (own, served, own + served))) == [True, False, True]


def test_the_first_turn_of_a_killed_engine_is_caught_up_by_the_next(at_home, library):
    def kill(_request):
        wait_until(allowed, "the turn to be noted")
        (engine,) = descendants(at_home, ENGINE[-1])
        engine.kill()
        return "Noted."

    def allowed():
        return "dsh" in harvest_permissions.allowed_since(library.workspace.runtime)

    at_home.mount()
    log_of(at_home, at_home.run(FACT, [kill]).session_id)
    at_home.mount()
    wait_until(lambda: len(history(library)) >= 2, "the harvest")
    assert history(library) == [FACT, "Noted."]


def test_a_harvest_in_progress_ends_with_a_killed_engine(at_home, library):
    library.history.allow(["dsh"])
    log_of(at_home, at_home.run(FACT).session_id)
    # The lock keeps the harvest from finishing by itself.
    with library.workspace.runtime.database.write():
        at_home.mount()
        (harvester,) = wait_until(lambda: descendants(at_home, "afterword.history"), "a harvest")
        harvester.parent().kill()
        wait_until(lambda: has_ended(harvester), "the harvest to end")
    assert history(library) == []


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_only_the_hosts_prompt_lets_the_model_confirm_or_reject(at_home, library):
    def verdicts():
        calls = [ToolCall("memory_confirm", {"id": good}), ToolCall("memory_reject", {"id": bad})]
        return at_home.run("Decide", calls).tool_results

    good, bad = library.suggest(FACT).id, library.suggest("Lint with pylint").id
    at_home.mount(settings={"tools": "all"})
    unasked = verdicts()
    at_home.answer_approvals("rejected")
    assert ["stays queued" in result for result in unasked + verdicts()] == [True] * 4
    assert len(library.pending()) == 2

    at_home.answer_approvals("allowed-once")
    assert [result.split()[2] for result in verdicts()] == ["approved", "rejected"]
    assert any(FACT in line for line in at_home.logs())
    assert [(x.text, x.trust) for x in library.memories()] == [(FACT, "confirmed")]
    assert library.pending() == []


def test_an_approved_skill_is_listed_and_loaded_and_the_brief_arrives(harness, monkeypatch):
    monkeypatch.chdir(harness.cwd)
    steps = {"text": "Bump, then tag.", "title": 'Release: the "widget"', "track": "skill"}
    harness.mount(settings={"tools": "all"})
    note = ToolCall("memory_remember", {"text": "Add webhook retries", "kind": "next"})
    harness.run("Work", [ToolCall("memory_suggest", steps), note])
    before = harness.run("Hello there").requests[0]
    assert 'agent next (unreviewed): "Add webhook retries"' in before.user_text
    assert "release-widget" not in json.dumps(before.body)

    run_json("review", "approve", run_json("review")["pending"][0]["id"])
    wait_until(
        lambda: "release-widget" in json.dumps(harness.run("Hello there").requests[0].body),
        "the Harness to list the skill",
    )
    turn = harness.run("Go", [ToolCall("skill", {"name": "release-widget"})])
    assert steps["text"] in turn.tool_results[0]
