import pytest
from support.logs import (
    Transcript,
    calls,
    claude_queued,
    claude_rows,
    gaps,
    identities,
    outline,
    said,
    spoken,
)

from afterword.history.logs import Rewind

TURNS = [("use nox", "Done.")]


def user(content, **fields):
    return {"type": "user", "uuid": "u9", "message": {"content": content}, **fields}


def assistant(content, **message):
    return {"type": "assistant", "uuid": "a9", "message": {"content": content, **message}}


def test_a_message_typed_mid_turn_is_kept_and_starts_no_turn(read):
    prompt, reply = claude_rows(TURNS)
    items = read([prompt, claude_queued("no, keep the old endpoint"), reply])
    assert outline(items) == ["|", "use nox", "no, keep the old endpoint", "Done."]


def test_queued_messages_without_ids_have_keys_of_their_own(read):
    def rows(session):
        prompt, reply = claude_rows(TURNS, session=session)
        return [prompt, claude_queued("no"), claude_queued("no"), reply, claude_queued("no")]

    first = identities(read(rows("s1")))
    assert len({*first, *identities(read(rows("s2")))}) == 10
    fork = [{"type": "summary"}, *(row | {"sessionId": "fork"} for row in rows("s1"))]
    assert identities(read(fork)) == first


def test_a_fork_with_new_ids_keeps_the_keys(read):
    rows = claude_rows(TURNS)
    fork = [
        row | {"uuid": f"new{n}", "forkedFrom": {"sessionId": "s1", "messageUuid": row["uuid"]}}
        for n, row in enumerate(rows)
    ]
    assert read(fork)[0].parent == "s1"
    assert identities(read(fork)) == identities(read(rows))


@pytest.mark.parametrize(
    "row",
    [
        user("x", isMeta=True),
        user("x", isSidechain=True),
        user("x", isCompactSummary=True),
        user("x", origin={"kind": "task-notification"}),
        user([{"type": "tool_result", "content": "x"}]),
        user([{"type": "image", "source": {}}]),
        user("[Request interrupted by user for tool use]"),
        user("<bash-stdout>x</bash-stdout><bash-stderr></bash-stderr>"),
        assistant([{"type": "thinking", "thinking": "x"}, {"type": "tool_use"}]),
        assistant("No response requested.", model="<synthetic>"),
        claude_queued("x", commandMode="task-notification"),
        claude_queued("x", origin={"kind": "peer"}),
        {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": "x"}},
        {"type": "system", "subtype": "compact_boundary"},
    ],
)
def test_rows_that_nobody_said_are_skipped_silently(read, row):
    items = read([row, *claude_rows(TURNS), row])
    assert outline(items) == ["|", *TURNS[0]]
    assert not items[0].is_subagent
    assert not gaps(items)


def test_only_bookkeeping_gives_nothing(read):
    assert read([{"type": "summary", "summary": "x"}, {"type": "file-history-snapshot"}]) == []


def test_the_header_has_the_directory_that_the_session_began_in(read):
    prompt, reply = claude_rows(TURNS)
    assert read([prompt, reply | {"cwd": "/srv/demo/docs"}])[0].cwd == "/srv/demo"


def test_words_after_a_slash_command_are_the_persons_without_markup(read):
    log = Transcript()
    log.user("<command-name>/model</command-name>\n<command-args>opus</command-args>")
    words = "add a walrus export, it must stream and never buffer"
    log.turn(f"<command-args>{words}</command-args>")
    assert outline(read(log.rows)) == ["|", words, "Done."]


def test_words_typed_into_dialogs_are_the_persons_and_other_output_is_not(read):
    log, answer = Transcript(), "Neither, use Beanstalk because ops runs it"
    log.user("Add a queue")
    log.result(
        log.use("AskUserQuestion"), f'User has answered your questions: "Which?"="{answer}".'
    )
    log.refuse(log.use("Bash", command="rm -r fixtures"), "never delete the pelican fixtures")
    log.result(log.use("Read"), 'User has answered your questions: "Push?"="Always".')
    log.run(
        "cat notes", error="The user doesn't want to proceed with this tool use, the user said: x"
    )
    items = read(log.rows)
    assert spoken(items) == [
        *(("user", "Add a queue"), ("assistant", "Which?"), ("user", answer)),
        ("user", "never delete the pelican fixtures"),
    ]
    assert outline(items).count("|") == 1
    assert calls(items) == [("rm -r fixtures", "refused"), ("cat notes", "failed")]


def test_a_question_comes_with_what_it_said_of_the_chosen_option(read):
    options = [{"label": "A", "description": "Batch them"}, {"label": "B", "description": "Not"}]
    result = {"questions": [{"question": "How?", "options": options}], "answers": {"How?": "A"}}
    log = Transcript()
    result["annotations"] = {"How?": {"notes": "by fifty"}}
    log.result(log.use("AskUserQuestion"), toolUseResult=result)
    assert spoken(read(log.rows)) == [
        ("assistant", "How?\n- A: Batch them"),
        ("user", "A\nby fifty"),
    ]


def test_a_plan_is_the_assistants_once_and_the_feedback_on_it_the_persons(read):
    log = Transcript()
    log.result(log.use("ExitPlanMode", plan="# One"), toolUseResult={"plan": "# One"})
    log.hand_over("# Two", feedback="skip step 3")
    assert spoken(read(log.rows)) == [
        *(("assistant", "# One"), ("assistant", "# Two"), ("user", "skip step 3"))
    ]


@pytest.mark.parametrize("attached", ["never", "at once", "after an earlier reply"])
def test_a_message_sent_from_the_queue_is_read_once(read, attached):
    log = Transcript()
    log.user("Tidy it")
    call = log.use("Bash", command="ls")
    log.queue("enqueue", '{"task_id":"b1","status":"done"}')
    log.queue("enqueue", "use US spelling")
    log.queue("remove")
    if attached == "after an earlier reply":
        log.rows.append(log.rows.pop(1))
    log.result(call)
    log.rows += [claude_queued("use US spelling")] * (attached != "never")
    log.reply("Done.")
    assert outline(read(log.rows)) == ["|", "Tidy it", "use US spelling", "Done."]


@pytest.mark.parametrize("operation", ["dequeue", "popAll"])
def test_a_message_that_left_the_queue_in_another_way_was_not_sent_mid_turn(read, operation):
    log = Transcript()
    log.turn("Tidy it")
    log.queue("enqueue", "then commit")
    log.queue(operation)
    log.user("now push")
    log.queue("remove")
    log.reply("Pushed.")
    assert outline(read(log.rows)) == ["|", "Tidy it", "Done.", "|", "now push", "Pushed."]


def rewinds(items):
    return [item.count for item in items if isinstance(item, Rewind)]


@pytest.mark.parametrize("earlier_turns", [0, 1])
def test_a_prompt_beside_an_earlier_one_rewinds_all_that_followed_that(read, earlier_turns):
    log = Transcript()
    fork = log.turn("First") if earlier_turns else None
    log.turn("Second")
    log.turn("Third")
    log.parent = fork
    log.turn("Instead")
    assert rewinds(read(log.rows)) == [4]


def test_parallel_calls_compactions_and_repeated_rows_rewind_nothing(read):
    log = Transcript()
    log.user("First")
    one = log.use("Bash", command="a")
    fork, two = log.parent, log.use("Bash", command="b")
    log.result(two)
    log.parent = fork
    log.result(one)
    log.rows.append(log.rows[0])
    log.add("system", subtype="compact_boundary", parentUuid=None)
    log.user("Summary", isCompactSummary=True)
    log.user("Second", parentUuid=None)
    items = read(log.rows)
    assert (rewinds(items), calls(items)) == ([], [("a", "ok"), ("b", "ok")])


def test_a_log_whose_rows_name_no_parents_has_no_rewinds(read):
    assert rewinds(read([row | {"parentUuid": None} for row in claude_rows(TURNS * 3)])) == []


def test_a_call_that_did_not_end_or_did_not_run_has_no_outcome(read):
    log = Transcript()
    log.result(log.use("Bash", command="a"), "Command running in background with ID: b1")
    error = "<tool_use_error>Sibling tool call errored</tool_use_error>"
    log.result(log.use("Bash", command="b"), error, is_error=True)
    denied = {"permissionDecision": {"decision": "reject", "source": "config"}}
    log.result(log.use("Bash", command="c"), "It requires approval", is_error=True, **denied)
    log.use("Bash", command="d")
    assert calls(read(log.rows)) == [(command, "unknown") for command in "abcd"]


def test_a_result_can_be_logged_before_its_call(read):
    log = Transcript()
    log.result(log.use("Edit", file_path="a.py"))
    assert calls(read(log.rows[::-1])) == [("a.py", "ok")]


def test_a_detached_head_is_no_branch(read):
    log = Transcript(gitBranch="HEAD")
    log.user("First")
    log.reply("Done.", gitBranch="tax")
    assert [each.branch for each in said(read(log.rows))] == [None, "tax"]
