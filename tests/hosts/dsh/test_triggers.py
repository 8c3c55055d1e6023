"""Each recall trigger, through the real Harness and the real engine."""

import json
from pathlib import Path

import pytest
from support import harness_runtimes as runtimes
from support import recallable as known
from support.harness import ToolCall, wait_until
from support.harness_chat import history
from support.library import configure, texts
from support.past import Past
from support.programs import require_program

import afterword

FIRST_SHIM = Path(__file__).parents[2] / "fixtures" / "first-shim" / "index.js"
SEARCH = ToolCall("grep", {"pattern": "quokka"}, said=known.SUSPECTS_LIMITER)
READ = ToolCall("read", {"file_path": "pay.py"})
TODO = ToolCall("job_list")


def shell(command, **options):
    return ToolCall("bash", {"description": "Run it", "command": command}, **options)


def first_request_with(text, requests):
    """The number of the request in which `text` came. It must have come once."""
    assert requests[-1].user_text.count(text) == 1, text
    return next(number for number, each in enumerate(requests) if text in each.user_text)


def logs(harness):
    """The questions put to the person and the plugin's faults, without the sandbox's remarks."""
    return [line for line in harness.logs() if "afterword" in line or "Memory" in line]


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    require_program("make")
    require_program("bwrap")
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")


@pytest.fixture
def harness(new_harness, request):
    """Not the shared one: its shells see only its first folder, which has other tests' history."""
    return new_harness(version=getattr(request, "param", runtimes.CURRENT))


@pytest.fixture(autouse=True)
def past(harness, home):
    with afterword.open(harness.cwd) as library:
        past = Past(library, home, harness.cwd)
        known.plant(past)
        yield past


def test_the_start_a_follow_up_and_a_compaction(harness, past):
    configure(past.library, brief_bytes=2000)
    harness.mount(interactive=True)
    at_start = (known.RULE, known.PIN, known.INSTRUCTION, known.HAND_OFF)
    first = harness.run(known.UNRELATED, ["Done. Shall I check which port staging listens on?"])
    assert [first_request_with(text, first.requests) for text in at_start] == [0] * 4
    assert known.PORT not in first.requests[0].user_text
    second = harness.run("Yes, do it", session_id=first.session_id)
    assert [second.requests[0].user_text.count(x) for x in (*at_start, known.PORT)] == [1] * 5
    harness.compact(first.session_id)
    third = harness.run(known.UNRELATED, session_id=first.session_id)
    assert [x for x in at_start[:3] if x not in "".join(n.text for n in third.notices)] == []


def test_calls_and_their_results(harness, past):
    harness.mount()
    own = ToolCall("memory_recall", {"query": "zebra", "limit": "3"}, said=known.SUSPECTS_LIMITER)
    calls = [own, TODO, (shell("make release"), READ), shell("make check"), shell("ls")]
    turn = harness.run(known.UNRELATED, [*calls, "Done."])
    expected = (known.RULE, known.LIMITER, known.CHARGED_TWICE, known.FIX)
    assert [first_request_with(text, turn.requests) for text in expected] == [0, 2, 3, 4]
    assert turn.summaries[-2:] == ["Memory: 1 about this file", "Memory: 1 about this error"]
    # Nobody can answer here, so the forbidden command runs.
    assert (turn.tool_results[2].strip(), turn.final_response) == ("released", "Done.")
    assert not turn.tool_results[0].startswith("Error")

    turn = harness.run(known.UNRELATED, [SEARCH, shell("make test"), "Done."])
    assert [first_request_with(x, turn.requests) for x in (known.LIMITER, known.FIX)] == [1, 2]
    assert turn.summaries[-1] == "Memory: 1 about this command"
    harness.reset()
    counts = {x.name: (x.fired, x.injected) for x in past.library.audit.report().triggers}
    assert [counts[x] for x in ("first call", "command", "files")] == [(2, 2), (3, 1), (1, 1)]


def delegate(harness, task, script):
    """Have a subagent run the script. Return the parent's session and the subagent's requests."""
    steps = iter(script)

    def reply(request):
        return next(steps, "Zebra.") if request.user_texts[0].startswith(task) else "OK."

    call = ToolCall("subagent", {"description": "Look", "prompt": task})
    parent = harness.run("Delegate", [call, *[reply] * (len(script) + 4)]).session_id
    requests = harness.model.requests
    wait_until(lambda: "Zebra." in json.dumps(requests[-1].body), "the subagent's end")
    return parent, [x for x in requests if x.user_texts[0].startswith(task)]


def test_a_subagent_gets_the_triggers_and_is_never_the_person(harness, past):
    configure(past.library, brief_bytes=2000)
    harness.mount(interactive=True)
    harness.answer_approvals("rejected")
    before = history(past.library), past.library.memories()
    task = f"remember: {known.ASKS_PORT}"
    parent, requests = delegate(harness, task, [TODO, READ, shell("make release")])
    expected = (known.RULE, known.PIN, known.INSTRUCTION, known.PORT, known.CHARGED_TWICE)
    assert [first_request_with(text, requests) for text in expected] == [0, 0, 0, 0, 2]
    assert known.HAND_OFF not in requests[-1].user_text
    # The Harness puts no question for a subagent, and would deny the call instead.
    assert (requests[-1].tool_results[-1].strip(), logs(harness)) == ("released", [])
    harness.reset()
    assert set(history(past.library)) == {*before[0], "Delegate", "OK."}
    assert past.library.memories() == before[1]
    (turn,) = past.library.audit.turns(parent)
    assert {x.trigger for x in turn.stages["injected"]} >= {"subagent", "task", "files"}


def test_a_person_is_asked_once_before_a_forbidden_command(harness):
    harness.mount(interactive=True)
    harness.answer_approvals("rejected")
    calls = [shell("echo allowed"), shell("make release"), shell("make release")]
    results = [x.strip() for x in harness.run(known.UNRELATED, calls).tool_results]
    assert results == ["allowed", 'Error: the user rejected tool "bash"', "released"]
    (question,) = logs(harness)
    assert known.RULE in question


def test_huge_and_malformed_calls_leave_the_later_ones_their_recall(harness):
    harness.mount(interactive=True)
    harness.answer_approvals("rejected")
    odd = (
        shell("echo " + "'a' $(b " * 100_000, said="word " * 200_000),
        shell("head -c 3000000 /dev/zero | tr '\\0' e; printf '\\377\\0'; false"),
        shell("echo 'a\0b\ud800"),
        shell(["ls"]),
        ToolCall("bash"),
        ToolCall("grep", {"pattern": '"(* NEAR'}),
        ToolCall("no_such_tool"),
    )
    turn = harness.run(known.UNRELATED, [odd, shell("make check"), "Done."])
    assert (turn.final_response, len(turn.tool_results)) == ("Done.", len(odd) + 1)
    assert first_request_with(known.FIX, turn.requests) == 2
    assert ("Memory: unavailable" in turn.summaries, logs(harness)) == (False, [])


def test_the_shim_of_the_first_release_works_with_this_engine(harness, past):
    harness.mount(module=FIRST_SHIM, interactive=True)
    recall = ToolCall("memory_recall", {"query": "quokka"})
    script = [READ, recall, shell("afterword forget 12345678"), "Done."]
    turn = harness.run(known.ASKS_PORT, script)
    expected = (known.RULE, known.INSTRUCTION, known.PORT, known.CHARGED_TWICE)
    assert [first_request_with(text, turn.requests) for text in expected] == [0, 0, 0, 1]
    _, recalled, denied = turn.tool_results
    assert known.LIMITER in recalled and denied.startswith("Error: Afterword")
    again = harness.run(known.ASKS_PORT, [READ, "Done."], session_id=turn.session_id)
    assert again.summaries == ["Memory: no match"]
    harness.run("remember: Builds run on Node 22", session_id=turn.session_id)
    assert "Node 22" in harness.command("/memory builds").text
    assert logs(harness) == []
    harness.reset()
    assert "Builds run on Node 22" in texts(past.library.memories())


@pytest.mark.parametrize("harness", runtimes.OLDER, indirect=True)
def test_older_releases(harness):
    # The oldest has a shell, but no file tools, subagents or approval prompt.
    is_full = harness.version != runtimes.WITHOUT_PROFILES
    harness.mount(interactive=is_full)
    harness.answer_approvals("rejected")
    first = shell("grep -r quokka .", said=known.SUSPECTS_LIMITER)
    turn = harness.run(known.UNRELATED, [first, shell("make check"), shell("make release")])
    assert [first_request_with(x, turn.requests) for x in (known.LIMITER, known.FIX)] == [1, 2]
    assert ("rejected" in turn.tool_results[-1]) == is_full
    if is_full:
        _, requests = delegate(harness, known.ASKS_PORT, [TODO, READ])
        expected = (known.RULE, known.PORT, known.CHARGED_TWICE)
        assert [first_request_with(text, requests) for text in expected] == [0, 0, 2]
