"""The engine's side of a plugin's requests for notes."""

import pytest
from support.distill import answer, note
from support.harness import wait_until
from support.library import configure

SAID = "We keep carts in a signed cookie, I don't want a table for them."
CART = "Carts live in a signed cookie, not in a table."


@pytest.fixture
def queued(record, library):
    configure(library, distill=True, distill_idle_seconds=0)
    chat = record()
    chat.converse(SAID)
    chat.send("turn_end", provider="local", model="large")
    wait_until(lambda: library.status().distill.queued, "the turn to be stored")
    return chat


def next_request(chat):
    return wait_until(lambda: (x := chat.send("side_request", 7)).get("prompt") and x, "a request")


def test_a_request_names_the_sessions_own_provider_and_its_answer_is_stored(queued, library):
    request = next_request(queued)
    assert (request["provider"], request["model"], request["prefer"]) == ("local", "large", None)
    queued.send("side_answer", request=8, text=answer(note("Carts are gone.", SAID)))
    queued.send("side_answer", request=7, text=answer(note(CART, SAID, triggers=["basket"])))
    wait_until(lambda: queued.send("side_request", 9) == {}, "the worker to end")
    assert [x.text for x in library.memories()] == [CART]


def test_a_refusal_costs_nothing_and_the_plugin_is_told_when_to_ask_again(queued, library):
    next_request(queued)
    queued.send("side_answer", request=7, failure="Rate limit reached")
    wait_until(lambda: queued.send("side_request", 8)["wait_ms"] > 200_000, "the backoff")
    status = library.status().distill
    assert (status.spent_today, "Harness says: Rate limit" in status.summary) == (0, True)


def test_with_an_address_the_plugin_is_asked_nothing(queued, library):
    configure(library, distill_url="not an address", distill_model="local")
    assert queued.send("side_request", 7) == {}
