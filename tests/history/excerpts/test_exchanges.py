"""Exchange excerpts, and that incremental derivation equals a full one."""

import pytest
from support.history import faults

OPTIONS = """Three ways:

1. **Polling.** Simple, but slow.
2. **A webhook** from the payment provider, verified by its signature.
3. **A nightly export.**"""


def parts(excerpt):
    return [(role.name, text) for role, text in excerpt.parts]


def test_an_exchange_has_the_problem_and_its_answer(past):
    past.session(
        ("why is the export slow?", "The tax lookup runs once for each row."), branch="tax"
    )
    (exchange,) = past.excerpts("exchange")
    assert parts(exchange) == [
        ("PERSON", "why is the export slow?"),
        ("ASSISTANT", "The tax lookup runs once for each row."),
    ]
    assert exchange.branch == "tax"


@pytest.mark.parametrize(
    "choice", ["2", "option 2 please", "the second one", "第二个吧", "let's do 2"]
)
def test_a_choice_is_joined_to_its_option(past, choice):
    past.session(("how do we learn of refunds?", OPTIONS), (choice, "Done."))
    accepted = max(past.excerpts("exchange"), key=lambda each: each.time)
    assert [text for _, text in accepted.parts] == [
        "how do we learn of refunds?",
        "2. A webhook from the payment provider, verified by its signature.",
        choice,
        "Done.",
    ]


@pytest.mark.parametrize("assent", ["yes, do that", "yep go for it", "好的，就这样"])
def test_an_acceptance_is_joined_to_the_suggestion(past, assent):
    past.session(("the cache is cold", "I could warm it at start-up. Shall I?"), (assent, "Done."))
    accepted = max(past.excerpts("exchange"), key=lambda each: each.time)
    assert "I could warm it at start-up." in accepted.text


def test_small_talk_and_an_unanswered_question_give_nothing(past):
    log = past.log()
    log.turn("thanks", "You are welcome.")
    log.user("which port does the gateway use?")
    past.read(log)
    assert past.excerpts() == []


def test_a_long_reply_is_cut_into_passages_that_keep_the_subject(past):
    sections = [f"## Part {n}\n" + f"Sentence {n} says a little more. " * 15 for n in range(3)]
    past.session(("review the importer", "\n\n".join(sections)))
    found = past.excerpts("exchange")
    assert [each.parts[0].text for each in found] == ["review the importer"] * 3
    assert [each.parts[1].text[:9] for each in found] == [f"## Part {n}" for n in range(3)]


def test_only_the_error_lines_of_a_paste_are_kept_and_not_as_the_persons(past):
    paste = "Traceback (most recent call last):\n  File \"a.py\", line 3\nKeyError: 'sku'"
    past.session((f"what is this?\n\n{paste}", "The feed has no sku for gift cards."))
    (exchange,) = past.excerpts("exchange")
    assert parts(exchange)[:2] == [("PERSON", "what is this?"), ("ERROR", "KeyError: 'sku'")]


def test_a_growing_session_gives_what_a_whole_one_does_and_keeps_its_ids(past):
    log, ids = past.log(), set()
    for n in range(20):
        log.turn(f"why does job {n} stall?", f"Job {n} waits for the lock on table number {n}.")
        past.read(log)
        now = {each.id for each in past.excerpts("exchange")}
        assert ids < now
        ids = now
    stepwise = {each.id for each in past.excerpts()}
    assert faults(past.library) == []
    past.library.rebuild()
    assert ({each.id for each in past.excerpts()}, len(ids)) == (stepwise, 20)


def test_a_very_long_session_is_derived_in_parts(past):
    past.session(*[(f"why does job {n} stall?", f"It waits for lock {n}.") for n in range(650)])
    assert (len(past.excerpts("exchange")), len(past.excerpts("hand-off"))) == (650, 0)
