"""`afterword distill`, and the question in `setup`."""

import json
import os
import signal

import pytest
from support.cli import run, run_json
from support.distill import NOTHING, answer, note, pending
from support.library import configure
from support.logs import harness_log

from afterword.errors import Refused

TOPICS = ("invoices", "carts", "search", "mail")


@pytest.fixture
def sessions(past):
    for days, topic in enumerate(TOPICS, 1):
        past.session(f"We decided that {topic} get a service of their own.", days=days)


def topics_in(prompts):
    return [next(x for x in TOPICS if f"that {x} get" in prompt) for prompt in prompts]


def with_triggers(body):
    labels = json.loads(body["messages"][1]["content"])
    return json.dumps({"triggers": {x: ["split the monolith"] for x in labels}})


def test_it_estimates_asks_and_goes_newest_first(past, sessions, endpoint):
    past.library.remember("Services talk over NATS")
    shown = run("distill", "--dry-run").out
    assert "4 sessions of Claude Code, to 127.0.0.1" in shown
    assert "1 memory without triggers" in shown and "5 requests" in shown
    assert "That is 2 requests" in run("distill", "--dry-run", "--last", 2).out
    assert (run("distill").code, endpoint.requests) == (1, [])

    noted = answer(note("Invoices have a service.", "invoices get a service", triggers=["bills"]))
    endpoint.script = [noted, NOTHING, NOTHING, NOTHING, with_triggers]
    assert "1 note from 4 sessions, and added triggers to 1 memory" in run("distill", "-y").out
    assert topics_in(endpoint.prompts[:4]) == [*TOPICS]
    assert "There is nothing to send" in run("distill").out


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_keeps_what_is_done_and_the_next_run_goes_on(past, sessions, endpoint):
    endpoint.script = [NOTHING, lambda _: os.kill(os.getpid(), signal.SIGINT) or NOTHING]
    report = run_json("distill", "--yes")["report"]
    assert (report["sessions"], report["left"], report["stopped"]) == (1, 3, "Stopped.")
    assert run_json("distill", "--yes", "--last", 2)["report"]["sessions"] == 2
    assert topics_in(endpoint.prompts) == ["invoices", "carts", "carts", "search"]


def test_it_stops_at_the_daily_limit_unless_told_not_to(past, sessions, endpoint):
    configure(past.library, distill_daily_tokens=1500)
    shown = run("distill", "--yes").out
    assert "stops at the daily limit" in shown and "2 sessions are left" in shown
    assert run_json("distill", "--yes", "--no-limit")["report"]["sessions"] == 2


def test_one_bad_answer_is_skipped_and_three_failures_end_the_run(past, sessions, endpoint):
    endpoint.script = ["No."]
    failed = run("distill", "--yes")
    assert (failed.code, "not JSON" in failed.err, len(pending(past.library))) == (1, True, 1)
    for topic in TOPICS:
        past.session(f"We decided that {topic} get a queue too.")
    endpoint.requests.clear()
    endpoint.script = [(429, {})] * 9
    assert (run("distill", "--yes").code, len(endpoint.requests)) == (1, 3)


def test_other_projects_are_sent_only_when_asked_for(sessions, endpoint, tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    monkeypatch.chdir(other)
    assert run_json("distill", "--yes")["report"] is None
    assert run_json("distill", "--yes", "--all-projects")["report"]["sessions"] == 4


def test_a_missing_program_is_named(past, sessions, monkeypatch, tmp_path):
    monkeypatch.chdir(past.project)
    monkeypatch.setattr("shutil.which", lambda _: None)
    failed = run("distill", "--yes")
    assert (failed.code, "`claude` is not on the PATH" in failed.err) == (1, True)
    assert len(pending(past.library)) == 4


def test_the_harnesss_sessions_go_to_no_other_hosts_model(past, tmp_path, monkeypatch):
    monkeypatch.chdir(past.project)
    turns = [("We decided that carts get a service.", "Fine.")]
    past.library.history.read([harness_log(tmp_path / "session.jsonl", turns, cwd=past.project)])
    assert "Left out: 1 session of DeepSeek Harness" in run("distill").out
    configure(past.library, distill=True)
    assert "Queued 1 session" in run("distill", "--yes").out
    assert past.library.status().distill.queued == 1


def test_an_agent_cannot_send_anything(agent):
    with pytest.raises(Refused):
        agent.distill.plan()


def test_setup_explains_the_cost_and_needs_its_own_yes(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("AFTERWORD_MODEL", "none")
    shown = run("setup", "--yes").out
    assert "200,000 tokens a day" in shown and "afterword config set distill true" in shown
    assert run_json("status")["distill"] is None
    assert run_json("setup", "--yes", "--distill")["distill"] is True
    assert run_json("status")["distill"]["is_on"]
