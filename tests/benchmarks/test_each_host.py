"""A short story through each host's installed hooks."""

import os

import pytest

from benchmarks import report, sandbox
from benchmarks.replay import each_host
from benchmarks.replay.story import Story

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs Unix sockets")

FACTS = {
    "port": "The staging gateway listens on port 8443",
    "lock": "reserveStock must take pg_advisory_xact_lock on the warehouse first",
}


def turn(prompt, need=None, kind=None, tools=()):
    return {"prompt": prompt, "reply": "Done.", "need": need, "kind": kind, "tools": tools}


@pytest.mark.usefixtures("models_dir")
@pytest.mark.no_cover
def test_each_host_gets_a_prompts_fact_and_those_with_a_log_what_the_agent_said(tmp_path):
    look = {"name": "Bash", "input": {"command": "ls"}, "output": "src", "is_error": False}
    look |= {"say": "I'll check whether reserveStock takes a lock on the warehouse first."}
    saving = [turn(f"remember: {fact}") for fact in FACTS.values()]
    asking = [
        turn("Which port does the staging gateway listen on?", ["port"], "direct"),
        turn("two people bought the last teapot", tools=[look | {"need": ["lock"]}]),
        turn("thanks", []),
    ]
    sessions = [{"day": 0, "start_need": [], "turns": turns} for turns in (saving, asking)]
    sandbox.write_records(tmp_path / "sessions.jsonl", sessions)
    sandbox.write_records(
        tmp_path / "facts.jsonl", [{"id": id, "regex": fact} for id, fact in FACTS.items()]
    )

    figures = each_host.scores([Story.read(tmp_path)])

    table = report.hosts(figures)
    assert "| What | claude-code | gemini | copilot | opencode | cursor |" in table
    assert "| Delivered | 2 of 2 | 2 of 2 | 2 of 2 | 2 of 2 | 1 of 2 |" in table
    assert all((x["silent"], x["faults"]) == ([1, 1], 0) for x in figures.values())


def test_a_command_is_judged_against_both_starts_of_python():
    times = {"prompt": 27.0, "python": 10.0, "isolated": 7.5, "load": 1.0}
    table = report.clients({"gemini": times})
    assert "| gemini | A prompt | 27.0 | 2.7 | ≤ 3 | 3.6 | ≤ 3 **missed** |" in table
