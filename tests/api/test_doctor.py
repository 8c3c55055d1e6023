"""Each layer's check, and rebuilding what is derived."""

from typing import get_args

import pytest
from support.cli import run, run_json
from support.history import is_anywhere, sql
from support.library import configure, import_rows, message
from support.models import write_tiny_model

import afterword
from afterword.api import doctor
from afterword.api.vault import Vault
from afterword.errors import HealthState, LibraryDamaged
from afterword.maintenance import model_setup
from afterword.records import Author

QUERIES = ("staging port", "kiln", "src/deploy.py", "runbook rollback", "数据库", "old")
LAYERS = "settings key integrity revisions ledger indexes model vault budgets queue"
DAMAGE = [
    "DELETE FROM memories",
    "UPDATE memories SET state = 'live'",
    "UPDATE memories SET project = NULL",
    "UPDATE memories SET head = (SELECT min(n) FROM log WHERE subject = memories.id)",
    "UPDATE memories SET id = 'x' || id",
    "UPDATE memories SET size = 99",
    "UPDATE sessions SET size = 0",
    "UPDATE passages SET size = 99",
    "DELETE FROM memory_terms",
    "UPDATE message_terms SET terms = 'other'",
    "INSERT INTO passage_terms (rowid, terms) VALUES (99, 'kiln')",
    "DELETE FROM memory_terms_data WHERE id > 10",
    "UPDATE message_terms_data SET block = x'ffffffffffffff' WHERE id = 10",
    "DELETE FROM mentions",
    "INSERT INTO mentions VALUES ('memory', 999, 'kiln', 'kiln')",
]


@pytest.fixture
def filled(library, agent, project, monkeypatch):
    monkeypatch.chdir(project)
    port = library.remember("Staging listens on port 80, see src/deploy.py")
    library.update(port.id, text="Staging listens on port 8443, see src/deploy.py")
    library.update(port.id, tags=["ops"], pinned=True)
    agent.update(port.id, text="Staging listens on port 1")
    library.forget(library.remember("The old kiln is cold").id)
    library.purge(library.remember("The wombat is purged").id)
    library.remember("数据库每天备份", personal=True)
    library.hold("A held thought")
    Vault(library.workspace).set("db", "opensesame")
    import_rows(library, message("The kiln is hot"), message("Is it?", role="assistant"))
    (project / "wiki").mkdir()
    (project / "wiki/run.md").write_bytes(b"# Runbook\n\nRollback with `src/deploy.py`.\n")
    library.sources.add_folder(project / "wiki")
    return library


def faults(library):
    return {check.name: check.state for check in library.doctor() if not check.is_healthy}


def results(library):
    return [[(x.id, round(x.score, 4)) for x in library.recall(query)] for query in QUERIES]


def truth(library):
    return [sql(library, f"SELECT * FROM {x}") for x in ("log", "bodies", "ledger", "messages")]


def test_every_layer_has_a_stable_state_and_a_remedy(library, project, monkeypatch):
    monkeypatch.chdir(project)
    key = library.workspace.runtime.locations.key
    for step, code in [(list, 0), (lambda: library.remember("A fact"), 0), (key.unlink, 1)]:
        step()
        checks = run_json("doctor", code=code)["checks"]
        assert {*LAYERS.split(), "last backup", "dsh"} <= {check["name"] for check in checks}
        for check in checks:
            assert check["state"] in get_args(HealthState)
            assert check["state"] == "ok" or check["remedy"], check
    assert faults(library) == {"key": "locked"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_what_is_derived_is_found_and_repaired(filled, damage):
    found, kept = results(filled), truth(filled)
    assert faults(filled) == {}
    sql(filled, damage)
    filled.close()
    assert faults(filled) == {"indexes": "corrupt"}
    assert filled.rebuild()
    assert (faults(filled), results(filled), truth(filled)) == ({}, found, kept)


def test_an_open_library_follows_a_fix_and_purges_still_erase(filled):
    found = results(filled)
    sql(filled, "UPDATE memories SET state = 'forgotten'")
    filled.close()
    assert results(filled) != found
    assert run_json("doctor", "--fix")["rebuilt"]
    assert results(filled) == found
    filled.purge(filled.recall("数据库")[0].id)
    assert not is_anywhere(filled, "数据")


def test_damaged_vectors_are_found_and_rebuilt(filled, tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERWORD_MODEL", "tiny")
    model_setup.install(filled.workspace.runtime, write_tiny_model(tmp_path / "tiny", seed=1), None)
    found = results(filled)
    for damage in (
        "UPDATE memory_vectors SET vector = substr(vector, 1, 9)",
        "UPDATE passage_vectors SET doc = 99",
        "UPDATE message_vectors SET vector = CAST(substr(vector, 1, 4)"
        " || zeroblob(length(vector) - 4) AS BLOB)",
    ):
        sql(filled, damage)
        assert faults(filled) == {"indexes": "corrupt"}
        filled.rebuild()
        assert (faults(filled), results(filled)) == ({}, found)


def test_memories_keep_their_projects_through_merges_and_splits(library, tmp_path):
    def heads():
        return sql(library, "SELECT * FROM memories ORDER BY id")

    with afterword.open(tmp_path) as other:
        here, there = library.remember("Ours").record, other.remember("Theirs").record
    with library.workspace.write() as txn:
        txn.tables.projects.merge(there.project, here.project, Author.PERSON)
    library.update(there.id, text="Theirs, edited while merged")
    assert faults(library) == {}
    with library.workspace.write() as txn:
        txn.tables.projects.split(there.project, Author.PERSON)
    before = heads()
    sql(library, "DELETE FROM memories")
    library.rebuild()
    assert heads() == before


def test_a_fix_is_refused_to_an_agent_and_on_an_altered_log(filled, monkeypatch):
    sql(filled, "DELETE FROM mentions; UPDATE bodies SET body = replace(body, '8443', '9443')")
    with pytest.raises(LibraryDamaged, match="outside Afterword"):
        filled.rebuild()
    assert sql(filled, "SELECT * FROM mentions") == []
    monkeypatch.setenv("CLAUDECODE", "1")
    assert "Only a person" in run("doctor", "--fix").err


def test_the_vault_and_the_budget_can_fail(filled, chat):
    sql(filled, "UPDATE keys SET secret = randomblob(32) WHERE purpose = 'vault'")
    configure(filled, pinned_bytes=10)
    assert faults(filled) == {"vault": "corrupt", "budgets": "incompatible"}
    assert "vault: corrupt. An entry cannot" in chat.tool("memory_health")


def test_the_tool_says_what_it_left_out_and_names_no_other_project(
    filled, chat, tmp_path, monkeypatch
):
    (elsewhere := tmp_path / "skunkworks").mkdir()
    with afterword.open(elsewhere) as other:
        other.remember("Always wear a hat", kind="rule")
        import_rows(other, *(message(f"Line {n}") for n in range(100)))
    monkeypatch.setattr(doctor, "QUICK_SECONDS", 60)
    answer = chat.tool("memory_health")
    assert "indexes: ok" in answer
    assert "skunkworks" not in answer
    monkeypatch.setattr(doctor, "QUICK_SECONDS", 0)
    answer = chat.tool("memory_health")
    assert answer.startswith("No fault was found.")
    for name in ("integrity", "revisions", "ledger", "indexes"):
        assert f"{name}: timeout. Left unfinished" in answer
    filled.workspace.runtime.locations.key.unlink()
    assert "key: locked" in chat.tool("memory_health")
