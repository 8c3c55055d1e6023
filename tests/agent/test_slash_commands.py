"""What the slash commands do with words that are no id, and how they answer."""

import pytest
from support.harness_chat import ids_in
from support.library import texts

FACT = "Staging listens on port 8443"


@pytest.mark.parametrize("verb", ["forget", "remove", "keep", "correct", "show"])
def test_words_in_place_of_an_id_change_nothing_and_say_so(start, library, verb):
    stored, chat = library.remember(FACT), start()
    answer = chat.command(f"/memory {verb} staging port")
    assert answer.startswith("Nothing was changed.") and f"/memory {verb} ID" in answer
    assert stored.id.startswith(ids_in(answer)[0]) and texts(library.memories()) == [FACT]
    assert chat.command(f"/memory {verb}").startswith("Error: Say which memory")
    assert chat.command(f"/memory {verb} 0123abcd").startswith("Error: No record")


def test_help_and_a_search_each_say_what_they_are(start, library):
    chat = start()
    assert "no memories yet" in chat.command("/memory list")
    library.remember("Ask the help desk for access")
    assert "/memory correct ID TEXT" in chat.command("/memory help")
    assert chat.command("/memory search help desk").startswith('Found for "help desk":\n[')
    assert chat.command("/memory wombat").startswith('Nothing was found for "wombat".')
    assert "topics" not in chat.command("/memory list")


def test_keep_correct_and_remove_work_on_every_unreviewed_memory(start, library, agent):
    chat = start()
    kept, wrong = agent.remember(FACT), agent.remember("Invoices use LaTeX")
    rule = agent.remember("Never push on Fridays", kind="rule")
    assert "3 unreviewed" in chat.command("/memory")
    assert len(ids_in(chat.command("/memory review"))) == 3
    assert chat.command(f"/memory keep {kept.id}").startswith("Kept:")
    assert chat.command(f"/memory correct {wrong.id} Invoices use Typst").startswith("Corrected:")
    assert chat.command(f"/memory remove {rule.id}").startswith("Removed:")
    assert chat.command(f"/memory remove {kept.id} now").startswith("Error: Nothing was changed")
    chat.command(f"/memory correct {kept.id} Staging listens on port 9443")
    assert sorted((x.text, x.trust) for x in library.memories()) == [
        ("Invoices use Typst", "confirmed"),
        ("Staging listens on port 9443", "confirmed"),
    ]
    chat.command(f"/memory remove {wrong.id}")
    assert (len(library.memories()), library.pending()) == (1, [])


@pytest.mark.parametrize(("verb", "left"), [("keep", [FACT]), ("remove", [])])
def test_keep_and_remove_mean_the_memory_whose_removal_is_proposed(
    start, library, agent, verb, left
):
    chat, proposal = start(), agent.forget(library.remember(FACT).id)
    assert "asks to remove it" in chat.command("/memory review")
    assert chat.command(f"/memory correct {proposal.id} Other").startswith(
        "Error: That is a request"
    )
    chat.command(f"/memory {verb} {proposal.id}")
    assert (texts(library.memories()), library.pending()) == (left, [])


def test_markers_are_not_stored(start, library):
    start().command(f"/remember {FACT} <private>behind the wombat</private> #private")
    assert texts(library.memories()) == [FACT]


def test_a_refusal_speaks_to_the_person(start):
    assert "You can turn it on" in start(mode="read-only").command(f"/remember {FACT}")
