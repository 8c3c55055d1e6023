"""Importing from dsh-memory."""

import json
from dataclasses import asdict

import pytest
from support.library import configure
from support.predecessors import dsh_memory, everything, proposal, reasons, snapshot

from afterword.records import local_day

PORT = "Staging listens on 8443, see §4 and issue #12. #ops → vault:staging/db"
FREEZE = "Deploys are frozen for the audit."
SECRET = "plum-orchard-ladder"
EDGES = "| x | y | z | before |\n## 关系边（手工）\n"
EDGES += "| 实体A | 关系 | 实体B | 证据 |\n|:---|---|---|---|\n"
EDGES += "| Mira / Tomas | works_at | Lakeside | notes |\n"


@pytest.fixture
def folder(tmp_path):
    source = dsh_memory(
        tmp_path / "dsh",
        memory=[
            f"{PORT} <!-- v: 2026-02-03 --> <!-- trigger: staging,端口 -->",
            "",
            f"{FREEZE} <!-- trigger: deploy -->",
            "发布前先跑测试#规则\n有效期至：2099-01-31",
        ],
        user=[f"Likes short answers, and once typed {SECRET} here."],
        proposals=[
            proposal(FREEZE, "confirmed", expires="2099-06-01", confirmedAt="2026-03-07T12:00:00Z"),
            proposal("Use tabs.", "rejected"),
            proposal("Mondays are for triage.", "confirmed"),
            proposal(
                "Works from Oslo.", track="user", lifecycle="situational", expires="2099-02-01"
            ),
            proposal("Always sign commits.", lifecycle="rule"),
            proposal("---\nname: cut-release\n---\nTag, then publish.", track="skill"),
        ],
        vault={"staging/db": SECRET, "人/电话": "555-0100-77"},
    )
    (source.parent / "wiki" / "_meta").mkdir(parents=True)
    (source.parent / "wiki" / "_meta" / "relations.md").write_text(EDGES, encoding="utf-8")
    return source


def edges(library):
    with library.workspace.read() as txn:
        return [(x.source, x.target) for x in txn.tables.graph.edges(txn.view.project)]


def check_result(library):
    found = everything(library)
    port, freeze = found[PORT], found[FREEZE]
    assert (port.trust, port.scope, port.kind) == ("confirmed", "personal", "fact")
    assert (port.tags, port.triggers) == (("ops",), ("staging", "端口"))
    assert (local_day(port.created), local_day(freeze.created)) == ("2026-02-03", "2026-03-07")
    assert local_day(freeze.expires) == "2099-06-02"
    rule = found["发布前先跑测试#规则\n有效期至：2099-01-31"]
    assert (rule.kind, rule.importance) == ("rule", "important")
    assert local_day(rule.expires) == "2099-02-01"
    assert found["Likes short answers, and once typed [redacted] here."].kind == "preference"
    assert [
        (x.text[:6], x.lifecycle, x.skill) for x in sorted(library.pending(), key=lambda x: x.text)
    ] == [
        ("---\nna", "stable", "cut-release"),
        ("Always", "rule", None),
        ("Works ", "situational", None),
    ]
    assert len(found) == 7
    assert library.vault.get("人/电话") == "555-0100-77"
    assert edges(library) == [("Mira", "Lakeside"), ("Tomas", "Lakeside")]


def test_entries_proposals_edges_and_the_vault_carry_over(library, folder):
    before = snapshot(folder.parent)
    report = library.import_file(folder)
    check_result(library)
    assert (report.imported, report.carried) == (7, {"vault entries": 2, "edges": 2})
    assert reasons(report, "skipped") == {
        "SUGGESTIONS.jsonl line 2": "the proposal was rejected",
        "SUGGESTIONS.jsonl line 3": "the proposal was approved, but MEMORY.md no longer has it",
    }
    assert SECRET not in json.dumps(asdict(report))
    assert snapshot(folder.parent) == before


def test_files_as_windows_saves_them_give_the_same(library, folder):
    for path in filter(lambda x: x.is_file(), folder.parent.rglob("*")):
        text = path.read_text(encoding="utf-8").replace("\n§\n", "\n\n§ \n\n")
        text = text.replace('"status": "p', '"Status": "P').replace("trigger:", "Trigger :")
        text = text.replace("2026-02-03", "2026/2/3").replace("}\n", "}\n\n")
        path.write_bytes(("\ufeff" + text.rstrip("\n").replace("\n", "\r\n")).encode())
    assert library.import_file(folder).failed == 0
    check_result(library)


def test_a_second_run_brings_back_nothing_that_the_person_took_away(library, folder):
    library.import_file(folder)
    found = everything(library)
    library.forget(found[FREEZE].id)
    library.update(found[PORT].id, text="Staging moved to 9443.")
    library.reject(found["Always sign commits."].id)
    library.vault.remove("人/电话")
    library.disconnect("Mira", "Lakeside")
    again = library.import_file(folder)
    assert (again.imported, again.carried, again.failed) == (0, {}, 0)
    assert library.vault.refs() == ["staging/db"]


def test_a_different_vault_entry_is_kept(library, folder):
    library.vault.set("staging/db", "another-value")
    report = library.import_file(folder)
    assert "another value for staging/db" in reasons(report, "skipped")["VAULT.md.enc entry 1"]
    assert library.vault.get("staging/db") == "another-value"


def test_the_vault_waits_for_its_key(library, folder, monkeypatch):
    key_file = folder.parent / ".memory-vault.key"
    key = key_file.read_text(encoding="utf-8")
    key_file.unlink()
    assert "was not found" in reasons(library.import_file(folder), "failed")["VAULT.md.enc"]
    monkeypatch.setenv("DSH_MEMORY_VAULT_KEY", "wrong")
    assert "does not open" in reasons(library.import_file(folder), "failed")["VAULT.md.enc"]
    monkeypatch.setenv("DSH_MEMORY_VAULT_KEY", key)
    assert library.import_file(folder).carried == {"vault entries": 2}


def test_a_preview_writes_nothing(library, folder):
    report = library.import_file(folder, dry_run=True)
    assert (report.imported, report.carried) == (7, {"vault entries": 2, "edges": 2})
    assert not library.workspace.runtime.database.exists()


def test_rules_past_the_budget_are_not_lost(library, tmp_path):
    configure(library, pinned_bytes=600)
    rules = [f"Rule {word}: {'keep the builds green ' * 8}#规则" for word in "ABCDEF"]
    report = library.import_file(dsh_memory(tmp_path, memory=rules))
    assert (report.imported, report.failed) == (6, 0)
    assert [everything(library)[rule].kind for rule in rules] == ["rule"] * 6
    assert "pinned_bytes" in reasons(report, "altered")["MEMORY.md entry 6"]
    assert rules[0] in [hit.text for hit in library.recall("Rule A builds green", limit=6)]


def test_an_unclear_date_is_named(library, tmp_path):
    source = dsh_memory(tmp_path, memory=["Old note <!-- v: 01/02/2026 -->", "Fine note"])
    report = library.import_file(source)
    assert "01/02/2026" in reasons(report, "failed")["MEMORY.md entry 1"]
    assert list(everything(library)) == ["Fine note"]


def test_an_agent_only_proposes(library, agent, folder):
    report = agent.import_file(folder)
    assert {x.trust for x in everything(library).values()} == {"pending"}
    assert (report.carried, library.vault.refs(), edges(library)) == ({}, [], [])
