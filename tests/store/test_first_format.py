"""A library as the first release wrote it opens whole. The fixture is never written again."""

import shutil
from pathlib import Path

import pytest
from support.cli import run
from support.history import faults, history, sql
from support.library import import_rows, texts

from afterword.records import Edge
from afterword.store import index_state

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def old(library, monkeypatch):
    path = library.workspace.runtime.locations.library
    path.parent.mkdir(mode=0o700, parents=True)
    shutil.copyfile(FIXTURE / "library.db", path)
    path.chmod(0o600)
    assert run("key", "import", stdin=(FIXTURE / "recovery-code.txt").read_bytes()).code == 0
    monkeypatch.setenv("AFTERWORD_PROJECT", "shop")
    return library


def test_all_of_its_records_are_there(old):
    assert [(x.text, x.trust, x.kind, x.scope, x.pinned) for x in old.memories()] == [
        ("The gateway fronts every service", "confirmed", "fact", "project", False),
        ("Staging listens on port 8443", "confirmed", "fact", "project", False),
        ("部署前必须先清理缓存", "confirmed", "rule", "project", False),
        ("I like short answers", "confirmed", "preference", "personal", True),
        ("Builds use Node 22", "confirmed", "fact", "project", False),
        ("The report job needs 512 MiB", "agent", "fact", "project", False),
        ("The database password → vault:db", "confirmed", "fact", "project", False),
        ("The old shop ran on PHP", "confirmed", "fact", "project", False),
    ]
    gateway, port, _, _, node, *_ = old.memories()
    assert (gateway.parent, gateway.importance) == ("topic:architecture", "important")
    assert (port.title, port.parent, port.ref) == ("Staging port", gateway.id, "ticket-12")
    assert (port.tags, port.triggers, node.expires.year) == (("infra",), ("preview",), 2999)
    assert [x.text[-4:] for x in old.truth.log(port.id)] == ["8080", "8443"]
    assert texts(old.show(port.id).messages) == ["It listens on 8443."]
    assert texts(old.show(node.id).lineage) == ["Builds use Node 18", "Builds use Node 22"]
    assert texts(old.memories(retired=True)) == ["Builds use Node 18", "Lunch is at noon"]
    assert texts(old.pending()) == ["Always squash commits"]
    assert history(old) == ["Which port does staging use?", "It listens on 8443."]
    assert old.vault.get("db") == "a made-up password"
    assert old.graph().edges == (Edge("web-shop", "calls", "billing-api"),)
    assert old.workspace.settings().recall_limit == 3
    assert list(old.projects.linked().values()) == ["old-shop"]
    assert {x.name for x in old.projects.listing().projects} == {"shop", "blog"}
    assert faults(old) == []


def test_its_index_is_that_of_the_first_analyzer_and_is_not_rebuilt_for_it(old, monkeypatch):
    monkeypatch.setattr(index_state, "ANALYZER_DIGESTS", index_state.ANALYZER_DIGESTS[:1])
    assert old.recall("preview") and not old.workspace.runtime.database.has_outdated_index
    assert sql(old, "SELECT DISTINCT analyzer FROM index_state") == [("433246a924c2c901",)]


def test_its_purges_are_known_to_a_restore_that_comes_before_any_migration(old, tmp_path):
    backup = shutil.copyfile(FIXTURE / "library.db", tmp_path / "backup.db")
    assert old.backups.restore(backup, str).purged is not None


def test_it_is_searched_and_written_and_keeps_its_purges(old):
    assert old.recall("缓存")[0].text == "部署前必须先清理缓存"
    assert old.recall("preview")[0].ref == "ticket-12"
    assert old.recall("walrus narwhal aside") == []
    report = import_rows(old, {"text": "The narwhal must be erased"}, {"text": "Something new"})
    assert (report.imported, report.skipped, faults(old)) == (1, 1, [])
