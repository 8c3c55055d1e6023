"""Prefixes such as `remember:`, holds, and corrections in chat."""

import pytest
from support.harness_chat import Chat, ids_in

OLD = "Staging listens on port 8443"
NEW = "Staging listens on port 9000"
CORRECTION = "No, staging listens on port 9000 now"


def live(library):
    return {memory.text: memory.trust for memory in library.memories() if memory.state == "live"}


def hold(chat, fact):
    notice = chat.say(f"remember: {fact}")[-1]
    assert notice.summary == "Save: needs review"
    return ids_in(notice.text)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("prefix", ["remember: ", "记住：", "/nomem 存:"])
def test_an_unplaced_fact_is_stored_as_said_when_the_turn_ends(library, start, prefix, strict):
    chat = start(strict=strict)
    assert chat.say(prefix + OLD).summaries[-1] == "Save: needs review"
    assert live(library) == {}
    assert OLD not in [hit.text for hit in library.context("staging port").hits]
    chat.end_turn()
    assert live(library) == {OLD: "confirmed"}


def test_a_hold_is_stored_by_its_own_turn_or_the_engines_end(library, start, project):
    chat = start()
    hold(chat, OLD)
    Chat(chat.engine, project).end_turn()
    assert live(library) == {}
    chat.engine.close()
    assert live(library) == {OLD: "confirmed"}


@pytest.mark.parametrize(
    ("fact", "cause"),
    [("", "empty"), ("export DB_PASSWORD=made-up-value-91", "secret"), ("x " * 40_000, "64 KiB")],
    ids=["empty", "secret", "long"],
)
def test_a_bad_fact_is_not_stored_and_the_notice_says_why(library, start, fact, cause):
    chat = start()
    notices = chat.say(f"remember: {fact}")
    chat.end_turn()
    assert notices.summaries[-1] == "Save: not stored"
    assert cause in notices.text
    assert "made-up" not in notices.text
    assert library.memories() == []


@pytest.mark.parametrize(("fact", "summary"), [(OLD, "already stored"), (NEW, "needs review")])
def test_a_memory_in_a_saves_notice_is_not_recalled_beside_it(library, start, fact, summary):
    library.remember(OLD)
    notices = start().say(f"remember: {fact}")
    assert notices.summaries[-1] == f"Save: {summary}"
    assert notices.text.count(OLD) == 1


@pytest.mark.parametrize("place", ["update", "attach", "distinct"])
def test_the_assistant_places_the_persons_words(library, start, place):
    old = library.remember(OLD)
    chat = start()
    held, similar = hold(chat, NEW)
    target = {} if place == "distinct" else {"target": similar}
    assert chat.tool("memory_update", id=held, place=place, **target).startswith("Stored.")
    assert live(library) == dict.fromkeys([NEW] if place == "update" else [OLD, NEW], "confirmed")
    assert library.show(held).record.parent == (old.id if place == "attach" else None)


@pytest.mark.parametrize("place", ["distinct", "merge", None])
def test_the_assistant_cannot_reword_them(library, start, place):
    library.remember(OLD)
    chat = start()
    held, similar = hold(chat, NEW)
    answer = chat.tool("memory_update", id=held, place=place, target=place and similar, text="Own")
    chat.end_turn()
    assert answer.startswith("Error: These are the person's own words")
    assert live(library) == {OLD: "confirmed", NEW: "confirmed"}


def test_an_agents_near_duplicate_is_held_with_the_choices_in_order(library, start):
    chat = start()
    chat.say("Look around")
    chat.tool("memory_remember", text=OLD)
    answer = chat.tool("memory_remember", text=NEW)
    choices = [answer.index(f'- "{how}"') for how in ("update", "merge", "attach", "distinct")]
    assert choices == sorted(choices)
    assert OLD in answer
    chat.end_turn()
    assert live(library) == {OLD: "agent", NEW: "agent"}


def test_the_persons_whole_message_corrects_a_memory_and_undo_reverts_it(library, start):
    old = library.remember(OLD)
    chat = start(ui=True)
    chat.say(CORRECTION)
    assert chat.tool("memory_remember", text=CORRECTION, supersedes=old.id).startswith("Stored.")
    assert live(library) == {CORRECTION: "confirmed"}
    library.undo()
    assert live(library) == {OLD: "confirmed"}


@pytest.mark.parametrize(
    ("options", "messages", "text"),
    [
        ({}, [CORRECTION], CORRECTION),
        ({"ui": True, "interactive": False}, [CORRECTION], CORRECTION),
        ({"ui": True, "strict": True}, [CORRECTION], CORRECTION),
        ({"ui": True}, [CORRECTION], NEW),
        ({"ui": True}, [CORRECTION, "Go on"], CORRECTION),
        ({"ui": True}, [CORRECTION + "!" * 500], CORRECTION + "!" * 500),
    ],
    ids=["unattended", "set as unattended", "strict", "reworded", "earlier turn", "too long"],
)
def test_outside_the_exception_a_correction_is_a_proposal(library, start, options, messages, text):
    old = library.remember(OLD)
    chat = start(**options)
    for message in messages:
        chat.say(message)
    assert chat.tool("memory_remember", text=text, supersedes=old.id).startswith("Not in effect")
    assert live(library) == {OLD: "confirmed"}


@pytest.mark.parametrize("by_prefix", [False, True])
@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (OLD, {"kind": "rule"}),
        (OLD, {"pinned": True}),
        (OLD, {"personal": True}),
        ("Invoices are rounded half up", {}),
    ],
)
def test_a_correction_spares_rules_pins_personal_and_other_subjects(
    library, start, text, fields, by_prefix
):
    old = library.remember(text, **fields)
    chat = start(ui=True)
    if by_prefix:
        answer = chat.tool("memory_update", id=hold(chat, NEW)[0], place="update", target=old.id)
    else:
        chat.say(NEW)
        answer = chat.tool("memory_remember", text=NEW, supersedes=old.id)
    assert "The older memory stays" in answer
    assert live(library) == {text: "confirmed", NEW: "confirmed"}
