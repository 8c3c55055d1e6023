"""What all formats share: projects, steps, reports and previews."""

import pytest
from support.library import configure, import_rows, message, texts

import afterword
from afterword import Library
from afterword.errors import InvalidInput
from afterword.importers import registry, runner
from afterword.importers.items import Format, ImportIssue, ImportStep, ParsedRow
from afterword.importers.report import ImportReport


def run(library, *items, here=False):
    runner.run(library.workspace, items, report := ImportReport(), here=here)
    return report


def files_under(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file() and x.suffix != ".db-shm"}


def test_each_record_goes_to_its_own_project(library, project, tmp_path):
    (other := tmp_path / "other").mkdir()
    items = (
        ParsedRow("1", {"text": "By its folder"}, project),
        ParsedRow("2", {"text": "By its name"}, project="Project"),
        ParsedRow("3", {"id": "c", "text": "Child", "parent": "p"}, other),
        ParsedRow("4", {"id": "p", "text": "Parent"}, other),
        ParsedRow("5", {"text": "Far away"}, project="kiln"),
    )
    report = run(library, *items)
    assert (report.projects, [*report.unlinked.values()]) == ({"other": 2, "kiln": 1}, ["kiln"])
    assert texts(library.memories()) == ["By its folder", "By its name"]
    assert run(library, *items).imported == 0
    namesake = run(library, ParsedRow("6", {"text": "Namesake"}, project="other"))
    assert [*namesake.unlinked.values()] == ["other"]
    with afterword.open(other) as there:
        child, parent = there.memories()
    assert child.parent == parent.id
    assert run(library, items[-1], here=True).projects == {}
    assert texts(library.memories())[-1] == "Far away"


def test_an_agent_reaches_no_other_project(agent, tmp_path):
    step = ImportStep("3", "switches", lambda _: pytest.fail("ran"), tmp_path)
    report = run(
        agent, ParsedRow("1", {"text": "A"}, tmp_path), ParsedRow("2", {"text": "B"}), step
    )
    assert (report.imported, report.skipped) == (1, 2)


def test_a_project_that_is_off_takes_nothing_and_stops_nothing(library, tmp_path):
    (folder := tmp_path / "other").mkdir()
    with afterword.open(folder) as other:
        configure(other, for_project=True, mode="off")
    report = run(library, ParsedRow("1", {"text": "A"}, folder), ParsedRow("2", {"text": "B"}))
    assert (report.imported, report.reasons[0].places) == (1, ["1"])


def test_what_a_model_wrote_does_not_steer_every_session_unreviewed(library):
    rows = [{"personal": True}, {"kind": "rule"}, {"pinned": True}, {}]
    rows = [{"text": f"Note {n}", "trust": "agent", **row} for n, row in enumerate(rows)]
    assert [import_rows(library, *rows).imported for _ in "12"] == [4, 0]
    assert texts(library.memories()) == ["Note 3"]
    assert texts(library.pending()) == ["Note 0", "Note 1", "Note 2"]


def test_every_position_is_reported_up_to_the_bound(library, monkeypatch):
    monkeypatch.setattr("afterword.importers.report.MAX_POSITIONS", 70)
    skipped = [ImportIssue(f"entry {n}", f"reason {n}") for n in range(72)]
    report = run(library, *skipped, ImportIssue("last", "broken", "failed"))
    assert [x.places for x in report.reasons[69:]] == [["entry 69"], [], ["last"]]
    assert (report.skipped, report.reasons[70].count) == (72, 2)


@pytest.mark.parametrize("has_library", [False, True])
def test_a_dry_run_gives_the_real_report_and_changes_nothing(
    library, home, tmp_path, monkeypatch, has_library
):
    def switch(workspace):
        Library(workspace).settings.set("recall_limit", 3, for_project=False)
        return True

    items = [ParsedRow("1", {"text": "Known"}), ParsedRow("2", message("New")), ParsedRow("3", {})]
    items.append(ImportStep("4", "settings", switch))
    made_up = Format("Made up", lambda _: False, lambda *_: iter(items))
    monkeypatch.setattr(registry, "all_formats", lambda: [made_up])
    if has_library:
        library.remember("Known")
    before = files_under(home)
    preview = library.import_file(tmp_path, format="made-up", dry_run=True)
    assert files_under(home) == before
    assert (preview.imported, preview.failed) == (1 if has_library else 2, 1)
    real = library.import_file(tmp_path, format="made-up")
    assert vars(preview) | {"dry_run": False, "_outcome_counts": real._outcome_counts} == vars(real)
    with pytest.raises(InvalidInput, match="native, logs, made-up"):
        library.import_file(tmp_path, format="other")
