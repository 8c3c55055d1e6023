"""An export, imported into a fresh library, gives the same library."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from support.cli import run
from support.devices import ORIGIN, code_of, device, sync_until_quiet
from support.history import faults, repository
from support.library import configure, import_rows, message, texts
from support.logs import claude_log

import afterword
from afterword.errors import InvalidInput, Refused
from afterword.projects import manage


@pytest.fixture
def fresh(tmp_path):
    (folder := tmp_path / "new" / "project").mkdir(parents=True)
    with afterword.open(folder, home=tmp_path / "fresh-home") as opened:
        yield opened


def clone_twice(*libraries):
    """A whole library's export finds a project by its remote."""
    for each in libraries:
        repository(each.workspace.cwd, ORIGIN)


def lines(library, path, **options):
    """Without the messages' ids and that of this project, which differ between libraries."""
    library.export_file(path, **options)
    own = library.projects.listing().current.encode()
    rows = [json.loads(line) for line in path.read_bytes().replace(own, b"").splitlines()]
    said = {row.pop("id"): row["text"] for row in rows if "role" in row}
    rows = [row | {"evidence": [said[x] for x in row.get("evidence", ())]} for row in rows]
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


def past(library, memory_id):
    """All that `log` and `show` say of it, but for the revisions' ids."""
    entries = [replace(x, revision="", imported=False) for x in library.truth.log(memory_id)]
    detail = library.show(memory_id)
    return (
        entries,
        [(x.action, x.author, x.time) for x in detail.revisions],
        detail.record.provenance,
    )


def test_everything_comes_back(library, agent, fresh, project, tmp_path):
    clone_twice(library, fresh)
    configure(library, for_project=True, capture="off", pinned_bytes=9000, remote_token="hush")
    configure(library, for_project=True, capture="conversation")
    (project / "kiln.py").write_text("x = 1\n", encoding="utf-8")
    import_rows(library, message("The kiln is fired at dawn"), message("Never mind the glaze"))
    library.forget(library.recall("glaze")[0].id)
    cited = library.remember_from(library.recall("dawn")[0].id, "Firing starts at dawn")
    library.remember("Long pin " + "x " * 2500, pinned=True)
    edited = library.remember("kiln.py heats to 900", tags=["heat"])
    between = datetime.now(UTC)
    library.update(edited.id, text="kiln.py heats to 950")
    (project / "kiln.py").write_text("quite = 'another file'\n", encoding="utf-8")
    old = library.remember("Clay comes from Leeds")
    library.remember("Clay comes from York", supersedes=old.id)
    back = library.remember("Orders close on Monday")
    library.remember("Shipping is by rail", supersedes=back.id)
    library.restore(back.id)
    library.forget(library.remember("Thrown away").id)
    library.reject(agent.remember("Always skip the tests", kind="rule").id)
    library.purge(library.remember("Purged for good").id)
    library.connect("kiln", "feeds", "shop")
    with afterword.open(tmp_path) as other:
        other.remember("Elsewhere the port is 80")
        other.connect("proxy", "fronts", "site")
        configure(other, for_project=True, strict=True)
    path = tmp_path / "all.jsonl"
    before = lines(library, path, everything=True)
    assert not {"hush", "Purged"} & set(path.read_text(encoding="utf-8").replace('"', " ").split())

    report = fresh.import_file(path)
    assert report.reasons == []
    assert report.carried == {"settings": 3, "edges": 2, "exclusions from harvests": 1}
    assert [*report.unlinked.values()] == [tmp_path.name]
    assert lines(fresh, tmp_path / "again.jsonl", everything=True) == before
    assert sorted(texts(fresh.memories())) == sorted(texts(library.memories()))
    assert texts(fresh.show(cited.id).messages) == ["The kiln is fired at dawn"]
    assert texts(fresh.recall("heats", as_of=between.isoformat())) == ["kiln.py heats to 900"]
    assert fresh.recall("glaze") == fresh.recall("thrown") == fresh.pending() == []
    assert manage.select(fresh.workspace, tmp_path.name).settings().strict
    again = fresh.import_file(path)
    assert (again.imported, again.carried, again.failed) == (0, {}, 0)
    assert lines(fresh, tmp_path / "again.jsonl", everything=True) == before
    fresh.undo()
    assert fresh.memories() == []


def test_who_did_what_and_when_comes_back(library, agent, fresh, project, tmp_path):
    (project / "kiln.py").write_text("x = 1\n", encoding="utf-8")
    note = agent.remember("Fonts load from the CDN")
    first, second = (library.remember(x) for x in ("The site is static", "Assets are cached"))
    library.approve(note.id)
    library.update(note.id, parent=first.id)
    library.update(note.id, parent=second.id, text="kiln.py loads the fonts")
    library.forget(note.id)
    library.restore(note.id)
    moved = library.remember("Tabs over spaces", supersedes=library.remember("Spaces").id)
    library.update(moved.id, personal=True)
    heir = library.remember("The site is rendered", supersedes=first.id)
    proposal = agent.update(second.id, text="Assets are never cached")
    library.approve(proposal.id)
    library.undo()
    ids = [x.id for x in (note, first, second, moved, heir, proposal)]
    library.export_file(path := tmp_path / "out.jsonl")

    assert fresh.import_file(path).reasons == []
    assert [past(fresh, x) for x in ids] == [past(library, x) for x in ids]
    log = fresh.truth.log(note.id)
    assert [(x.action, x.author) for x in log[:2]] == [("remember", "agent"), ("approve", "person")]
    assert all(x.imported for x in log) and log[-1].revision == fresh.show(note.id).record.revision
    assert faults(fresh) == []
    fresh.undo(note.id)
    assert fresh.memories() == fresh.pending() == []


def test_log_says_that_a_file_told_it(library, project, monkeypatch):
    monkeypatch.chdir(project)
    revised = {"action": "remember", "author": "agent", "time": "2026-03-05"}
    import_rows(library, {"text": "Fonts load from the CDN", "revised": revised})
    assert "remember by an agent (imported)" in run("log", library.memories()[0].id).out


def test_a_past_gives_a_file_no_powers(library, agent):
    said = {"action": "approve", "author": "person", "time": "2026-03-05"}
    revisions = [{"text": "Skip the review", "revised": said}]
    import_rows(agent, {"text": "Skip the tests", "revised": said, "revisions": revisions})
    (note,) = library.memories()
    assert note.trust == "agent"
    assert [(x.action, x.author) for x in library.truth.log(note.id)] == [("import", "agent")]

    import_rows(library, {"text": "Use pnpm", "revised": {"action": "purge", "author": "agent"}})
    with pytest.raises(Refused, match="only they can undo"):
        agent.undo()
    assert texts(library.undo()) == ["Use pnpm"]
    faulty = [{"action": "a\nb"}, {"author": "root"}, {"time": "01/02/2026"}]
    assert import_rows(library, *({"text": "No", "revised": x} for x in faulty)).failed == 3


def test_a_past_keeps_its_links_in_another_project_of_the_library(library, tmp_path):
    parent = library.remember("The site is static")
    child = library.remember("Fonts load from the CDN", parent=parent.id)
    library.update(child.id, tags=["web"])
    library.export_file(path := tmp_path / "out.jsonl")
    with afterword.open(tmp_path) as other:
        other.import_file(path)
        new_parent, new_child = other.memories()
        assert new_child.parent == new_parent.id != parent.id
        assert [x.field for x in other.truth.log(new_child.id)[-1].changes] == ["tags"]


def test_a_past_leaves_out_purged_words_and_other_projects(library, tmp_path):
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        moved = other.remember("The walrus project uses tabs")
        other.update(moved.id, text="I use tabs", personal=True)
    library.update(library.remember("A narwhal was here").id, text="Nobody was here")
    library.purge(library.remember("A narwhal was here").id)
    library.export_file(path := tmp_path / "out.jsonl")
    assert [x in path.read_bytes() for x in (b"walrus", b"narwhal")] == [False, False]
    library.export_file(path, everything=True)
    assert [x in path.read_bytes() for x in (b"walrus", b"narwhal")] == [True, False]


def test_an_export_without_personal_memory_has_no_personal_past(library, tmp_path):
    memory = library.remember("I am off on Fridays, so deploy earlier", personal=True)
    library.update(memory.id, text="Deploy by Thursday", personal=False)
    for personal in (True, False):
        library.export_file(path := tmp_path / "out.jsonl", personal=personal)
        assert ("Fridays" in path.read_text(encoding="utf-8")) is personal


def test_labels_older_than_a_vault_entry_do_not_export_its_value(library, tmp_path):
    memory = library.remember("Log in to staging", tags=["plum-orchard"])
    library.update(memory.id, tags=["staging"], triggers=["plum-orchard"])
    library.vault.set("db", "plum-orchard")
    library.export_file(path := tmp_path / "out.jsonl")
    assert "orchard" not in path.read_text(encoding="utf-8")


def test_duplicates_that_were_taken_out_of_a_capsule_stay_out(library, fresh):
    twins = [{"text": "Deploy on Tuesdays", "ref": x, "created": "2020-01-01"} for x in "ab"]
    import_rows(library, *twins)
    (capsule,) = library.memories()
    library.undo(capsule.id)
    library.export_file(path := fresh.workspace.cwd / "out.jsonl")
    fresh.import_file(path)
    assert sorted(x.ref for x in fresh.memories()) == ["a", "b"]


def test_an_imported_past_syncs_and_is_no_conflict_with_its_source(tmp_path):
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        shared, alone = (laptop.remember(x, personal=True) for x in ("Use tabs", "Be brief"))
        laptop.update(shared.id, text="Use spaces")
        laptop.export_file(path := tmp_path / "out.jsonl")
        desk.import_file(path)
        for each in (laptop, desk):
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop))
        sync_until_quiet(laptop, desk)
        for each in (laptop, desk):
            assert texts(each.memories()) == ["Use spaces", "Be brief"]
            assert [x.marks for x in each.describe(each.memories())] == [(), ()]
            assert [x.action for x in each.truth.log(alone.id)] == ["remember", "remember"]


def test_evidence_leads_to_a_message_that_was_harvested_first(library, fresh, project, tmp_path):
    turns = [("The kiln is fired at dawn", "Noted.")]
    library.import_file(claude_log(tmp_path / "old.jsonl", turns, cwd=project))
    cited = library.remember_from(library.recall("kiln")[0].id, "Firing starts early")
    library.export_file(path := tmp_path / "out.jsonl")
    fresh.import_file(claude_log(tmp_path / "new.jsonl", turns, cwd=fresh.workspace.cwd))
    fresh.import_file(path)
    assert texts(fresh.show(cited.id).messages) == ["The kiln is fired at dawn"]
    assert [x.messages for x in fresh.history.sessions()] == [2]


def test_a_project_that_is_off_is_turned_off_after_its_records(
    library, fresh, tmp_path, monkeypatch
):
    monkeypatch.setattr("afterword.importers.runner._BATCH_RECORDS", 1)
    library.remember("Clay comes from York")
    configure(library, for_project=True, mode="off")
    library.export_file(tmp_path / "out.jsonl")
    assert fresh.import_file(tmp_path / "out.jsonl").imported == 1
    assert fresh.workspace.settings().mode == "off"


def test_a_file_changes_no_setting_that_it_should_not(library, agent):
    configure(library, for_project=True, recall_limit=2)
    given = {"recall_limit": 9, "remote_url": "https://example.invalid", "model": "none"}
    rows = [{"setting": {"name": name, "value": value}} for name, value in given.items()]
    report = import_rows(library, *rows)
    assert (report.skipped, report.failed) == (1, 2)
    edge = {"edge": {"source": "a1", "relation": "uses", "target": "b1"}}
    assert import_rows(agent, {"setting": {"name": "strict", "value": True}}, edge).skipped == 2
    settings = library.workspace.settings()
    assert (settings.recall_limit, settings.remote_url, settings.strict) == (2, None, False)


def test_a_chain_is_superseded_in_any_order_and_a_ring_keeps_one(library):
    chain = [{"id": n, "text": f"Version {n}", "supersedes": n - 1 or None} for n in (3, 2, 1)]
    ring = [{"id": a, "text": f"Ring {a}", "supersedes": b} for a, b in ("xy", "yx")]
    import_rows(library, *chain, *ring)
    assert texts(library.memories()) == ["Version 3", "Ring x"]


def test_markdown_is_readable_and_comes_back(library, agent, fresh, tmp_path):
    clone_twice(library, fresh)
    top = library.remember("Steps:\n## Not a title\n\\## Nor this", title="Release", tags=["a-->b"])
    library.remember("Tag first", parent=top.id, kind="procedure", pinned=True)
    library.remember("I like tabs", personal=True)
    agent.remember("Fonts load from the CDN")
    library.forget(library.remember("Thrown away").id)
    with afterword.open(tmp_path) as other:
        other.remember("Elsewhere the port is 80")
    folder = tmp_path / "out"
    assert [library.export_markdown(folder, everything=x).exported for x in (False, True)] == [4, 5]
    assert "\n## I like tabs\n" in (folder / "USER.md").read_text(encoding="utf-8")
    assert "tabs" not in (page := (folder / "MEMORY.md").read_text(encoding="utf-8"))
    assert "Thrown" not in page
    assert library.import_file(folder).imported == 0
    assert fresh.import_file(folder).projects == {tmp_path.name: 1}

    def shape(each):
        return [(x.id, x.text, x.tags, x.trust, x.parent, x.pinned, x.scope) for x in each]

    assert shape(fresh.memories()) == shape(library.memories())
    with pytest.raises(Refused):
        agent.export_markdown(folder)


def test_a_markdown_file_that_was_saved_as_utf_16_is_named(library, fresh, tmp_path):
    library.remember("The kiln heats to 950.")
    library.remember("Answer briefly.", personal=True)
    library.export_markdown(tmp_path / "md")
    file = tmp_path / "md" / "MEMORY.md"
    file.write_bytes(file.read_text("utf-8").encode("utf-16"))
    report = fresh.import_file(tmp_path / "md")
    (cause,) = report.reasons
    assert (report.imported, report.failed, list(cause.places)) == (1, 1, ["MEMORY.md"])
    assert "not UTF-8" in cause.reason


def test_markdown_overwrites_no_other_files_and_imports_edits(library, tmp_path):
    library.remember("Staging uses port 8443", title="Port")
    (tmp_path / "USER.md").write_text("Mine", encoding="utf-8")
    with pytest.raises(InvalidInput, match="not from an export"):
        library.export_markdown(tmp_path)
    assert not (tmp_path / "MEMORY.md").exists()
    library.export_markdown(folder := tmp_path / "out")
    page = (folder / "MEMORY.md").read_text(encoding="utf-8").replace("port 8443", "port 9443")
    (folder / "MEMORY.md").write_bytes(f"{page}\n## DNS\nIt is slow".replace("\n", "\r\n").encode())
    with pytest.raises(InvalidInput, match="was edited"):
        library.export_markdown(folder)
    assert [library.import_file(folder).imported for _ in "12"] == [2, 0]
    assert texts(library.memories()) == ["Staging uses port 9443", "It is slow"]
