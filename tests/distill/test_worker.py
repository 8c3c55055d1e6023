"""When sessions are distilled in the background, and what a failure costs."""

import threading
from datetime import timedelta

import pytest
from support.cli import run, run_json
from support.distill import answer, note, pending
from support.harness import wait_until
from support.history import sql
from support.hooks import HookedHost
from support.library import configure

from afterword.distill import schedule, worker
from afterword.distill.distiller import Distiller
from afterword.records import now

SAID = "We keep carts in a signed cookie, I don't want a table for them."
CART = "Carts live in a signed cookie, not in a table."
NOTED = answer(note(CART, SAID, triggers=["add a wishlist"]))


@pytest.fixture
def live(past, endpoint):
    configure(past.library, distill=True)
    session = past.host()
    session.turn(SAID)
    return session


def work(past, hours_later=1):
    """Let time pass for the queue, and run the worker in this process."""
    sql(past.library, "UPDATE distill_queue SET due = due - ?", 3600 * hours_later)
    worker.work(Distiller(past.library.workspace.runtime, past.project), "claude-code")
    return [each.text for each in past.library.memories()]


def test_a_session_is_distilled_once_it_is_idle_and_the_past_is_left_alone(past, live, endpoint):
    past.session("An old session about invoices")
    live.turn("Also add a footer")
    endpoint.script = [NOTED]
    assert (work(past, 0), endpoint.requests) == ([], [])
    assert work(past) == [CART]
    (prompt,) = endpoint.prompts
    assert ("footer" in prompt, "invoices" in prompt) == (True, False)
    assert (work(past), len(endpoint.requests)) == ([CART], 1)
    status = run_json("status")["distill"]
    assert (status["spent_today"], status["queued"], status["failures"]) == (750, 0, [])
    assert run_json("audit")["distill"] == {
        "requests": 1,
        "failed": 0,
        "sent": 700,
        "received": 50,
        "notes": 1,
    }
    assert "took 1 note in 1 request" in run("audit").out


def test_a_hook_starts_the_worker_as_a_process_of_its_own(past, endpoint):
    configure(past.library, distill=True, distill_idle_seconds=0)
    endpoint.script = [NOTED]
    past.host().turn(SAID)
    assert [x.text for x in wait_until(past.library.memories, "the note")] == [CART]
    wait_until(lambda: not past.library.status().distill.queued, "the worker to end")


@pytest.mark.parametrize(
    "settings", [{"distill": False}, {"capture": "off"}, {"mode": "read-only"}, {"mode": "off"}]
)
def test_nothing_is_sent_once_it_is_turned_off(past, live, endpoint, settings):
    configure(past.library, **settings)
    assert (work(past), endpoint.requests) == ([], [])


def test_nothing_is_queued_while_it_is_off_or_for_a_private_turn(past, endpoint):
    past.host().turn(SAID)
    configure(past.library, distill=True)
    past.host().turn(f"{SAID} #private")
    assert (work(past), endpoint.requests) == ([], [])


def test_a_worker_takes_only_its_own_hosts_sessions_in_its_own_project(past, endpoint, tmp_path):
    configure(past.library, distill=True)
    (other := tmp_path / "other").mkdir()
    HookedHost("claude-code", past.home, other).turn(SAID)
    HookedHost("codex", past.home, past.project).turn(SAID)
    assert (work(past), endpoint.requests) == ([], [])
    runtime = past.library.workspace.runtime
    assert schedule.first_queued(runtime, "claude-code", other)
    assert schedule.first_queued(runtime, "codex", past.project)


@pytest.mark.parametrize(
    ("step", "cause", "spent"),
    [
        ((401, {"error": {"message": "Bad key made-up-key"}}), "401. Check distill_key", 0),
        ((429, {"error": "Slow down\x1b[2J"}), "429. Slow down", 0),
        ((200, ["no completion"]), "no chat completion", None),
        ("Sorry, I cannot.", "was not JSON", 750),
    ],
)
def test_a_failure_is_shown_and_tried_again_later(past, live, endpoint, step, cause, spent):
    configure(past.library, distill_key="made-up-key")
    endpoint.script = [step, NOTED]
    assert (work(past), work(past, 0), endpoint.keys) == ([], [], ["Bearer made-up-key"])
    shown = run("status").out
    assert cause in " ".join(shown.split())
    assert "made-up-key" not in shown and "\x1b" not in shown
    assert spent in (None, past.library.status().distill.spent_today)
    assert work(past) == [CART]
    assert past.library.status().distill.failures == ()


def test_a_model_that_hangs_or_is_not_there_loses_nothing(past, live, endpoint):
    configure(past.library, distill_timeout=1)
    is_over = threading.Event()
    endpoint.script = [lambda _: is_over.wait(30) and NOTED]
    assert work(past) == []
    is_over.set()
    assert "no answer within 1 s" in past.library.status().distill.summary
    endpoint.close()
    assert work(past) == []
    assert "cannot be reached" in past.library.status().distill.summary
    assert len(pending(past.library)) == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"distill_url": "localhost:11434"}, "is not valid"),
        ({"distill_url": "http://[bad"}, "is not valid"),
        ({"distill_url": "http://models.invalid/v1"}, "unencrypted"),
        ({"distill_model": "cheap"}, "needs distill_model"),
    ],
)
def test_an_address_that_cannot_work_is_named(past, live, endpoint, settings, cause):
    configure(past.library, **settings)
    assert (work(past), endpoint.requests) == ([], [])
    assert cause in past.library.status().distill.summary


def test_retries_back_off_and_end_and_the_session_can_still_be_done(past, live, endpoint):
    endpoint.script = [(500, {})] * worker.MAX_FAILURES
    waits, runtime = [], past.library.workspace.runtime
    for _ in range(worker.MAX_FAILURES + 2):
        work(past, 7)
        entry = schedule.first_queued(runtime, "claude-code", None)
        waits.append(entry and round(schedule.seconds_until(entry) / 60))
    assert waits == [5, 15, 45, 135, None, None, None]
    assert len(endpoint.requests) == worker.MAX_FAILURES
    endpoint.script = [NOTED]
    assert run_json("distill", "--yes")["report"]["notes"] == 1


def test_the_daily_limit_holds_a_session_back_until_the_next_day(past, live, endpoint):
    configure(past.library, distill_daily_tokens=1000)
    past.host().turn("Invoices are rendered with Typst from now on")
    work(past)
    assert len(endpoint.requests) == 1
    assert "daily limit holds back" in past.library.status().distill.summary
    yesterday = (now() - timedelta(days=1)).timestamp()
    sql(past.library, "UPDATE distill_requests SET time = ?", yesterday)
    work(past, 2)
    assert (len(endpoint.requests), pending(past.library)) == (2, [])


def test_a_turn_during_the_request_is_distilled_later(past, live, endpoint):
    endpoint.script = [lambda _: (live.turn("Now add a footer to the page"), NOTED)[1]]
    assert (work(past), len(endpoint.requests)) == ([CART], 1)
    work(past)
    assert ["footer" in x for x in endpoint.prompts] == [False, True]


def test_memories_get_triggers_after_a_session_and_are_asked_about_once(past, live, endpoint):
    past.library.remember("Invoices are rendered with Typst")
    past.library.remember("Never push to main", kind="rule")
    work(past)
    live.turn("Now add a footer to the page")
    work(past)
    asked = [x for x in endpoint.prompts if '"session"' not in x]
    assert [("Typst" in x, "main" in x) for x in asked] == [(True, False)]


def test_the_save_reminder_is_off(past, live):
    assert [live.turn(f"Edit file {n}", tools=["Edit"]) for n in range(4)] == [{}] * 4
    configure(past.library, distill=False)
    assert live.turn("Edit one more", tools=["Edit"])


def test_a_session_waits_for_a_process_that_reaches_the_provider_that_it_had(past, monkeypatch):
    configure(past.library, distill=True)
    runtime = past.library.workspace.runtime
    with monkeypatch.context() as local:
        local.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
        (session := past.host()).turn(SAID)
        assert (
            schedule.first_queued(runtime, "claude-code", past.project).session == session.session
        )
    assert schedule.first_queued(runtime, "claude-code", past.project) is None


def test_new_turns_do_not_shorten_the_backoff(past, live, endpoint):
    endpoint.script = [(500, {})] * 3
    for _ in range(3):
        work(past)
    live.turn("Now add a footer to the page")
    work(past, 0.5)
    assert len(endpoint.requests) == 3
    run_json("distill", "--yes")
    assert past.library.status().distill.queued == 0


def test_an_unforeseen_error_counts_as_a_failure(past, live):
    def broken(_):
        raise TypeError

    sql(past.library, "UPDATE distill_queue SET due = 1")
    worker.work(Distiller(past.library.workspace.runtime, provider=broken), "claude-code")
    assert "could not be handled (TypeError)" in past.library.status().distill.summary
    assert sql(past.library, "SELECT failures FROM distill_queue") == [(1,)]
