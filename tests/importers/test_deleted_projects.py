"""A project's export contains all that its deletion erases, and restores it."""

import json

import pytest
from support.cli import run
from support.devices import code_of, device, sync_until_quiet
from support.history import faults, harvest, history, host_log, messages
from support.library import as_agent, import_rows, message, texts

import afterword
from afterword.importers.export.jsonl import PROJECT_COPY, export_file

RULE = "Firing starts at dawn"


def fill(library):
    import_rows(library, message(f"{RULE}, they say"), message("Never mind the glaze"))
    library.forget(library.recall("glaze")[0].id)
    top = library.remember_from(library.recall("dawn")[0].id, RULE)
    library.update(library.remember("It heats to 900", parent=top.id).id, text="It heats to 950")
    library.forget(library.remember("Thrown away").id)
    library.update(library.remember("I like short answers").id, personal=True)


def contents(library, path):
    """What its export holds, without the ids."""
    export_file(library.workspace, path, PROJECT_COPY)
    rows = [x for x in map(json.loads, path.read_bytes().splitlines()) if "text" in x]
    names = {row["id"]: row["text"] for row in rows}
    return sorted(
        (
            *(row.get(name) for name in ("text", "state", "scope", "derived_from")),
            names.get(row.get("parent")),
            [names[x] for x in row.get("evidence", ())],
            [x["text"] for x in row.get("revisions", ())],
        )
        for row in rows
    )


def test_the_export_brings_a_deleted_project_back(library, home, project, tmp_path, monkeypatch):
    fill(library)
    host_log(home, project, [("Why is the kiln cold?", "It restarts.")])
    harvest(library)
    library.connect("kiln", "feeds", "shop")
    (folder := tmp_path / "linked").mkdir()
    with afterword.open(folder) as linked:
        linked.update(linked.remember("I work late").id, personal=True)
        linked.remember("Clay comes from York")
        linked.projects.link(str(project))
    with afterword.open(home) as other:
        other.remember("I like tabs", personal=True)
    before = contents(library, tmp_path / "before.jsonl")
    assert {"Thrown away", "I work late", "Clay comes from York"} < {x[0] for x in before}
    monkeypatch.chdir(project)
    path = tmp_path / "copy.jsonl"
    assert "forgotten" in run("project", "export", path).out
    assert b"tabs" not in path.read_bytes()

    for _ in "12":
        removal = library.projects.delete()
        assert texts(library.memories()) == ["I like tabs"]
        assert as_agent(library).import_file(path).imported == 0
        report = library.import_file(path)
        assert (report.reasons, report.imported) == ([], removal.memories + removal.messages)
        assert report.carried == {"edges": 1}
        assert [library.import_file(path).imported, harvest(library).messages] == [0, 0]
        assert contents(library, again := tmp_path / "again.jsonl") == before
        assert {x.reason for x in library.import_file(again).reasons} == {"already in the library"}
    assert faults(library) == []


def test_what_was_purged_by_itself_stays_out(library, tmp_path):
    sessions = [message(f"Said in {x}", session=x) for x in ("before", "after", "kept", "late")]
    import_rows(library, *sessions, message("Said alone"), message("Log in with plum-orchard"))
    alone = library.remember("Purged by itself")
    library.remember("Purged after its return")
    export_file(library.workspace, path := tmp_path / "copy.jsonl", PROJECT_COPY)
    library.purge(alone.id)
    library.purge(library.recall("alone")[0].id)
    library.history.purge(session="before")
    library.vault.set("db", "plum-orchard")
    library.projects.delete()
    library.history.purge(session="late")
    library.import_file(path)
    library.purge(library.memories()[0].id)
    library.history.purge(session="after")
    for is_deleted in (False, True):
        if is_deleted:
            library.projects.delete()
        library.import_file(path)
        assert library.memories() == []
        assert sorted(texts(messages(library))) == ["Log in with [redacted]", "Said in kept"]


def test_a_purge_of_the_project_is_no_deletion(library, tmp_path):
    fill(library)
    export_file(library.workspace, path := tmp_path / "copy.jsonl", PROJECT_COPY)
    library.history.purge(None)
    assert library.import_file(path).imported == 0


@pytest.mark.parametrize("is_backed_up", [False, True])
def test_the_export_brings_it_back_after_a_restore_too(library, tmp_path, is_backed_up):
    (fill if is_backed_up else lambda x: x.remember("Clay comes from York"))(library)
    library.backups.write(backup := tmp_path / "memory.backup")
    if not is_backed_up:
        fill(library)
    before = contents(library, tmp_path / "before.jsonl")
    import_rows(library, message("Said alone"))
    export_file(library.workspace, path := tmp_path / "copy.jsonl", PROJECT_COPY)
    library.purge(library.recall("alone")[0].id)
    library.projects.delete()
    library.backups.restore(backup, lambda: pytest.fail("This machine's key opens it."))
    assert history(library) == library.memories() == []
    library.import_file(path)
    assert contents(library, tmp_path / "again.jsonl") == before


@pytest.mark.parametrize("syncs_between", [False, True])
def test_a_returned_project_reaches_synced_devices(tmp_path, syncs_between):
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        fill(laptop)
        for each in (laptop, desk):
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop), history=True)
        sync_until_quiet(laptop, desk)
        before = contents(laptop, path := tmp_path / "copy.jsonl")
        laptop.projects.delete()
        if syncs_between:
            sync_until_quiet(laptop, desk)
            assert history(desk) == desk.memories() == []
        laptop.import_file(path)
        sync_until_quiet(laptop, desk)
        for each in (laptop, desk):
            assert contents(each, tmp_path / "again.jsonl") == before
            assert (each.import_file(path).imported, faults(each)) == (0, [])
