"""Messy real-world sources, and re-imports after the person has changed things."""

import json

import pytest
from support.library import import_rows, texts

import afterword

EDGE = {"edge": {"source": "billing", "relation": "writes to", "target": "ledger"}}


def written(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def edges(library):
    with library.workspace.read() as txn:
        return [(x.source, x.target) for x in txn.tables.graph.edges(txn.view.project)]


def link_with_another(library, tmp_path, *, as_leader):
    (other := tmp_path / "other").mkdir()
    with afterword.open(other) as elsewhere:
        elsewhere.remember("Elsewhere")
        leader, member = (library, elsewhere) if as_leader else (elsewhere, library)
        leader.projects.link_into_current(str(member.workspace.cwd))


@pytest.mark.parametrize("as_leader", [True, False])
def test_a_removed_edge_stays_out_until_it_is_drawn_by_hand(library, tmp_path, as_leader):
    import_rows(library, EDGE)
    library.disconnect("Ledger", "billing")
    link_with_another(library, tmp_path, as_leader=as_leader)
    assert "removed earlier" in import_rows(library, EDGE).reasons[0].reason
    assert edges(library) == []
    library.connect(*EDGE["edge"].values())
    assert edges(library) == [("billing", "ledger")]


@pytest.mark.parametrize("as_leader", [True, False])
@pytest.mark.parametrize("given", [{}, {"id": "7"}, {"id": "a" * 32}])
def test_a_corrected_text_does_not_come_back_even_after_a_link(library, tmp_path, given, as_leader):
    row = {"text": "Staging listens on 8080", **given}
    import_rows(library, row)
    library.update(library.memories()[0].id, text="Staging listens on 8443")
    link_with_another(library, tmp_path, as_leader=as_leader)
    assert import_rows(library, row).imported == 0


@pytest.mark.parametrize("personal", [True, False])
def test_a_memory_that_changed_its_scope_does_not_come_back(library, personal):
    row = {"text": "Indent with tabs", "id": "a" * 32, "personal": personal}
    import_rows(library, row)
    library.update(row["id"], personal=not personal)
    library.forget(row["id"])
    assert (import_rows(library, row).imported, library.memories()) == (0, [])


@pytest.mark.parametrize("as_leader", [True, False])
def test_a_setting_is_not_imported_again_after_a_link(library, tmp_path, as_leader):
    row = {"setting": {"name": "recall_limit", "value": 3}}
    import_rows(library, row)
    link_with_another(library, tmp_path, as_leader=as_leader)
    assert import_rows(library, row).carried == {}


def test_a_vault_value_among_the_labels_is_redacted(library):
    library.vault.set("db", "plum-orchard-ladder")
    import_rows(library, {"text": "The database", "triggers": ["db", "plum-orchard-ladder"]})
    (memory,) = library.memories()
    assert "plum" not in str(memory)


def test_yaml_nulls_and_booleans_are_no_words(library, tmp_path):
    front = "title: null\ntags: ~\nexpires: null\npinned: no"
    library.import_file(written(tmp_path, "a.md", f"---\n{front}\n---\nUse pnpm"))
    assert [(x.title, x.tags, x.pinned) for x in library.memories()] == [("Use pnpm", (), False)]


def test_basic_memory_loses_no_words_to_tags_or_links(library, tmp_path):
    facts = ["Use #redis for the queue", "The brand colour is #ff6600"]
    links = "- depends_on [[Billing]] (until March)\n- Never deploy on Friday, see [[Outage]]"
    body = "".join(f"- [idea] {fact}\n" for fact in facts) + links
    library.import_file(written(tmp_path, "q.md", f"---\ntype: note\npermalink: q\n---\n{body}"))
    assert set(texts(library.memories())) == {*facts, links}


def test_respire_supersedes_across_projects(library, tmp_path):
    here = library.workspace.cwd.name
    records = [
        {"id": "1", "content": "Memcached", "project": here},
        {"id": "2", "content": "Redis", "project": "api", "supersedes": "1"},
        {"id": "3", "content": "Old root", "project": "api"},
        {"id": "4", "content": "New root", "project": "api", "supersedes": "3"},
        {"id": "5", "content": "Child", "project": here, "parent_id": "3"},
    ]
    library.import_file(written(tmp_path, "respire.json", records))
    assert texts(library.memories()) == ["Child"]


def test_a_private_prompt_of_claude_mem_stays_out(library, tmp_path):
    prompt = {"content_session_id": "s", "prompt_text": "#private My salary", "created_at": 1e9}
    export = {"observations": [], "summaries": [], "prompts": [prompt]}
    report = library.import_file(written(tmp_path, "export.json", export))
    assert (report.imported, report.skipped) == (0, 1)


def test_the_header_of_a_table_is_no_edge(library, tmp_path):
    written(
        tmp_path, "wiki/_meta/relations.md", "## 关系边\n|From|Is|To|\n|---|---|---|\n|a1|uses|b1|"
    )
    library.import_file(written(tmp_path, "memories/MEMORY.md", "One\n§\nTwo\n").parent)
    assert edges(library) == [("a1", "b1")]
