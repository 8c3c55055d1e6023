"""Notes through the Harness's side request."""

import json
import threading

import pytest
from support.cli import run_json
from support.distill import answer, note
from support.harness import wait_until
from support.library import configure

import afterword

SAID = "We keep carts in a signed cookie, I don't want a table for them."
CART = "Carts live in a signed cookie, not in a table."
NOTED = answer(note(CART, SAID, triggers=["add a wishlist"]))


@pytest.fixture
def library(at_home, monkeypatch):
    # A busy machine must not cut short the wait for a turn to be stored.
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")
    with afterword.open(at_home.cwd) as opened:
        yield opened


def test_an_idle_session_is_distilled_outside_the_conversation(harness, library):
    configure(library, distill=True, distill_idle_seconds=0.5, distill_model="cheap")
    harness.mount()
    turn = harness.run(f"{SAID} DB_PASSWORD=made-up-value-91", ["Noted.", NOTED])
    (stored,) = wait_until(library.memories, "the note")
    assert (turn.final_response, stored.text, stored.trust) == ("Noted.", CART, "agent")
    _, side = harness.model.requests
    assert (SAID in side.user_text, "made-up" in side.user_text) == (True, False)
    assert (side.tool_names, "flash" in side.body["model"]) == ([], True)
    wait_until(lambda: library.status().distill.spent_today == 15, "the provider's own count")
    configure(library, distill=False)
    following = harness.run("Go on", session_id=turn.session_id)
    assert "hand_off" not in json.dumps(following.requests[0].body)
    assert CART in harness.run("please add a wishlist").requests[0].user_text


def test_a_slow_model_delays_no_turn_and_is_reported(harness, library):
    configure(library, distill=True, distill_idle_seconds=0.5, distill_timeout=3)
    harness.mount()
    is_over = threading.Event()
    harness.run(SAID, ["Noted.", lambda _: is_over.wait(60) and NOTED])
    wait_until(lambda: len(harness.model.requests) == 2, "the side request")
    assert harness.run("Hello #private", ["Hi."]).final_response == "Hi."
    (failure,) = wait_until(lambda: library.status().distill.failures, "the timeout")
    is_over.set()
    assert "No answer came within 3 s" in failure
    assert library.memories() == []


def test_a_session_that_ends_with_the_harness_is_distilled_at_its_next_start(harness, library):
    configure(library, distill=True)
    harness.mount()
    harness.run(SAID)
    harness.reset()
    wait_until(lambda: library.status().distill.queued, "the turn to be stored")
    assert len(harness.model.requests) == 1
    harness.model.load([NOTED])
    harness.mount()
    assert [x.text for x in wait_until(library.memories, "the note")] == [CART]


def test_past_sessions_are_queued_by_the_command_and_done_after_a_turn(harness, library):
    harness.mount()
    harness.run(SAID)
    wait_until(library.history.sessions, "the turn to be stored")
    configure(library, distill=True)
    harness.mount()
    assert run_json("distill", "--yes")["report"]["queued"] == 1
    harness.run("Hello", ["Hi.", NOTED])
    assert [x.text for x in wait_until(library.memories, "the note")] == [CART]
