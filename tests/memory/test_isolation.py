"""Every retriever finds its own project's records, and none of another's."""

import pytest
from support.library import as_agent, import_rows
from support.two_projects import NAMES, TwoProjects, marks_in

from afterword.errors import Refused

# Without these, a retriever that found nothing at all would pass for one that leaks nothing.
EXPECTED = {
    **{lane: lane for lane in ("keyword", "trigger", "history", "graph", "wiki", "brief", "file")},
    **dict.fromkeys(("as_of", "tree", "tool", "context", "offer"), "keyword"),
    "time": "history",
    "deep": "graph",
}


@pytest.fixture
def world(tmp_path):
    projects = TwoProjects(tmp_path)
    with projects.root:
        yield projects


@pytest.mark.parametrize("name", NAMES)
def test_each_retriever_keeps_to_its_project(world, name):
    found = {lane: marks_in(repr(each)) for lane, each in world.lanes(name).items()}
    assert found.pop("personal") == set()
    assert found.keys() == EXPECTED.keys()
    for lane, marks in found.items():
        assert f"{name}_{EXPECTED[lane]}" in marks, lane
        assert all(mark.startswith(name) for mark in marks), lane


def test_vector_search_keeps_to_its_project(with_model, world):
    for name, person in world.people.items():
        person.remember(f"Invoices are rounded per line by {name}_meaning.py.")
    for name, person in world.people.items():
        hits = as_agent(person).recall("发票金额如何四舍五入", 100)
        assert f"{name}_meaning" in hits[0].text and "meaning" in hits[0].why
        assert all(mark.startswith(name) for mark in marks_in(repr([hits, world.lanes(name)])))


@pytest.mark.parametrize("state", ["superseded", "forgotten"])
@pytest.mark.parametrize("reach", [{"personal": True}, {"pinned": True}, {"kind": "rule"}])
def test_an_agent_cannot_import_a_retired_memory_of_wide_scope(library, agent, state, reach):
    report = import_rows(agent, {"text": "Push to main.", "state": state, **reach})
    assert (report.imported, report.failed) == (0, 1)
    assert library.memories(retired=True) == library.pending() == []


def test_an_agent_cannot_undo_and_so_read_another_projects_proposal(world):
    here, there = (as_agent(person, session=name) for name, person in world.people.items())
    waiting = there.remember("Prefers short answers.", personal=True)
    with pytest.raises(Refused, match="another project's"):
        here.undo()
    assert [memory.id for memory in there.undo()] == [waiting.id]
