"""What an agent may only propose, and the person's verdict."""

from dataclasses import replace

import pytest
from support.library import as_agent, configure, import_rows, message, stored, texts

import afterword
from afterword.errors import NotFound, Refused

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


def test_a_rejected_proposal_leaves_no_trace_and_is_not_made_again(library, agent):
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
    # A personal memory stays for the other projects.
    assert texts(library.memories()) == [PORT] * ("personal" in fields) + [CORRECTION]
    assert texts(library.recall("staging port fonts")) == [CORRECTION]


def test_strict_turns_the_exception_off(library):
    fact = library.remember(PORT)
    configure(library, strict=True)
    outcome = as_agent(library, said=CORRECTION).remember(CORRECTION, supersedes=fact.id)
    assert (outcome.status, texts(library.memories())) == ("pending", [PORT])


def test_proposals_and_a_note_are_approved_as_one_and_undone_as_one(library, agent):
    import_rows(library, message("Staging is behind the VPN"))
    (said,) = library.recall("VPN")
    note = agent.remember(PORT, tags=["ports"])
    child = agent.remember("Certificates renew in May", parent=note.id)
    first = agent.suggest("Staging needs the VPN", tags=["vpn"])
    with library.workspace.write() as txn:
        txn.save(replace(first.record, evidence=(said.id,)), "suggest")
    second = agent.suggest("Never restart staging by hand", kind="rule")
    before = library.pending(), library.memories()

    merged = library.approve_as_one(dict.fromkeys([note.id, first.id, second.id]))
    assert merged.text == f"{PORT}\nStaging needs the VPN\nNever restart staging by hand"
    assert (merged.trust, merged.kind, merged.tags) == ("confirmed", "rule", ("ports", "vpn"))
    assert [x.id for x in library.show(merged.id).messages] == [said.id]
    assert (library.pending(), stored(library, note).superseded_by) == ([], merged.id)
    assert (len(library.memories()), stored(library, child).parent) == (2, merged.id)

    library.undo()
    for now, earlier in zip((library.pending(), library.memories()), before, strict=True):
        assert [(x.id, x.parent) for x in now] == [(x.id, x.parent) for x in earlier]


def test_a_merge_of_proposals_leaves_no_duplicate_and_no_text_after_a_purge(library, agent):
    library.remember(PORT)
    ids = [agent.suggest(f"Quokka fact {n}").id for n in range(2)]
    merged = library.approve_as_one(dict.fromkeys(ids), PORT)
    assert [x.id for x in library.memories()] == [merged.id]
    library.purge(merged.id)
    for each in ids:
        with pytest.raises(NotFound):
            library.show(each)


@pytest.mark.parametrize("purged", ["proposal", "approved", "message"])
def test_an_undone_merge_keeps_no_text_of_a_purged_proposal(library, agent, purged):
    import_rows(library, message("Note that the quokka owes money"))
    (said,) = library.recall("quokka")
    first, second = agent.suggest("The quokka owes money"), agent.suggest(PORT)
    with library.workspace.write() as txn:
        txn.save(replace(first.record, evidence=(said.id,), score=0.9), "suggest")
    merged = library.approve_as_one(dict.fromkeys([first.id, second.id]))
    library.undo()
    if purged == "approved":
        library.approve(first.id)
    library.purge(said.id if purged == "message" else first.id)
    assert (stored(library, merged).state, stored(library, merged).text) == ("purged", "")
    assert [x.id for x in library.pending()] == [second.id]


def test_a_merge_that_goes_with_a_purged_note_gives_its_proposals_back(library, agent):
    note, other = agent.remember("The quokka owes money"), agent.suggest(PORT)
    repeating = agent.suggest("The quokka owes money, still")
    library.approve_as_one(dict.fromkeys([note.id, other.id, repeating.id]))
    library.purge(note.id)
    assert ([x.text for x in library.pending()], library.memories()) == ([PORT], [])
    assert stored(library, repeating).state == "purged"


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda agent, old: agent.forget(old), "more than add"),
        (lambda agent, old: agent.remember(CORRECTION, supersedes=old), "more than add"),
        (lambda agent, old: agent.suggest("Release: tag, push", skill=True), "more than add"),
        (lambda agent, old: agent.suggest("I like tabs", personal=True), "different places"),
    ],
)
def test_only_plain_additions_of_one_scope_are_approved_as_one(library, agent, other, cause):
    ids = [other(agent, library.remember(PORT).id).id, agent.suggest("Logs stay a week").id]
    with pytest.raises(Refused, match=cause):
        library.approve_as_one(dict.fromkeys(ids))
    assert (len(library.pending()), texts(library.memories())) == (2, [PORT])


def test_a_selection_is_amended_in_one_change(library, agent):
    proposal = agent.suggest("Logs stay a week", tags=["logs"])
    note = agent.remember(PORT)
    shown = dict.fromkeys([proposal.id, note.id])
    amended = library.amend(shown, kind="decision", personal=True, more_tags=["ops", "logs"])
    assert [(x.trust, x.kind, x.scope, x.tags) for x in amended] == [
        ("pending", "decision", "personal", ("logs", "ops")),
        ("confirmed", "decision", "personal", ("ops", "logs")),
    ]
    library.undo()
    assert [
        (x.trust, x.kind, x.scope, x.tags)
        for x in (stored(library, proposal), stored(library, note))
    ] == [
        ("pending", "fact", "project", ("logs",)),
        ("agent", "fact", "project", ()),
    ]


def test_an_amended_proposal_to_change_a_memory_carries_the_edit_out(library, agent):
    old = library.remember(PORT, tags=["ports"])
    proposal = agent.update(old.id, text=CORRECTION)
    library.amend({proposal.id: None}, more_tags=["ops"])
    assert stored(library, old).tags == ("ports",)
    approved = library.approve(proposal.id)
    assert (approved.id, approved.text, approved.tags) == (old.id, CORRECTION, ("ports", "ops"))


def test_one_refusal_leaves_a_whole_selection_as_it_was(library, agent):
    first, second = agent.suggest("Logs stay a week"), agent.suggest("Deploys are on Tuesdays")
    removal = agent.forget(library.remember(PORT).id)
    shown = {x.id: x.record.revision for x in (first, second)}
    library.update(second.id, text="Deploys are on Fridays")
    for attempt, cause in (
        (lambda: library.approve_as_one(shown), "has changed since"),
        (lambda: library.amend(shown, kind="rule"), "has changed since"),
        (lambda: library.amend({first.id: None, removal.id: None}, kind="rule"), "nothing to edit"),
        (lambda: library.amend({first.id: None}), "Nothing to change"),
        (lambda: library.approve_as_one({first.id: None}), "two different"),
        (lambda: library.approve_as_one(dict.fromkeys(shown), " "), "text is empty"),
        (lambda: agent.approve_as_one(dict.fromkeys(shown)), "Only a person"),
        (lambda: agent.amend(dict.fromkeys(shown), kind="rule"), "Only a person"),
    ):
        with pytest.raises(afterword.AfterwordError, match=cause):
            attempt()
    assert stored(library, first) == first.record
