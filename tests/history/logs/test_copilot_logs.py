"""Copilot CLI's logs: whose words are whose, commands that go on, dialogs and gaps."""

import math

import pytest
from support.history import TURNS
from support.host_logs import CopilotLog
from support.logs import calls, gaps, outline, said, spoken

from afterword.history.logs import read_log
from afterword.history.logs.discovery import logs_of
from afterword.history.logs.reader import header_of
from afterword.history.logs.tail import read_tail


@pytest.fixture
def log(home):
    return CopilotLog(home)


def read(log):
    return list(read_log(log.write()))


def test_only_what_was_typed_is_the_persons(log):
    log.prompt("[[PLAN]] Plan it")
    log.prompt("A skill's text", source="skill-pdf")
    log.prompt("Go on", isAutopilotContinuation=True)
    log.prompt("Use tabs", delivery="steering")
    log.add("session.compaction_complete", summaryContent="A summary")
    log.add("hook.end", hookType="agentStop", output={"decision": "block", "reason": "Save it"})
    log.prompt("Save it", delivery="queued")
    log.add("session.task_complete", summary="Planned.")
    turns = read_tail(log.write(), header_of(log.path), math.inf).turns
    assert [outline(turn) for turn in turns] == [["Plan it", "Use tabs", "Planned."]]
    log.prompt("Save it", delivery="queued")
    assert outline(read(log)) == ["|", "Plan it", "Use tabs", "Planned.", "|", "Save it"]


def test_subagents_and_the_persons_own_commands_are_left_out(log):
    log.prompt("A task")["agentId"] = "a1"
    log.add("assistant.message", content="Found.", parentToolCallId="c1")
    log.add("tool.user_requested", toolCallId=f"call-{len(log.rows) + 1}")
    log.shell("cat diary", "x", 0)
    assert read(log)[1:] == []
    log.turns(TURNS).rows[0]["data"]["detachedFromSpawningParentSessionId"] = "s0"
    assert [(x.is_subagent, x.parent) for x in read(log)] == [(True, "s0")]


def test_messages_follow_the_folder_and_the_branch(log):
    log.prompt("One")
    log.add("session.context_changed", cwd="/srv/demo/web", branch="fix")
    log.prompt("Two")
    log.add("session.resume", context={"cwd": "/srv/demo"})
    log.prompt("Three")
    contexts = [(x.cwd, x.branch) for x in said(read(log))]
    assert contexts == [("/srv/demo", "main"), ("/srv/demo/web", "fix"), ("/srv/demo", None)]


def test_outcomes(log):
    running = "<command with shellId: 4 is still running after 30 seconds. Use read_bash.>"
    log.call("bash", {"command": "make slow"}, f"error: early\n{running}")
    log.call("read_bash", {"shellId": "4"}, "<exited with exit code 2>")
    log.call("bash", {"command": "make endless"}, running)
    log.call("bash", {"command": "make new"}, "", shellExecution={"exitCode": 0})
    log.call("bash", {"command": "make denied"}, "Permission denied", "denied")
    log.call("edit", {"path": "denied.py"}, "Permission denied", "denied")
    log.call("edit", {"path": "a.py"}, "No match", "failure")
    log.call("str_replace_editor", {"command": "view", "path": "read.py"}, "x")
    log.call("apply_patch", "*** Begin Patch\n*** Update File: b.py\n*** End Patch", "Done")
    items = read(log)
    assert calls(items) == [
        ("make slow", "failed"),
        ("make endless", "unknown"),
        ("make new", "ok"),
        ("make denied", "unknown"),
        ("denied.py", "unknown"),
        ("a.py", "failed"),
        ("b.py", "ok"),
    ]
    assert items[2].output.strip() == "error: early"


def test_dialogs(log):
    log.call("ask_user", {"question": "Which?", "choices": ["Tabs"]}, "User selected: Tabs")
    log.call("ask_user", {"message": "Why?"}, "User skipped question")
    rejection = "Plan not approved. User feedback:\n\nLess.\n\nPlease update the plan based on it."
    log.call("exit_plan_mode", {"summary": "Rewrite all."}, rejection)
    refusal = "The user rejected this tool call. User feedback: Never clean."
    log.call("bash", {"command": "make clean"}, refusal, "rejected")
    items = read(log)
    assert calls(items) == [("make clean", "refused")]
    assert spoken(items) == [
        ("assistant", "Which?"),
        ("user", "Tabs"),
        ("assistant", "Rewrite all."),
        ("user", "Less."),
        ("user", "Never clean."),
    ]


def test_what_is_unknown_or_malformed_is_a_gap(log):
    log.add("session.teleport")
    log.add("user.message", content=["a", "list"])
    log.add("tool.execution_start", toolName="bash")
    log.add("tool.execution_start", toolCallId="b")
    log.add("tool.execution_start", toolName="bash", toolCallId="c")
    assert [x.reason for x in gaps(read(log))] == ["unknown event", *["malformed row"] * 4]
    log.turns(TURNS).rows[0]["data"]["version"] = 2
    assert [x.reason for x in read(log)[1:]] == ["unsupported format"]


def test_the_agents_own_files_are_no_logs(log):
    own = log.write().parent / "files" / "data.jsonl"
    own.parent.mkdir()
    own.write_text("{}", "utf-8")
    assert list(logs_of("copilot")) == [log.path]
