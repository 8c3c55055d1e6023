"""Entities, their edges, and deep recall."""

import pytest
from support.cli import run, run_json
from support.library import texts

import afterword
from afterword.errors import InvalidInput, NotFound, Refused

USES = "The billing-service keeps its ledger in Postgres"
VACUUM = "Postgres needs a vacuum each Sunday"


def test_what_is_named_together_is_connected(library, load):
    load(USES, "Postgres is backed up to S3")
    assert [(x.target, x.count) for x in library.graph("BillingService").edges] == [("Postgres", 1)]
    assert [x.target for x in library.graph("billing-service", 2).edges] == ["Postgres", "S3"]
    assert library.graph().entities[0].name == "Postgres"


def test_deep_follows_one_hop_and_widens_the_limit(library, load):
    load(USES, VACUUM, *(f"Quokka number {n}" for n in range(20)))
    assert texts(library.recall("billing-service")) == [USES]
    hits = library.recall("billing-service", deep=True)
    assert (texts(hits), list(hits[1].why)) == ([USES, VACUUM], ["graph"])
    assert len(library.recall("quokka", deep=True)) == 15


@pytest.mark.parametrize(
    ("near", "far", "query"),
    [("Redis", "Postgres", "redis?"), ("night shift", "vacuum", "who has the night shift?")],
)
def test_deep_follows_a_drawn_edge_while_it_is_there(library, near, far, query):
    library.remember(VACUUM, personal=True)
    library.connect(near, "looks after", far)
    assert texts(library.recall(query, deep=True)) == [VACUUM]
    assert library.recall(query, deep=True, scope="personal") == []
    library.disconnect(far, near)
    assert library.recall(query, deep=True) == []


def test_no_retriever_shows_what_the_caller_may_not_see(
    library, agent, load, tmp_path, monkeypatch
):
    load(USES)
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        other.remember("Postgres feeds Kafka")
        other.connect("billing-service", "calls", "Stripe")
    agent.remember("Postgres sits behind nginx")
    agent.remember("Always reach Postgres through kubectl", kind="rule")
    library.forget(library.remember("Postgres replaced MySQL").id)
    library.remember("Postgres runs in Docker", expires="2999-01-01")
    library.update(library.recall("Docker")[0].id, expires="2020-01-01")
    monkeypatch.setenv("AFTERWORD_TASK", "spike")
    library.remember("Postgres is watched by Grafana")
    monkeypatch.delenv("AFTERWORD_TASK")
    monkeypatch.setenv("AFTERWORD_STRICT", "true")
    for found in (agent.graph(), agent.graph("billing-service", 3)):
        names = {x.name for x in found.entities} | {x.target for x in found.edges}
        assert names == {"billing-service", "Postgres"}
    assert texts(agent.recall("billing-service today", deep=True)) == [USES]
    assert texts(agent.recall(date="today")) == [USES]
    assert agent.recall(date="today", scope="personal") == []


def test_a_purge_leaves_no_mention_or_term_of_any_revision(library):
    memory = library.remember("Quokka lives in src/burrow.py", tags=["marsupial"])
    library.update(memory.id, text="Wombat lives in src/tunnel.py")
    library.purge(memory.id)
    with library.workspace.read_unchecked() as txn:
        assert txn.tables.graph.mentions_of(None) == []
        assert txn.tables.memories.index.document_frequencies(["quokka", "wombat", "burrow"]) == {}


def test_bad_edges_are_refused(library, agent):
    with pytest.raises(InvalidInput):
        library.connect("Redis", "is", "redis")
    with pytest.raises(NotFound):
        library.disconnect("Redis", "Postgres")
    with pytest.raises(Refused):
        agent.connect("Redis", "feeds", "Postgres")


def test_an_agents_imported_edge_is_not_the_persons_until_they_draw_it(
    library, project, tmp_path, monkeypatch
):
    monkeypatch.chdir(project)
    graph, export = tmp_path / "memory.jsonl", tmp_path / "export.jsonl"
    relation = '{"type":"relation","from":"billing","to":"ledger","relationType":"feeds"}'
    graph.write_text(relation, "utf-8")
    run_json("import", graph)
    assert "an agent's, imported" in run("graph", "billing").out
    run_json("export", export)
    shown = run("graph", "billing", "--link", "ledger", "--as", "feeds").out
    assert (shown.count("drawn by you"), "imported" in shown) == (1, False)

    monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / "other"))
    run_json("import", export)
    assert "an agent's, imported" in run("graph", "billing").out


def test_the_command_links_once_and_unlinks(project, monkeypatch):
    monkeypatch.chdir(project)
    for _ in range(2):
        shown = run("graph", "Redis", "--link", "Postgres", "--as", "feeds").out
        assert shown.count("drawn by you") == 1
    assert run_json("graph", "Postgres", "--unlink", "redis")["edges"] == []
    assert run("graph", "--link", "Redis").code == 2
