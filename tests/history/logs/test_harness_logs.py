import json

import pytest
from support.logs import HARNESS_LOGS, calls, gaps, harness_rows, outline, said, spoken

from afterword.history.logs import LogGap, SessionHeader, find_logs, harness_items, read_log

TURNS = [("use nox", "Done.")]


def recorded(version, session):
    (path,) = find_logs(HARNESS_LOGS / version / "--srv-demo--" / session)
    return list(read_log(path))


def test_recorded_logs_have_no_gaps():
    paths = list(find_logs(HARNESS_LOGS))
    assert len(paths) == 10
    assert [gap for path in paths for gap in gaps(read_log(path))] == []


@pytest.mark.parametrize("version", ["v0", "v3", "v4"])
def test_each_format_gives_a_streamed_reply_once(version):
    items = recorded(version, "plain-turn")
    assert items[0] == SessionHeader("dsh", "plain-turn", "/srv/demo")
    assert outline(items)[:3] == [
        "|",
        "Which package manager do we use?",
        "This project uses pnpm.",
    ]


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_tool_output_injections_and_subagent_reports_are_left_out(version):
    assert outline(recorded(version, "tool-and-injection")) == [
        *("|", "When do we deploy?", "We deploy on Fridays.", "Saved. We deploy on Fridays."),
    ]
    assert outline(recorded(version, "subagent-parent")) == [
        *("|", "How many test files are there?", "I asked a subagent."),
        *("|", "Three test files."),
    ]


def test_a_compaction_summary_is_left_out():
    prompts = [item.text for item in said(recorded("v4", "compacted")) if item.role == "user"]
    assert prompts == ["Explain the release steps.", "Who approves?", "Thanks."]


def test_a_subagent_names_its_parent():
    (header,) = recorded("v4", "162c0cb1-2f75-4d8d-86fb-16c408bfe36e")
    assert (header.is_subagent, header.parent) == (True, "subagent-parent")


def test_live_events_equal_the_logs_rows(read):
    rows = harness_rows(TURNS)
    assert [item for event in rows[1:] for item in harness_items(event)] == read(rows)[1:]


def test_a_fork_or_migration_keeps_the_messages(read):
    header, *events = harness_rows(TURNS, version=3)
    fork = header | {"id": "s2", "version": 4, "parentSession": "s1", "isSeeded": True}
    items = read([fork, *(event | {"seq": event["seq"] + 5} for event in events)])
    assert items[0].parent == "s1"
    assert said(items) == said(read([header, *events]))


def test_goal_rounds_and_reasoning_are_left_out(read):
    rows = harness_rows(TURNS)
    rows[2]["data"]["source"] = {"kind": "goal"}
    rows[3]["data"]["message"]["content"].insert(0, {"type": "reasoning", "text": "Hm."})
    assert outline(read(rows)) == ["|", "Done."]


def test_a_newer_format_is_reported(read):
    header, gap = read(harness_rows(TURNS, version=5))
    assert header.session == "s1"
    assert gap == LogGap("unsupported format", "Harness format 5; 0, 3, 4 can be read", 1)


def test_a_log_without_its_header_is_reported(read):
    (gap,) = read(harness_rows(TURNS)[1:])
    assert gap.reason == "unsupported format"


@pytest.mark.parametrize("event", [{}, {"type": "user/message"}, {"type": "assistant/message"}])
def test_a_live_event_of_another_shape_is_a_gap(event):
    assert [gap.reason for gap in harness_items(event)] == ["malformed row"]


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_a_recorded_command_has_its_outcome(version):
    assert calls(recorded(version, "tool-and-injection")) == [("cat notes.txt", "ok")]


def calling(tool, arguments, output, is_error=False):
    call = {"callId": "c1", "name": tool, "arguments": json.dumps(arguments)}
    result = {
        "toolCallId": "c1",
        "isError": is_error,
        "content": [{"type": "text", "text": output}],
    }
    rows = harness_rows(TURNS)
    rows[3:3] = [{"type": "tool/call", "data": call}]
    rows[4:4] = [{"type": "tool/result", "data": {"message": result}}]
    return rows


@pytest.mark.parametrize(
    ("output", "is_error", "outcome"),
    [
        ("[stderr]\nNo rule\n[exit code: 2]", False, "failed"),
        (
            "[stderr]\nNo rule\n[exit code: 2]\n\n(Omitted 14513 bytes. Full formatted result "
            "stored at: /tmp/bash.txt. Use read with offset/limit.)",
            False,
            "failed",
        ),
        ("started background job b1", False, "unknown"),
        ('Error: the user rejected tool "bash"', True, "refused"),
    ],
)
def test_a_commands_outcome(read, output, is_error, outcome):
    assert calls(read(calling("bash", {"command": "make"}, output, is_error))) == [
        ("make", outcome)
    ]


def test_answers_and_feedback_on_a_plan_are_the_persons(read):
    answers = json.dumps({"answers": [{"id": "q", "selected": [], "custom": "Neither"}]})
    rows = calling("ask_user_question", {"questions": [{"id": "q", "question": "Which?"}]}, answers)
    assert spoken(read(rows))[1:3] == [("assistant", "Which?"), ("user", "Neither")]
    feedback = "Error: The user chose to keep planning; their feedback: smaller"
    rows = calling("exit_plan_mode", {"plan": "# Plan"}, feedback, is_error=True)
    assert spoken(read(rows))[1:3] == [("assistant", "# Plan"), ("user", "smaller")]
