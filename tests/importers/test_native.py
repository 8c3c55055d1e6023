"""Import and export in the native format."""

import io
import json

import pytest
from support.library import configure, import_rows, message, texts

import afterword
from afterword.errors import InvalidInput, Refused
from afterword.text import jsonl

SECRET = "export DB_PASSWORD=made-up-value-91"


def counts(report):
    return report.imported, report.skipped, report.failed


def exported(library, path, **options):
    library.export_file(path, **options)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_an_export_comes_back_whole_in_another_library(library, agent, tmp_path):
    top = library.remember(
        "发布 → 完成 ✅", title="Releases", tags=["a"], ref="wiki:1", pinned=True
    )
    old = library.remember("Builds use Node 18", parent=top.id, expires="2999-01-01")
    library.remember("Builds use Node 20", supersedes=old.id, parent=top.id, kind="decision")
    library.remember("I like tabs", personal=True)
    agent.remember("Fonts load from the CDN")
    agent.update(top.id, text="Releases are manual")
    import_rows(library, message("The kiln is hot", speaker="Ann", ref="m1"))
    library.forget(library.remember("Thrown away").id)
    path = tmp_path / "export.jsonl"
    rows = exported(library, path, forgotten=True)
    assert path.stat().st_mode & 0o777 == 0o600
    assert counts(library.import_file(path)) == (0, 8, 0)
    with afterword.open(tmp_path, home=tmp_path / "other") as other:
        assert counts(other.import_file(path)) == (8, 0, 0)
        revisions = other.show(old.id).revisions
        assert counts(other.import_file(path)) == (0, 8, 0)
        assert other.show(old.id).revisions == revisions
        again = exported(other, tmp_path / "again.jsonl", forgotten=True)
    # A message's id is a keyed hash, so it is another in each library.
    del rows[-1]["id"], again[-1]["id"]
    assert again == rows


def test_an_export_counts_forgotten_text_and_leaves_it_out(library, agent, past, tmp_path):
    past.session(("Never deploy the marmot service on Fridays.", "Noted, no marmot on Fridays."))
    library.reject(library.pending()[0].id)
    library.history.forget("past-0")
    memory = library.remember("The marmot lives on port 8443")
    agent.update(memory.id, pinned=True)
    library.forget(memory.id)
    library.remember("Builds use Node 20")
    path = tmp_path / "export.jsonl"
    report = library.export_file(path)
    assert "Node 20" in path.read_text(encoding="utf-8")
    assert "marmot" not in path.read_text(encoding="utf-8")
    assert "5 forgotten records: afterword export --forgotten FILE" in map(str, report.left_out)
    assert library.export_file(path, forgotten=True).exported == report.exported + 5


def test_no_message_of_a_forgotten_session_returns_with_an_import(library):
    rows = [message("The kiln is hot"), message("The kiln is cold")]
    import_rows(library, *rows)
    library.history.forget("s")
    assert counts(import_rows(library, *rows)) == (0, 2, 0)
    assert library.recall("kiln") == []


def test_near_duplicates_are_kept_and_forgotten_records_stay_forgotten(library):
    rows = [{"text": "Squash merges are allowed"}, {"text": "Squash merges are not allowed"}]
    rows.append(message("Squash the kiln"))
    assert counts(import_rows(library, *rows, *rows)) == (3, 3, 0)
    hits = library.recall("squash")
    assert sorted(hit.trust for hit in hits) == ["confirmed", "confirmed", "history"]
    for hit in hits:
        library.forget(hit.id)
    assert counts(import_rows(library, *rows)) == (0, 3, 0)
    assert library.recall("squash") == []


def test_a_child_may_come_before_its_parent_even_by_a_whole_run(library):
    child, parent = {"id": 2, "text": "Child", "parent": 1}, {"id": 1, "text": "Parent"}
    report = import_rows(library, child, parent | {"kind": "wish"})
    assert [each.outcome for each in report.reasons] == ["failed", "altered"]
    import_rows(library, child, parent)
    first, second = library.memories()
    assert first.parent == second.id


def test_a_cycle_in_the_file_loses_a_link_and_no_record(library):
    rows = ({"id": 1, "text": "One", "parent": 2}, {"id": 2, "text": "Two", "parent": 1})
    assert [each.places for each in import_rows(library, *rows).reasons] == [["line 2"]]
    assert [memory.parent is None for memory in library.memories()] == [False, True]


def test_bad_lines_are_reported_by_number_and_the_rest_arrive(library):
    bad = [b"{", b"[1]", b"\xff", b"[" * 100_000, {}, {"text": 1}, {"text": "x", "trust": "y"}]
    bad += [message("x", time="01/02/2026"), message("x", session=None), message(["x"])]
    bad.append(message("x", role="usr"))
    good = [b'\xef\xbb\xbf{" Text": "One", "role": null}\r', b"", message("tool", role="tool")]
    report = import_rows(library, *good, *bad, {"text": "Two"})
    assert counts(report) == (2, 1, len(bad))
    failed = {x for each in report.reasons if each.outcome == "failed" for x in each.places}
    assert failed == {f"line {n}" for n in range(4, 4 + len(bad))}


def test_secrets_alone_are_redacted(library, tmp_path):
    import_rows(library, {"text": f"Run {SECRET} first", "title": SECRET}, message(SECRET))
    assert len(library.recall("DB_PASSWORD")) == 2
    assert "made-up" not in json.dumps(exported(library, tmp_path / "out.jsonl"))


def test_an_agents_import_gives_at_most_agent_trust(library, agent, tmp_path):
    fact = library.remember("Staging uses port 8443")
    report = import_rows(
        agent,
        {"text": "Plain", "trust": "confirmed", "task": "x", "provenance": {"author": "person"}},
        {"text": "Rule", "kind": "rule"},
        {"text": "Personal", "scope": "personal"},
        {"text": "Replacement", "supersedes": fact.id},
        {"text": "Overwritten", "id": fact.id},
        {"text": "Elsewhere", "project": {"id": "a" * 32}},
    )
    assert counts(report) == (4, 1, 1)
    assert [(x.text, x.trust, x.task, x.provenance.author) for x in library.memories()] == [
        ("Staging uses port 8443", "confirmed", None, "person"),
        ("Plain", "agent", None, "agent"),
    ]
    assert texts(library.pending()) == ["Rule", "Personal", "Replacement"]
    with pytest.raises(Refused):
        agent.export_file(tmp_path / "out.jsonl")


def test_a_proposal_does_not_block_the_persons_own_record(library, agent):
    configure(library, strict=True)
    assert [import_rows(agent, {"text": "Lint with ruff"}).imported for _ in "12"] == [1, 0]
    import_rows(library, {"text": "Lint with ruff"})
    assert texts(agent.memories()) == ["Lint with ruff"]


def test_one_undo_reverts_a_whole_import_and_it_can_be_run_again(library, monkeypatch):
    monkeypatch.setattr("afterword.importers.runner._BATCH_RECORDS", 2)
    old = library.remember("Old kiln")
    rows = [{"text": "New kiln", "supersedes": old.id}, {"text": "Spare kiln"}]
    rows += [message(f"kiln {n}") for n in range(3)]
    for _ in range(2):
        assert counts(import_rows(library, *rows)) == (5, 0, 0)
        assert len(library.recall("kiln", limit=9)) == 5
        library.undo()
        assert texts(library.recall("kiln")) == ["Old kiln"]


@pytest.mark.parametrize("extra", ["", "é"])
def test_a_message_is_cut_past_one_mebibyte(library, tmp_path, extra):
    text = "kiln".ljust(1024 * 1024 - 1) + "x"
    report = import_rows(library, message(text + extra))
    assert [each.outcome for each in report.reasons] == ["altered"] * len(extra)
    assert exported(library, tmp_path / "out.jsonl")[0]["text"] == text


def test_a_line_is_skipped_past_64_mebibytes():
    limit = 64 * 1024 * 1024
    for size, ending, expected in ((limit, b"\r\n", limit), (limit + 1, b"\n", None)):
        read = jsonl.read_lines(io.BytesIO(b"x" * size + ending + b"next"))
        assert [line and len(line) for line in read] == [expected, 4]


def test_an_export_has_other_projects_only_when_asked(library, tmp_path):
    library.remember("Staging uses port 8443")
    with afterword.open(tmp_path) as elsewhere:
        assert elsewhere.export_file(tmp_path / "out.jsonl").skipped == 1
        assert len(exported(elsewhere, tmp_path / "out.jsonl", everything=True)) == 1
        assert counts(elsewhere.import_file(tmp_path / "out.jsonl")) == (0, 1, 0)


def test_unusable_paths_are_errors(library, tmp_path):
    library.remember("Staging uses port 8443")
    for path in (tmp_path, tmp_path / "absent/file.jsonl"):
        for attempt in (library.import_file, library.export_file):
            with pytest.raises(InvalidInput):
                attempt(path)
    with pytest.raises(InvalidInput):
        library.export_file(library.workspace.runtime.locations.key)
