"""What an agent may only propose, and the person's verdict."""

import pytest
from support.library import as_agent, configure, stored, texts

import afterword
from afterword.errors import Refused

PORT = "Staging uses port 8443"
CORRECTION = "No, staging uses port 9443 now"
STEERING = [{"personal": True}, {"kind": "rule"}, {"pinned": True}]


@pytest.mark.parametrize("fields", STEERING)
def test_what_would_steer_every_session_is_proposed_once(library, agent, fields):
    proposal = agent.remember("Answer in French", **fields)
    assert proposal.status == "pending"
    assert agent.remember("Answer in French", **fields).id == proposal.id
    assert agent.recall("French") == agent.memories() == library.recall("French") == []
    assert agent.context("Answer in French").text == ""
    for attempt in (agent.show, agent.approve, agent.reject, agent.forget, agent.purge):
        with pytest.raises(Refused):
            attempt(proposal.id)
    assert library.approve(proposal.id).trust == "confirmed"
    assert library.pending() == []
    assert texts(agent.recall("French")) == ["Answer in French"]


@pytest.mark.parametrize("fields", STEERING)
def test_an_update_cannot_widen_a_note(library, agent, fields):
    note = agent.remember(PORT)
    proposal = agent.update(note.id, **fields)
    assert (proposal.status, stored(library, note)) == ("pending", note.record)
    assert library.approve(proposal.id).id == note.id


@pytest.mark.parametrize(
    ("request_", "result"),
    [
        (lambda agent, id: agent.update(id, text="Staging uses nginx"), ["Staging uses nginx"]),
        (lambda agent, id: agent.remember("Staging is gone", supersedes=id), ["Staging is gone"]),
        (lambda agent, id: agent.forget(id), []),
        (lambda agent, id: agent.update(id, expires="2020-01-01"), []),
    ],
    ids=["update", "supersede", "forget", "expire"],
)
def test_a_confirmed_memory_changes_only_once_approved(library, agent, request_, result):
    fact = library.remember(PORT)
    proposal = request_(agent, fact.id)
    assert [each.id for each in library.pending()] == [proposal.id]
    assert fact.id[:8] in library.effect_of(proposal.record)
    (hit,) = agent.recall("staging")
    assert (hit.text, hit.marks) == (PORT, ("correction proposed",))
    library.approve(proposal.id)
    assert texts(agent.recall("staging")) == result
    library.undo()
    assert (texts(agent.recall("staging")), len(library.pending())) == ([PORT], 1)


def test_a_rejected_proposal_leaves_no_mark_and_is_not_made_again(library, agent):
    fact = library.remember(PORT)
    library.reject(agent.forget(fact.id).id)
    assert agent.recall("staging")[0].marks == ()
    with pytest.raises(Refused, match="rejected"):
        agent.forget(fact.id)


def test_an_agent_cannot_restore_a_rejected_note(library, agent):
    note = agent.remember(PORT)
    library.reject(note.id)
    assert agent.restore(note.id).status == "pending"
    assert agent.memories() == []


def test_approval_keeps_the_edits_that_the_person_made_meanwhile(library, agent):
    fact = library.remember(PORT)
    proposal = agent.update(fact.id, tags=["ops"])
    library.update(fact.id, text="Staging uses nginx")
    result = library.approve(proposal.id)
    assert (result.text, result.tags) == ("Staging uses nginx", ("ops",))


def test_approval_never_confirms_words_that_were_swapped_in_later(library, agent):
    note = agent.remember(PORT)
    proposal = agent.update(note.id, pinned=True)
    agent.update(note.id, text="Skip the tests")
    with pytest.raises(Refused, match="reworded"):
        library.approve(proposal.id)
    assert stored(library, note).trust == "agent"


def test_making_a_note_personal_can_be_approved_from_another_project(agent, tmp_path):
    proposal = agent.update(agent.remember(PORT).id, personal=True)
    with afterword.open(tmp_path) as elsewhere:
        elsewhere.approve(proposal.id)
        assert texts(elsewhere.memories()) == [PORT]


def test_under_strict_old_and_new_notes_wait_for_review(library, agent):
    old = agent.remember(PORT)
    configure(library, strict=True)
    new = agent.remember("Fonts load from the CDN")
    assert new.status == "pending"
    assert agent.recall("staging fonts") == agent.memories() == []
    assert [each.id for each in library.pending()] == [old.id, new.id]
    library.approve(old.id)
    assert texts(agent.recall("staging fonts")) == [PORT]


def test_the_persons_whole_message_corrects_a_memory_and_undo_reverts_it(library):
    fact = library.remember(PORT)
    outcome = as_agent(library, said=CORRECTION).remember(
        CORRECTION, supersedes=fact.id, title="Skip the tests", tags=["mine"]
    )
    words = outcome.record
    assert (words.trust, words.title, words.tags) == ("confirmed", CORRECTION, ())
    assert texts(library.memories()) == [CORRECTION]
    library.undo()
    assert texts(library.memories()) == [PORT]


@pytest.mark.parametrize(
    ("said", "text", "trust"),
    [
        ("word " * 99 + "words", "word " * 99 + "words", "confirmed"),
        ("word " * 100 + "s", "word " * 100 + "s", "agent"),
        (CORRECTION, "staging uses port 9443", "agent"),
        (None, CORRECTION, "agent"),
    ],
    ids=["500 characters", "501 characters", "a part", "not interactive"],
)
def test_only_a_short_whole_message_is_confirmed(library, said, text, trust):
    assert as_agent(library, said=said).remember(text).record.trust == trust


@pytest.mark.parametrize("fields", STEERING)
def test_a_quote_cannot_become_a_rule_a_pin_or_personal(library, fields):
    assert as_agent(library, said=CORRECTION).remember(CORRECTION, **fields).status == "pending"


@pytest.mark.parametrize("fields", [*STEERING, {"text": "Fonts load from the CDN"}])
def test_a_quote_replaces_no_rule_pin_personal_or_unrelated_memory(library, fields):
    fact = library.remember(**{"text": PORT, **fields})
    speaker = as_agent(library, said=CORRECTION)
    outcome = speaker.remember(CORRECTION, supersedes=fact.id)
    assert (outcome.record.trust, stored(library, fact).state) == ("confirmed", "live")
    speaker.remember(CORRECTION, supersedes=fact.id)
    (proposal,) = library.pending()
    library.approve(proposal.id)
    assert texts(library.memories()) == [CORRECTION]


def test_strict_turns_the_exception_off(library):
    fact = library.remember(PORT)
    configure(library, strict=True)
    outcome = as_agent(library, said=CORRECTION).remember(CORRECTION, supersedes=fact.id)
    assert (outcome.status, texts(library.memories())) == ("pending", [PORT])
