"""Finding and resolving contradictions between live memories."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.library import import_rows, texts

import afterword
from afterword.errors import Refused
from afterword.text.statements.contradictions import contradiction

DATA = Path(__file__).resolve().parents[2] / "benchmarks" / "data"
OLD, NEW = "Staging listens on port 8443.", "Staging listens on port 9443."


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def pairs(library):
    return [(x.older.text, x.newer.text, x.reason) for x in library.truth.contradictions()]


def test_the_labelled_pairs_are_mostly_told_apart():
    labelled = [row for path in DATA.glob("contradictions/*.jsonl") for row in rows(path)]
    found = [x for x in labelled if contradiction(x["first"], x["second"])]
    right = sum(bool(x["conflict"]) for x in found)
    assert right >= 0.9 * len(found)
    assert right >= 0.7 * sum(bool(x["conflict"]) for x in labelled)


def test_every_write_path_leads_to_the_queue_but_a_proposal_does_not(library, agent):
    library.remember(OLD)
    library.suggest("Staging listens on port 7443.")
    agent.remember(NEW)
    agent.release_holds()
    import_rows(library, {"text": "订单服务支持批量退款。"}, {"text": "订单服务不支持批量退款。"})
    assert pairs(library) == [
        ("订单服务支持批量退款。", "订单服务不支持批量退款。", "negation"),
        (OLD, NEW, "number"),
    ]


def test_keeping_one_supersedes_the_other_until_it_is_undone(library):
    old, new = library.remember(OLD), library.remember(NEW)
    library.truth.keep(old.id, over=new.id)
    assert (texts(library.recall("staging port")), pairs(library)) == ([OLD], [])
    library.undo()
    assert pairs(library) == [(OLD, NEW, "number")]


def test_an_open_library_follows_changes_and_compares_only_new_pairs(library, project, monkeypatch):
    compared = []

    def noting(*pair):
        compared.append(pair)
        return contradiction(*pair)

    monkeypatch.setattr("afterword.memory.contradictions.contradiction", noting)
    library.remember(OLD)
    new = library.remember(NEW)
    assert pairs(library) == [(OLD, NEW, "number")]
    with afterword.open(project) as other:
        other.remember("Invoices round per line.")
        assert (pairs(library), compared) == ([(OLD, NEW, "number")], [(OLD, NEW)])
        other.update(new.id, text="Staging does not listen on port 8443.")
        assert [reason for *_, reason in pairs(library)] == ["negation"]
        other.purge(new.id)
        assert pairs(library) == []


def test_a_later_process_compares_only_what_is_new_or_back(library, project, monkeypatch):
    old, later = library.remember(OLD), "Staging listens on port 7443."
    library.remember(NEW)
    assert len(pairs(library)) == 1
    library.forget(old.id)
    library.remember(later)
    assert pairs(library) == [(NEW, later, "number")]
    library.restore(old.id)
    assert len(pairs(library)) == 3
    monkeypatch.delattr("afterword.memory.contradictions.contradiction")
    with afterword.open(project) as other:
        assert pairs(other) == pairs(library)


def test_an_import_compares_in_advance_and_a_redaction_compares_again(library, monkeypatch):
    import_rows(library, {"text": OLD}, {"text": NEW})
    with monkeypatch.context() as patch:
        patch.delattr("afterword.memory.contradictions.contradiction")
        assert len(pairs(library)) == 1
    library.purge_text("on port 9443")
    assert pairs(library) == []


def test_one_projects_contradictions_are_not_reused_for_another(library, tmp_path):
    library.remember(OLD)
    library.remember(NEW)
    other = afterword.Library(replace(library.workspace, cwd=tmp_path))
    assert (len(pairs(library)), pairs(other)) == (1, [])


def test_keeping_both_lasts_until_either_text_changes(library, project, tmp_path):
    old, new = library.remember(OLD), library.remember(NEW)
    library.truth.keep_both(old.id, new.id)
    library.undo()
    assert len(pairs(library)) == 1
    library.truth.keep_both(old.id, new.id)
    library.update(new.id, tags=["infra"])
    library.export_file(tmp_path / "out.jsonl")
    with afterword.open(project, home=tmp_path / "other") as other:
        other.import_file(tmp_path / "out.jsonl")
        assert pairs(library) == pairs(other) == []
    library.update(new.id, text="Staging listens on port 7443.")
    assert len(pairs(library)) == 1


def test_only_a_person_settles_and_only_two_memories(library, agent):
    old, new = library.remember(OLD), library.remember(NEW)
    with pytest.raises(Refused, match="Only a person"):
        agent.truth.keep(new.id, over=old.id)
    with pytest.raises(Refused, match="Only a person"):
        agent.truth.keep_both(new.id, old.id)
    with pytest.raises(Refused, match="same memory"):
        library.truth.keep(new.id, over=new.id)
