"""Topics, merges and the budget for pins and rules."""

from dataclasses import replace

import pytest
from support.cli import run, run_json
from support.library import configure, import_rows, message, stored, texts

import afterword
from afterword.errors import InvalidInput, NotFound, Refused
from afterword.memory.topics import TOPICS
from afterword.recall.pinned import OVER_BUDGET
from afterword.records import State

LONG = "Keep the changelog current. " * 12


def test_a_refusal_lists_closer_memories_and_then_the_fitting_topic(library, agent):
    library.remember("Lunch is at noon")
    with pytest.raises(Refused, match=r"would fit:\n\[topic:decisions\]"):
        agent.remember("We chose Postgres", kind="decision", importance="important")
    library.remember("Postgres runs in a container on the build machine")
    with pytest.raises(Refused, match=r"would fit:\n.*container.*\n\[topic:decisions\]"):
        agent.remember("We chose Postgres", kind="decision", importance="important")
    with pytest.raises(NotFound, match="topic:status"):
        agent.remember("We chose Postgres", parent="topic:unknown")


def test_topics_are_parents_everywhere_but_no_memories(library, agent, home, tmp_path):
    assert library.tree() == []
    assert list(home.iterdir()) == []
    agent.remember("We chose Postgres", importance="important", parent="decisions")
    library.remember("Answer briefly", personal=True, parent="topic:conventions")
    assert len(library.memories()) == 2
    assert library.recall("decisions conventions choices") == []
    library.export_file(tmp_path / "out.jsonl")
    with afterword.open(tmp_path, home=tmp_path / "elsewhere") as other:
        assert other.import_file(tmp_path / "out.jsonl").reasons == []
        assert [x.parent for x in other.memories()] == ["topic:decisions", "topic:conventions"]


def test_undoing_a_merge_gives_the_same_records_and_results(library):
    import_rows(library, message("Staging uses port 8443 and sits behind the Envoy gateway"))
    first = library.remember("Staging uses port 8443", tags=["net"], ref="a", parent="environment")
    second = library.remember("Backups run nightly", tags=["ops"], ref="b")
    child = library.remember("Dana holds the certificate", parent=second.id)

    def state():
        records = {x.id: replace(x, revision="") for x in library.memories()}
        hits = [*library.recall("staging backups"), *library.context("Envoy gateway").hits]
        return records, [replace(hit, revision="") for hit in hits]

    before = state()
    assert before[1][-1].trust == "history"
    text = "Staging uses port 8443 and sits behind the Envoy gateway. Backups run nightly"
    merged = library.tidy.merge([first.id, second.id], text).record
    assert (merged.tags, merged.ref, merged.refs) == (("net", "ops"), "a", ("b",))
    assert (merged.parent, stored(library, child).parent) == ("topic:environment", merged.id)
    assert stored(library, first).state is State.SUPERSEDED
    library.undo()
    assert state() == before


def test_a_merge_needs_two_of_one_scope_and_an_agents_waits_for_review(library, agent):
    ids = [library.remember(text).id for text in ("Port is 8443", "Backups run nightly")]
    with pytest.raises(InvalidInput, match="two different"):
        library.tidy.merge([ids[0], ids[0]])
    with pytest.raises(Refused, match="different places"):
        library.tidy.merge([ids[0], library.remember("Be brief", personal=True).id])
    with pytest.raises(Refused, match="needs a parent"):
        agent.tidy.merge(ids)
    proposal = agent.tidy.merge(ids, parent="environment")
    assert proposal.status == "pending"
    assert library.approve(proposal.id).text == "Port is 8443\nBackups run nightly"


def test_purging_an_original_takes_its_text_out_of_the_merge(library):
    ids = [library.remember(x).id for x in ("Dana lives in Leeds", "Backups run nightly")]
    library.tidy.merge(ids)
    library.purge(ids[0])
    assert texts([*library.memories(), *library.memories(retired=True)]) == ["Backups run nightly"]


@pytest.fixture
def full(library):
    """A personal pin and a project's rule, which take the budget to its last byte."""
    library.remember("Answer in British English", personal=True, pinned=True)
    rule = library.remember(LONG, kind="rule")
    configure(library, pinned_bytes=len(library.context("thanks").text.encode()))
    return rule


def test_the_budget_is_measured_as_it_is_injected(library, full):
    budget = library.tidy.budget()
    assert budget.used == budget.limit
    assert library.context("thanks").warning == ""
    with pytest.raises(Refused, match=rf"one of these:\n\[{full.id[:8]}\] \d+ bytes"):
        library.update(full.id, text=LONG.strip() + "!")


@pytest.mark.parametrize("path", ["remember", "pin", "rule", "approve", "restore", "undo"])
def test_no_path_leads_past_the_budget(library, agent, full, path):
    plain, proposal = library.remember("Port 8443"), agent.remember("Use tabs", kind="rule")
    library.forget(full.id)
    library.remember(LONG.replace("current", "ordered"), kind="rule")
    attempts = {
        "remember": lambda: library.remember("Be kind", personal=True, pinned=True),
        "pin": lambda: library.update(plain.id, pinned=True),
        "rule": lambda: library.update(plain.id, kind="rule"),
        "approve": lambda: library.approve(proposal.id),
        "restore": lambda: library.restore(full.id),
        "undo": lambda: library.undo(full.id),
    }
    before = library.memories()
    with pytest.raises(Refused, match="pinned_bytes"):
        attempts[path]()
    assert library.memories() == before


def test_an_import_reports_what_does_not_fit_and_takes_the_rest(library, full):
    report = import_rows(library, {"text": "Use tabs", "kind": "rule"}, {"text": "Port 8443"})
    assert (report.imported, report.failed) == (1, 1)
    assert "pinned_bytes" in report.reasons[0].reason


def test_a_personal_pin_must_fit_other_projects(library, full, tmp_path):
    with afterword.open(tmp_path) as other, pytest.raises(Refused, match='project "project"'):
        other.remember("Be kind", personal=True, pinned=True)


def test_over_the_budget_shrinking_is_allowed_and_the_session_is_told(library, full):
    configure(library, pinned_bytes=200)
    context = library.context("thanks")
    assert full.id[:8] in context.warning and context.text.endswith(context.warning)
    assert library.context("thanks", shown={OVER_BUDGET: context.warning}).warning == ""
    assert library.remember(LONG[:200], kind="rule", supersedes=full.id).status == "stored"


def test_the_commands_arrange_memories(project, monkeypatch):
    monkeypatch.chdir(project)
    first, second = (run_json("remember", x)["id"] for x in ("Port 8443", "Backups run nightly"))
    assert run_json("attach", first, "environment")["parent"] == "topic:environment"
    assert run_json("attach", second, first)["parent"] == first
    tree = run_json("tree")
    assert [(x["depth"], x["id"]) for x in tree["tree"]] == [
        *enumerate(["topic:environment", first, second])
    ]
    assert [x["id"] for x in tree["topics"]] == list(TOPICS)
    assert f"    {second[:8]}  Backups" in run("tree", "environment").out
    assert run("attach", second).code == 2
    assert run_json("attach", second, "--top")["parent"] is None
    merged = run_json("merge", first, second)["id"]
    assert run_json("pin", merged)["pinned"]
    assert [x["id"] for x in run_json("pin")["memories"]] == [merged]
    assert not run_json("unpin", merged)["pinned"]
