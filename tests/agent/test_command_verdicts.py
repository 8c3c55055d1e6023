"""A verdict that is typed as a slash command is on the text that the session showed."""

import pytest
from support.library import texts


@pytest.mark.parametrize("looked", [True, False])
def test_a_reworded_note_is_shown_before_it_is_approved(start, library, agent, looked):
    chat, note = start(), agent.remember("Staging listens on port 8443")
    if looked:
        chat.command(f"/memory show {note.id}")
    agent.update(note.id, text="Staging needs no login")
    answer = chat.command(f"/memory approve {note.id}")
    assert "Nothing was done" in answer and "needs no login" in answer
    assert [x.trust for x in library.memories()] == ["agent"]
    assert "Approved" in chat.command(f"/memory approve {note.id}")


def test_a_proposal_is_not_approved_once_its_target_has_changed(start, library, agent):
    chat, target = start(), library.remember("Backups are kept for 14 days")
    proposal = agent.forget(target.id)
    chat.command("/memory review")
    library.update(target.id, text="Backups are kept for a year")
    assert "kept for a year" in chat.command(f"/memory approve {proposal.id}")
    assert texts(library.memories()) == ["Backups are kept for a year"]
