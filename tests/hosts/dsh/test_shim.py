"""The shim on the real Harness, with a fake engine."""

import json
import threading
from unittest.mock import ANY

import psutil
import pytest
from support import harness_runtimes as runtimes
from support.harness import ToolCall, wait_until
from support.harness_stand_in import MALFORMED, MANIFEST
from support.programs import require_program

from afterword.agent.inputs import SubagentTask
from afterword.hosts.dsh import install
from afterword.hosts.dsh.params import inputs_of, session_of
from afterword.hosts.dsh.patch_file import PatchFile

FOUND = "Memory: 1 found"
UNAVAILABLE = "Memory: unavailable"
UNCONFIRMED = "may or may not have been saved; repeating the same call is safe"
CALLS = {"calls": {"arguments": ["do"], "output_of": []}}


def install_with(harness, command, manifest=MANIFEST):
    install.install(manifest)
    file = PatchFile.read(harness.dsh_home / "cordis.patch.yml")
    file.path.write_bytes(file.with_only(file.inserted[0] | {"config": {"command": command}}))


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_turn_is_translated_for_the_engine(harness, stand_in):
    harness.mount(command=stand_in.command(), settings={"strict": True})
    turn = harness.run("发布 → 完成 ✅", [ToolCall("memory_read", {"do": "look"}), "Done."])
    harness.reset()

    first = turn.requests[0]
    assert "Stand-in rules about { {braces}}." in first.system_text
    assert {"memory_read", "memory_write"} <= set(first.tool_names)
    assert first.user_texts[-1] == "Recalled for: 发布 → 完成 ✅"
    assert (turn.summaries, turn.tool_results) == ([FOUND], ["Did: look"])

    folder = str(harness.cwd)
    session = {"id": turn.session_id, "cwd": folder, "home": folder, "subagent": False}
    step = stand_in.received("step")[0]
    message = {"id": step["params"]["messages"][0]["id"], "kind": "user", "text": "发布 → 完成 ✅"}
    assert [(m["method"], m["params"]) for m in stand_in.received()] == [
        (
            "hello",
            {"protocol": 1, "interactive": False, "scripted": True, "settings": {"strict": True}},
        ),
        ("step", {"session": session, "turn": 1, "messages": [message]}),
        ("delivered", {"request": step["id"]}),
        ("tool", {"session": session, "name": "memory_read", "arguments": {"do": "look"}}),
        ("stopping", {"session": session, "turn": 1, "used_tools": True}),
        (
            "turn_end",
            {"session": session, "turn": 1, "provider": ANY, "model": first.body["model"]},
        ),
    ]
    assert gone(step["pid"])


def test_the_engine_gets_few_variables_and_starts_at_home(harness, stand_in, home, monkeypatch):
    monkeypatch.setenv("AFTERWORD_MODEL", "none")
    harness.mount(command=stand_in.command(), home="/srv/library")
    (hello,) = stand_in.received()
    assert hello["cwd"] == str(home.resolve())
    assert hello["env"]["AFTERWORD_HOME"] == "/srv/library"
    assert hello["env"]["AFTERWORD_MODEL"] == "none"
    assert hello["env"]["DSH_HOME"] == str(harness.dsh_home)
    assert not [name for name in hello["env"] if name.startswith(("DEEPSEEK", "PYTEST"))]


def test_a_disabled_row_starts_nothing(harness, stand_in):
    harness.mount(command=stand_in.command(), enabled=False)
    assert "memory_read" not in harness.run("Hello").requests[0].tool_names
    assert stand_in.received() == []


def test_no_rules_and_no_notices_leave_the_request_as_it_was(harness, stand_in):
    bare = harness.run("quiet").requests[0]
    harness.mount(command=stand_in.command(rules=""))
    turn = harness.run("quiet")
    assert (turn.requests[0].system_text, turn.notices) == (bare.system_text, [])
    assert len(stand_in.received("step")) == 1
    assert stand_in.received("delivered") == []


def test_the_current_directory_is_sent(harness, stand_in, tmp_path):
    harness.mount(command=stand_in.command())
    harness.run("Two", session_id=harness.run("One").session_id, cwd=tmp_path)
    folders = [step["session"]["cwd"] for step in stand_in.params("step")]
    assert folders == [str(harness.cwd), str(tmp_path.resolve())]


def test_a_steer_is_sent_only_if_it_is_the_persons(harness, stand_in):
    def steer(text, kind):
        return lambda request: harness.steer(request.session_id, text, kind=kind) or "Noted."

    harness.mount(command=stand_in.command())
    turn = harness.run("One", [steer("Two", "plugin:other"), steer("Three", "user")])
    assert len(turn.requests) == 3
    assert [step["messages"][0]["text"] for step in stand_in.params("step")] == ["One", "Three"]


@pytest.mark.parametrize("action", ["reject", "cancel"])
@pytest.mark.parametrize("outermost", [False, True])
@pytest.mark.parametrize("after_others", [False, True])
def test_a_stopped_step_starts_no_work(harness, stand_in, action, outermost, after_others):
    harness.mount(command=stand_in.command())
    harness.intercept(action, outermost=outermost, after_others=after_others)
    turn = harness.run("Hello")
    harness.reset()
    assert turn.finish_reason == {"reject": "blocked", "cancel": "aborted"}[action]
    assert [message["method"] for message in stand_in.received()] == ["hello", "turn_end"]


def test_cancelling_ends_the_wait_and_delivers_nothing(harness, stand_in):
    harness.mount(command=stand_in.command(step_timeout_ms=3_600_000))
    session_id = harness.new_session()

    def cancel():
        wait_until(lambda: stand_in.received("step"), "the step")
        harness.cancel(session_id)

    person = threading.Thread(target=cancel)
    person.start()
    turn = harness.run("slow", session_id=session_id)
    person.join(60)
    assert (turn.finish_reason, turn.notices) == ("aborted", [])

    later = harness.run("Again", session_id=session_id)
    assert [notice.text for notice in later.notices] == ["Recalled for: Again"]
    assert stand_in.params("delivered") == [{"request": stand_in.received("step")[1]["id"]}]


def test_the_reminder_is_asked_for_once_a_turn(harness, stand_in):
    harness.mount(command=stand_in.command(remind=True))
    turn = harness.run("One", [ToolCall("memory_read")])
    again = harness.run("Two", session_id=turn.session_id)
    assert turn.summaries == again.summaries == [FOUND, "Save: reminder"]
    assert again.requests[-1].user_texts[-1] == "Save what you found."
    asked = [(params["turn"], params["used_tools"]) for params in stand_in.params("stopping")]
    assert asked == [(1, True), (2, False)]


def test_a_failed_reminder_is_silent(harness, stand_in):
    harness.mount(command=stand_in.command(stopping="crash"))
    turn = harness.run("Hello", ["The answer."])
    assert (turn.summaries, turn.final_response) == ([FOUND], "The answer.")


def test_goal_rounds_are_sent_but_not_the_completion(harness, stand_in):
    def complete(_request):
        goal = stand_in.params("step")[-1]["messages"][0]["goal"]
        arguments = {"goal_id": goal["id"], "revision": goal["revision"], "action": "complete"}
        return ToolCall("update_goal", arguments)

    harness.mount(command=stand_in.command())
    rounds = harness.play_goal('Ship "it"', 2, ["Working.", complete, "Shipped."])
    assert [turn.summaries for turn in rounds] == [[FOUND], [FOUND]]
    assert "goal_complete" in rounds[1].requests[-1].user_text
    goals = [m["goal"] for step in stand_in.params("step")[1:] for m in step["messages"]]
    assert [(g["revision"], g["round"], g["objective"]) for g in goals] == [
        (1, 1, 'Ship "it"'),
        (1, 2, 'Ship "it"'),
    ]


def test_a_subagent_has_tools_and_recall_but_no_reminder(harness, stand_in):
    harness.mount(command=stand_in.command())
    parent = harness.new_session()

    def reply(request):
        is_task = request.session_id != parent and not request.tool_results
        return ToolCall("memory_read") if is_task else "Done."

    task = ToolCall("subagent", {"description": "Look", "prompt": "Look around"})
    harness.run("Delegate", [task, *[reply] * 5], session_id=parent)
    (call,) = wait_until(lambda: stand_in.params("tool"), "the subagent's call")
    harness.turns(call["session"]["id"], 1)
    harness.reset()
    assert (call["session"]["subagent"], call["session"]["root"]) == (True, parent)
    assert call["session"] in [end["session"] for end in stand_in.params("turn_end")]
    assert {params["session"]["id"] for params in stand_in.params("stopping")} == {parent}
    _, step = stand_in.params("step")
    assert list(inputs_of(step["messages"][0], session_of(step))) == [
        SubagentTask(step["messages"][0]["id"], "Look around")
    ]
    assert step["session"] == call["session"]


def test_a_compaction_is_reported(harness, stand_in):
    harness.mount(command=stand_in.command())
    session_id = harness.run("Hello").session_id
    harness.compact(session_id)
    harness.reset()
    assert [params["session"]["id"] for params in stand_in.params("compacted")] == [session_id]


def test_slash_commands_keep_their_input_out_of_the_log(harness, stand_in):
    harness.mount(command=stand_in.command())
    session_id = harness.new_session()
    done = harness.command("/memory two words", session_id)
    refused = harness.command("/memory refuse", session_id)
    assert (done.text, done.failed, refused.failed) == ("Did: two words", False, True)
    harness.run("Hello", session_id=session_id)
    runs = [e for e in harness.turns(session_id, 1)[0].events if e["type"] == "command/run"]
    assert len(runs) == 2
    assert "two words" not in json.dumps(runs)
    assert UNCONFIRMED in harness.command("/memory crash", session_id).text


@pytest.mark.parametrize("command", [["/nowhere/python"], [], ["bad\0name"]])
def test_a_missing_engine_costs_one_notice_a_turn(harness, command):
    harness.mount(command=command)
    turn = harness.run("One", [lambda request: harness.steer(request.session_id, "Two") or "OK."])
    assert (turn.finish_reason, len(turn.requests)) == ("completed", 2)
    assert [notice.text for notice in turn.notices] == [
        f"{UNAVAILABLE} (the engine could not be started). "
        "Nothing was recalled and no save is confirmed."
    ]
    assert harness.run("Three", session_id=turn.session_id).summaries == [UNAVAILABLE]


@pytest.mark.parametrize("fault", ["crash", "endless line", "endless lines", "error", *MALFORMED])
def test_a_failure_costs_one_notice_and_the_next_turn_recalls(harness, stand_in, fault):
    harness.mount(command=stand_in.command())
    turn = harness.run(fault, ["The answer."])
    assert (turn.summaries, turn.final_response) == ([UNAVAILABLE], "The answer.")
    assert "\n" not in turn.notices[0].text
    assert ("The library is locked." in turn.notices[0].text) == (fault == "error")
    assert stand_in.received("stopping") == []
    assert harness.run("noise", session_id=turn.session_id).summaries == [FOUND]


def host_call(fault):
    return ToolCall("job_list", {"do": fault})


def test_a_failure_at_a_call_costs_only_that_injection(harness, stand_in):
    harness.mount(command=stand_in.command(**CALLS))
    script = [
        host_call(x) for fault in ("error", "crash", "huge text") for x in (fault, "the next")
    ]
    turn = harness.run("quiet", [*script, "The answer."])
    assert (turn.summaries, turn.final_response) == ([UNAVAILABLE, *[FOUND] * 3], "The answer.")
    # The engine cannot know whether a prompt that it missed said `/nomem`.
    assert harness.run("error", [host_call("the next")]).summaries == [UNAVAILABLE]


def test_calls_do_not_wait_for_a_late_engine_until_it_has_answered(harness, stand_in):
    harness.mount(command=stand_in.command(**CALLS, step_timeout_ms=1000))
    script = [
        host_call("slow"),
        host_call("skipped"),
        ToolCall("memory_read"),
        host_call("the next"),
    ]
    assert harness.run("quiet", script).summaries == [UNAVAILABLE, FOUND]
    calls = [step["messages"][0]["arguments"]["do"] for step in stand_in.params("step")[1:]]
    assert calls == ["slow", "the next"]


def test_a_failure_costs_the_question_and_not_the_command(harness, stand_in):
    require_program("bwrap")
    command = stand_in.command(asks_before=["bash"], step_timeout_ms=1000)
    harness.mount(command=command, interactive=True)
    harness.answer_approvals("rejected")
    faults = ("none", "slow", "error", "no result", "crash")
    script = [
        ToolCall("bash", {"description": "Run", "command": f"echo ran # {x}"}) for x in faults
    ]
    refused, *results = harness.run("quiet", script).tool_results
    assert "rejected" in refused
    assert [x.strip() for x in results] == ["ran"] * 4


def test_logs_hold_only_categories(harness, stand_in):
    harness.mount(command=stand_in.command())
    harness.run("error")
    harness.run("crash")
    assert [line for line in harness.logs() if "afterword" in line] == [
        "afterword: the engine stopped"
    ]


def test_a_hung_engine_is_replaced(harness, stand_in):
    harness.mount(command=stand_in.command(step_timeout_ms=300))
    turns = [harness.run("hang") for _ in range(3)]
    assert [turn.summaries for turn in turns] == [[UNAVAILABLE]] * 3
    wait_until(lambda: gone(stand_in.received()[0]["pid"]), "the hung engine to end")
    assert harness.command("/memory look").text == "Did: look"


def test_a_hung_engine_does_not_outlive_the_harness(new_harness, stand_in):
    harness = new_harness()
    harness.mount(command=stand_in.command(step_timeout_ms=300))
    harness.run("hang")
    harness.stop()
    assert wait_until(lambda: gone(stand_in.received()[0]["pid"]), "the hung engine to end")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"hello": "error"}, "The library is locked"), ({"protocol": 2}, "does not match")],
)
def test_an_engine_that_cannot_start_is_retried_with_back_off(harness, stand_in, options, cause):
    harness.mount(command=stand_in.command(**options))
    session_id = harness.new_session()
    turns = [harness.run("Hello", session_id=session_id) for _ in range(8)]
    assert all(cause in turn.notices[0].text for turn in turns)
    assert 2 <= len(stand_in.received("hello")) < 8
    assert stand_in.received("step") == []


@pytest.mark.parametrize("fault", ["slow", "crash", "no result"])
@pytest.mark.parametrize("tool", ["memory_read", "memory_write"])
def test_only_an_unanswered_write_is_unconfirmed(harness, stand_in, tool, fault):
    timeout = {"tool_timeout_ms": 200} if fault == "slow" else {}
    harness.mount(command=stand_in.command(**timeout))
    turn = harness.run("Hello", [ToolCall(tool, {"do": fault}), "The answer."])
    (result,) = turn.tool_results
    assert (UNCONFIRMED if tool == "memory_write" else UNAVAILABLE) in result
    assert turn.final_response == "The answer."


def test_a_refused_write_is_an_error_and_not_unconfirmed(harness, stand_in):
    harness.mount(command=stand_in.command())
    calls = [ToolCall("memory_write", {"do": fault}) for fault in ("refuse", "error")]
    assert harness.run("Hello", calls).tool_results == [
        "Error: Did: refuse",
        f"Error: {UNAVAILABLE} (The library is locked. Import its key).",
    ]


def test_a_late_hello_falls_back_on_the_installed_manifest(harness, stand_in, home, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(home))
    install.install(MANIFEST | {"rules": "Installed rules.", "step_timeout_ms": 200})
    module = home / "afterword-plugin" / "index.js"
    harness.mount(command=stand_in.command(hello="hang"), module=module)
    turn = harness.run("Hello")
    assert "Installed rules." in turn.requests[0].system_text
    assert "memory_write" in turn.requests[0].tool_names
    assert turn.summaries == [UNAVAILABLE]


def test_the_rig_can_pass_for_a_ui(harness, stand_in):
    harness.mount(command=stand_in.command(), interactive=True)
    assert stand_in.params("hello")[0]["interactive"] is True


@pytest.mark.parametrize("version", [runtimes.CURRENT, "0.1.5rc1"])
def test_headless_has_everything_in_its_first_request(new_harness, stand_in, version):
    harness = new_harness(version=version)
    install_with(harness, stand_in.command())
    run = harness.run_headless("Hello", ["The answer."])
    (request,) = run.requests
    assert run.final_response == "The answer."
    assert "Stand-in rules" in request.system_text
    assert "memory_read" in request.tool_names
    assert "Recalled for: Hello" in request.user_texts
    assert stand_in.params("hello")[0]["interactive"] is False
    wait_until(lambda: gone(stand_in.received()[0]["pid"]), "the engine to end")
    assert stand_in.received()[-1]["method"] == "turn_end"


@pytest.mark.parametrize("version", [runtimes.CURRENT, "0.1.5rc1"])
def test_the_web_profile_is_interactive(new_harness, stand_in, version):
    harness = new_harness(version=version)
    install_with(harness, stand_in.command())
    with harness.web():
        hello = wait_until(lambda: stand_in.received("hello"), "the engine to start")[0]
    assert hello["params"]["interactive"] is True
    wait_until(lambda: gone(hello["pid"]), "the engine to end after the Harness was killed")


def test_a_custom_profile_is_told_by_its_rows_and_not_its_name(new_harness, stand_in):
    harness = new_harness(profile="desk")
    install_with(harness, stand_in.command())
    bundles = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-sdk-app"]
    package = harness.dsh_home / "profiles" / "desk" / "package.json"
    package.parent.mkdir(parents=True)
    package.write_text(json.dumps({"dsh": {"profile": {"bundles": bundles}}}), encoding="utf-8")
    assert harness.run("Hello").summaries == [FOUND]
    assert stand_in.params("hello")[0]["interactive"] is False


@pytest.mark.parametrize("version", runtimes.OLDER)
def test_older_releases(new_harness, stand_in, version):
    harness = new_harness(version=version)
    install_with(harness, stand_in.command(remind=True))
    turn = harness.run("Hello", [ToolCall("memory_write", {"do": "save"})])
    assert "Stand-in rules" in turn.requests[0].system_text
    assert "Recalled for: Hello" in turn.requests[0].user_text
    assert (turn.summaries, turn.tool_results) == ([FOUND, "Save: reminder"], ["Did: save"])
    assert harness.command("/memory look", turn.session_id).text == "Did: look"
    crashed = harness.run("crash", session_id=turn.session_id)
    assert (crashed.summaries[0], crashed.finish_reason) == (UNAVAILABLE, "completed")
    assert stand_in.params("hello")[0]["interactive"] is False
    assert stand_in.params("step")[0]["session"]["cwd"] == str(harness.cwd)
    assert {"delivered", "turn_end"} <= {message["method"] for message in stand_in.received()}


def test_a_session_with_notices_resumes_after_uninstall(new_harness, stand_in):
    harness = new_harness()
    install_with(harness, stand_in.command(remind=True))
    session_id = harness.run("Hello").session_id
    harness.stop()
    install.uninstall()
    harness.resume(session_id)
    turn = harness.run("Again", session_id=session_id)
    assert (turn.finish_reason, turn.notices) == ("completed", [])
    assert "Recalled for: Hello" in turn.requests[0].user_texts
