import json

import pytest
from support.logs import (
    calls,
    codex_fork,
    codex_rows,
    gaps,
    identities,
    outline,
    said,
    spoken,
    write_rows,
)

from afterword.history.logs import Call, Rewind, read_log
from afterword.history.logs.tail import read_tail

TURNS = [("yes", "Done."), ("yes", "Done.")]


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


@pytest.mark.parametrize("turn_ids", [True, False])
def test_every_form_gives_the_same_messages(read, turn_ids):
    old, new, both = (
        read(codex_rows(TURNS, form=form, turn_ids=turn_ids)) for form in ("old", "new", "both")
    )
    assert old == new == both


def test_a_session_resumed_in_the_new_form_keeps_a_repeated_message(read):
    rows = codex_rows(TURNS[:1], form="old", turn_ids=False) + codex_rows(TURNS[:1])[1:]
    assert len(set(identities(read(rows)))) == 4


@pytest.mark.parametrize("options", [{}, {"form": "old"}, {"form": "old", "turn_ids": False}])
def test_a_fork_of_a_fork_repeats_its_ancestors_keys(read, options):
    parent = codex_rows(TURNS, **options)
    child = codex_fork(parent, TURNS[:1], session="child", **options)
    items = read(codex_fork(child, TURNS[:1], session="grandchild", **options))
    assert (items[0].session, items[0].parent) == ("grandchild", "child")
    assert identities(items)[:4] == identities(read(parent))
    assert identities(items)[:6] == identities(read(child))
    assert len(set(identities(items))) == 8


def test_a_fork_and_its_parent_can_go_on_with_the_same_words(read):
    fork = codex_fork(codex_rows(TURNS[:1]), TURNS[:1])
    assert len({*identities(read(fork)), *identities(read(codex_rows(TURNS)))}) == 6


def test_replayed_messages_keep_the_time_of_their_turn(read):
    parent = codex_rows(TURNS)
    assert said(read(codex_fork(parent, [])))[2].time == said(read(parent))[2].time


def test_a_message_typed_mid_turn_starts_no_turn(read):
    rows = codex_rows(TURNS[:1], form="old")
    rows.insert(4, event("user_message", message="no, wait"))
    assert outline(read(rows)) == ["|", "yes", "no, wait", "Done."]


def test_context_and_hook_prompts_are_not_the_persons(read):
    editor = "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\ngo"
    rows = codex_rows([(editor, "Done.")])
    rows += [
        {"type": "response_item", "payload": {"role": "user", "content": "# AGENTS.md"}},
        event("item_completed", item={"type": "HookPrompt", "fragments": [{"text": "Save."}]}),
        event("agent_reasoning", text="Hm."),
    ]
    items = read(rows)
    assert (outline(items), gaps(items)) == (["|", "go", "Done."], [])


def test_only_unknown_rows_are_reported(read):
    rows = [{"type": "a", "payload": {}}, event("b"), event("item_completed", item={"type": "C"})]
    assert [gap.detail for gap in read(rows)] == ["a", "event_msg/b", "item_completed/C"]


def test_replies_in_no_known_form_are_reported(read):
    rows = [row for row in codex_rows(TURNS) if row["type"] != "event_msg"]
    assert [gap.reason for gap in gaps(read(rows))] == ["unsupported format"]


def test_a_rollout_without_its_header_is_still_read(read):
    items = read(codex_rows(TURNS)[1:])
    assert (items[0].host, items[0].cwd) == ("codex", None)
    assert said(items) == said(read(codex_rows(TURNS)))


def test_the_tail_of_a_rollout_without_a_header_reads_each_message_once(tmp_path):
    rows = codex_rows([("Which port?", "8443.")], form="old", turn_ids=False)
    path = write_rows(tmp_path / "log.jsonl", [x for x in rows if x["type"] == "event_msg"])
    header, *items = read_log(path)
    assert read_tail(path, header, 0).turns == [said(items)]


def call(tool, call_id="c1", **arguments):
    fields = {"name": tool, "call_id": call_id, "arguments": json.dumps(arguments)}
    return {"type": "response_item", "payload": {"type": "function_call", **fields}}


def output(text, call_id="c1"):
    fields = {"type": "function_call_output", "call_id": call_id, "output": text}
    return {"type": "response_item", "payload": fields}


def chunk(status, printed="", call_id="c1"):
    return output(
        f"Chunk ID: 1\nWall time: 1.0 seconds\nProcess {status}\nOutput:\n{printed}", call_id
    )


def within_a_turn(*rows):
    turn = codex_rows(TURNS[:1])
    return [*turn[:4], *rows, *turn[4:]]


MAKE = call("exec_command", cmd="make")
RUNNING = chunk("running with session ID 7", "error: one")
PATCH = "*** Begin Patch\n*** Add File: a.py\n+content\n*** Update File: b.py\n*** End Patch"


@pytest.mark.parametrize(
    ("rows", "outcome"),
    [
        ([MAKE, chunk("exited with code 0", "Process exited with code 1")], "ok"),
        ([MAKE, chunk("exited with code 2")], "failed"),
        ([MAKE, RUNNING], "unknown"),
        ([MAKE, RUNNING, event("exec_command_end", call_id="c1", exit_code=1)], "failed"),
        ([MAKE, output("exec command rejected by user")], "refused"),
        ([MAKE, event("exec_command_end", call_id="c1", status="declined")], "unknown"),
        ([MAKE, output("aborted by user after 3.0s")], "unknown"),
        ([call("shell_command", command="make"), output("Exit code: 1\nOutput:\nx")], "failed"),
        (
            [
                call("shell", command=["bash", "-lc", "make"]),
                output('{"output":"","metadata":{"exit_code":0}}'),
            ],
            "ok",
        ),
    ],
)
def test_a_commands_outcome_in_each_form(read, rows, outcome):
    assert calls(read(within_a_turn(*rows))) == [("make", outcome)]


def test_a_polled_command_has_all_that_it_printed(read):
    poll = call("write_stdin", "c2", session_id=7, chars="")
    items = read(
        within_a_turn(MAKE, RUNNING, poll, chunk("exited with code 1", "error: two", "c2"))
    )
    (command,) = (item for item in items if isinstance(item, Call))
    assert (command.outcome, command.output.split()) == (
        "failed",
        ["error:", "one", "error:", "two"],
    )


@pytest.mark.parametrize(("source", "kept"), [("agent", [("ls", "ok")]), ("user_shell", [])])
def test_a_command_without_a_call_is_read_unless_the_person_ran_it(read, source, kept):
    item = {"type": "CommandExecution", "id": "c1", "command": ["zsh", "-lc", "ls"], "exit_code": 0}
    rows = within_a_turn(event("item_completed", item=item | {"source": source}))
    assert calls(read(rows)) == kept


@pytest.mark.parametrize(
    "patching",
    [
        call("exec_command", cmd=f"apply_patch <<'EOF'\n{PATCH}\nEOF"),
        call("shell", command=["apply_patch", PATCH]),
        {
            "type": "response_item",
            "payload": {"type": "custom_tool_call", "name": "apply_patch", "call_id": "c1"}
            | {"input": PATCH},
        },
    ],
)
def test_a_patch_gives_its_paths_once(read, patching):
    end = event("patch_apply_end", call_id="c1", success=True, changes={"/srv/demo/a.py": {}})
    assert calls(read(within_a_turn(patching, end))) == [("a.py", "ok"), ("b.py", "ok")]


def test_a_malformed_call_is_a_gap_and_the_turn_is_kept(read):
    broken = call("exec_command")
    broken["payload"]["arguments"] = '{"cmd": "ls'
    items = read(within_a_turn(broken, MAKE))
    assert [gap.reason for gap in gaps(items)] == ["malformed row"]
    assert (outline(items), calls(items)) == (["|", "yes", "Done."], [("make", "unknown")])


def test_an_answer_is_the_persons_and_a_plan_the_assistants(read):
    asking = call("request_user_input", questions=[{"id": "q", "question": "Which?"}])
    answer = output(json.dumps({"answers": {"q": {"answers": ["A", "user_note: by fifty"]}}}))
    plan = event("item_completed", item={"type": "Plan", "text": "# Plan"})
    assert spoken(read(within_a_turn(asking, answer, plan)))[1:4] == [
        *(("assistant", "Which?"), ("user", "A\nby fifty"), ("assistant", "# Plan"))
    ]


def test_each_rollback_counts_the_remaining_turns(read):
    back = event("thread_rolled_back", num_turns=1)
    items = read([*codex_rows(TURNS), back, back, back])
    assert [item.count for item in items if isinstance(item, Rewind)] == [2, 4]


@pytest.mark.parametrize(("source", "is_scripted"), [("cli", False), ("exec", True)])
def test_the_header_gives_the_branch_and_whether_a_script_ran_it(read, source, is_scripted):
    rows = codex_rows(TURNS)
    rows[0]["payload"] |= {"source": source, "git": {"branch": "tax"}}
    assert {(x.branch, x.is_scripted) for x in said(read(rows))} == {("tax", is_scripted)}
