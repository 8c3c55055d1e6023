"""Held memories, and the tree in which they are placed."""

from datetime import timedelta

import pytest
from support.library import as_agent, configure, stored, texts

from afterword.errors import InvalidInput, Refused
from afterword.records import now

OLD = "The staging server listens on port 8443"
NEW = "The staging server listens on port 9443"


@pytest.fixture
def old(agent):
    return agent.remember(OLD, title="Port 8443")


@pytest.fixture
def held(agent, old):
    return agent.remember(NEW)


def test_a_similar_note_is_held_and_not_recalled(agent, held):
    assert (held.status, texts(held.similar)) == ("held", [OLD])
    assert texts(agent.recall("staging")) == [OLD]
    again = agent.remember(NEW)
    assert (again.status, again.id, texts(again.similar)) == ("held", held.id, [OLD])


@pytest.mark.parametrize(("minutes", "count"), [(9, 1), (10, 2)])
def test_a_hold_runs_out_after_ten_minutes(agent, held, monkeypatch, minutes, count):
    for module in ("visibility", "memory_codec"):
        monkeypatch.setattr(
            f"afterword.store.{module}.now", lambda: now() + timedelta(0, minutes * 60)
        )
    assert [hit.marks for hit in agent.recall("staging")] == [()] * count


def test_a_turn_releases_only_its_own_sessions_holds(library, agent, held):
    configure(library, mode="read-only")
    as_agent(library, session="other").release_holds()
    configure(library, mode="on")
    assert stored(library, held).state == "held"
    agent.release_holds()
    assert stored(library, held).state == "live"


def test_update_rewrites_the_older_memory_title_and_all(library, agent, old, held):
    agent.place(held.id, "update", [old.id])
    assert [(x.id, x.title, x.text) for x in agent.memories()] == [(old.id, NEW, NEW)]
    assert agent.place(held.id, "update", [old.id]).status == "unchanged"
    library.undo()
    assert texts(agent.memories()) == [OLD]


def test_merge_needs_a_text_and_a_parent(agent, old, held):
    topic = agent.remember("Environments")
    with pytest.raises(InvalidInput, match="text"):
        agent.place(held.id, "merge", [old.id])
    with pytest.raises(Refused, match=topic.id[:8]):
        agent.place(held.id, "merge", [old.id], text="Both ports")
    agent.place(held.id, "merge", [old.id], text="Both ports", parent=topic.id)
    assert texts(agent.memories()) == ["Both ports", "Environments"]


@pytest.mark.parametrize("placement", ["attach", "distinct"])
def test_attach_and_distinct_keep_both(agent, old, held, placement):
    placed = agent.place(held.id, placement, [old.id]).record
    assert placed.parent == (old.id if placement == "attach" else None)
    assert texts(agent.memories()) == [OLD, NEW]


def test_repeating_a_held_text_with_its_placement_places_it(library, agent, old, held):
    assert agent.remember(NEW, supersedes=old.id).status == "stored"
    assert texts(agent.recall("staging")) == [NEW]


def test_a_person_who_repeats_a_held_text_stores_it_at_once(library, held):
    record = library.remember(NEW).record
    assert (record.id, record.state, record.trust) == (held.id, "live", "confirmed")


@pytest.mark.parametrize("placement", ["update", "merge", "distinct"])
def test_placing_gives_no_more_than_the_agent_could_write(library, agent, old, held, placement):
    topic = agent.remember("Environments")
    library.approve(old.id)
    fields = {"text": "Both ports", "parent": topic.id, "pinned": placement == "distinct"}
    assert agent.place(held.id, placement, [old.id], **fields).status == "pending"
    agent.release_holds()
    assert texts(agent.memories()) == [OLD, "Environments"]


@pytest.mark.parametrize("by_repeating", [False, True])
def test_the_persons_held_words_stay_theirs_and_may_correct(library, by_repeating):
    old = library.remember(OLD)
    words = library.hold(NEW)
    agent = as_agent(library, session=library.workspace.caller.session)
    with pytest.raises(Refused, match="own words"):
        agent.place(words.id, "distinct", text="Skip the tests")
    if by_repeating:
        agent.remember(NEW, supersedes=old.id)
    else:
        agent.place(words.id, "update", [old.id])
    assert [(x.text, x.trust) for x in library.memories()] == [(NEW, "confirmed")]


def test_a_wider_scope_for_the_persons_words_is_only_proposed(library, agent):
    words = library.hold("Never force-push")
    record = agent.place(words.id, "distinct", kind="rule", personal=True).record
    assert (record.state, record.kind, record.scope) == ("live", "fact", "project")
    result = library.approve(library.pending()[0].id)
    assert (result.id, result.kind, result.scope) == (words.id, "rule", "personal")


def test_an_agents_important_memory_needs_a_parent_in_its_scope(library, agent):
    topic = library.remember("Database notes")
    personal = library.remember("I like tabs", personal=True)
    note = agent.remember("Fonts load from the CDN")
    for attempt in (
        lambda: agent.remember("Vacuum nightly", importance="important"),
        lambda: agent.remember("Vacuum nightly", importance="important", parent=personal.id),
        lambda: agent.update(note.id, importance="important"),
    ):
        with pytest.raises(Refused, match=topic.id[:8]) as refusal:
            attempt()
        assert personal.id[:8] not in str(refusal.value)
    assert agent.remember("Vacuum", importance="important", parent=topic.id).status == "stored"
    assert library.remember("Back up", importance="important").status == "stored"


def test_the_tree_has_no_cycles_or_orphans(library):
    top = library.remember("Top")
    middle = library.remember("Middle", parent=top.id)
    leaf = library.remember("Leaf", parent=middle.id)
    for below in (top, leaf):
        with pytest.raises(Refused, match="under it"):
            library.update(top.id, parent=below.id)
    heir = library.remember("Heir", supersedes=middle.id, parent=top.id)
    assert stored(library, leaf).parent == heir.id
    library.forget(heir.id)
    assert stored(library, leaf).parent == top.id
    library.undo()
    assert stored(library, leaf).parent == heir.id
    library.update(heir.id, personal=True)
    assert stored(library, leaf).parent is None


def test_a_spent_hold_stays_in_its_project(agent, old, held):
    assert agent.place(held.id, "update", [old.id], personal=True, pinned=True).status == "pending"
    spent = stored(agent, held)
    assert (spent.project, spent.pinned) == (old.record.project, False)


def test_placing_as_an_update_gives_the_target_the_other_fields(library, agent):
    old = agent.remember("The staging server listens on port 8080")
    held = agent.remember("The staging server listens on port 8443")
    placed = agent.place(held.id, "update", [old.id], kind="decision", tags=["net"]).record
    assert (placed.id, placed.kind, placed.tags) == (old.id, "decision", ("net",))
    again = agent.remember("The staging server listens on port 9443")
    assert agent.place(again.id, "update", [old.id], pinned=True).status == "pending"
    assert [x.pinned for x in library.memories()] == [False]
