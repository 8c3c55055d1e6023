"""Importing from Missher."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from support.library import configure
from support.logs import harness_log
from support.predecessors import (
    APRIL,
    MARCH,
    everything,
    missher_alias,
    missher_database,
    missher_project,
    missher_row,
    reasons,
    snapshot,
)

import afterword
from afterword.errors import InvalidInput

MEMORIES = "approved_memories"


@pytest.fixture
def other(tmp_path):
    """It has the working directory's name, and is out of sight from there."""
    folder = tmp_path / "far" / "away" / "project"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def database(home, project, other):
    archived = {"lifecycle_state": "archived"}
    return missher_database(
        home / ".dsh" / "missher-memory",
        [
            *missher_project("p1", project, capture=0, sessions=["agent:main:one"]),
            *missher_project("p2", other, recall=0),
            missher_row(MEMORIES, "m1", "p1", "We queue with Redis.", pinned=1),
            missher_row(MEMORIES, "m2", None, "Answer briefly.", kind="personal-preference"),
            missher_row(MEMORIES, "m3", "p1", "Lint first.", **archived),
            missher_row(MEMORIES, "m4", "p1", "lint  first", **archived),
            missher_row(MEMORIES, "m5", "p2", "The other one ships on Fridays."),
            missher_row(
                "memory_capsules", "k1", "p1", "Lint first!", source_ids_json='["m3","m4"]'
            ),
            missher_row("memory_capsules", "k2", "p1", "Rolled back.", status="superseded"),
            missher_row("candidates", "c-m1", "p1", "We queue with Redis.", status="approved"),
            missher_row("candidates", "c2", "p1", "Try Valkey.", kind="next"),
            missher_row("candidates", "c3", "p1", "Never mind.", status="forgotten"),
            missher_row("candidates", "c4", "p2", "Perhaps Thursdays."),
        ],
    )


def bound(library):
    with library.workspace.read() as txn:
        return [
            key for keys in txn.tables.tencentdb_bindings.in_view(txn.view).values() for key in keys
        ]


def test_memories_capsules_settings_and_bindings_carry_over(library, database):
    before = snapshot(database.parent)
    report = library.import_file(database)
    found = everything(library)
    assert {text: (x.trust, x.state, x.scope, x.kind) for text, x in found.items()} == {
        "We queue with Redis.": ("confirmed", "live", "project", "decision"),
        "Answer briefly.": ("confirmed", "live", "personal", "preference"),
        "Lint first!": ("confirmed", "live", "project", "decision"),
        "Lint first.": ("confirmed", "superseded", "project", "decision"),
        "lint  first": ("confirmed", "superseded", "project", "decision"),
        "Try Valkey.": ("pending", "live", "project", "next"),
    }
    pinned = found["We queue with Redis."]
    assert (pinned.pinned, pinned.ref, pinned.created.month, pinned.updated.month) == (
        True,
        "m1",
        3,
        4,
    )
    assert found["Lint first!"].merges == (found["Lint first."].id, found["lint  first"].id)
    settings = library.workspace.settings()
    assert (settings.capture, settings.auto_recall) == ("off", True)
    assert (settings.recall_limit, settings.recall_bytes) == (3, 256)
    assert bound(library) == ["agent:main:one"]
    assert reasons(report, "skipped")["candidates row 3"] == "it was forgotten"
    assert (report.imported, report.skipped, report.failed) == (8, 3, 0)
    assert snapshot(database.parent) == before


@pytest.mark.parametrize("by_link", [True, False])
def test_an_unmatched_project_waits_under_its_name(library, database, other, by_link):
    (name,) = library.import_file(database).unlinked.values()
    assert name == f"project-{missher_alias(other)[:8]}"
    with afterword.open(other) as there:
        if by_link:
            there.projects.link(name)
        assert there.import_file(database).imported == 0
        assert {"The other one ships on Fridays.", "Perhaps Thursdays."} <= set(everything(there))
        assert "Try Valkey." not in everything(there)
        assert not there.workspace.settings().auto_recall


def test_a_harness_session_shows_where_a_project_is(library, database, other, home):
    harness_log(home / ".dsh/sessions/w/s1/session.jsonl", [("Hi", "Hello")], cwd=other)
    assert library.import_file(database.parent).unlinked == {}
    with afterword.open(other) as there:
        assert "The other one ships on Fridays." in everything(there)


def test_a_setting_that_the_person_set_or_removed_stays_so(library, database):
    configure(library, for_project=True, recall_limit=9)
    library.import_file(database)
    configure(library, for_project=True, capture=None)
    again = library.import_file(database)
    settings = library.workspace.settings()
    assert (again.imported, again.carried) == (0, {})
    assert (settings.recall_limit, settings.capture) == (9, "work")


def test_what_was_said_while_missher_did_not_capture_stays_out(library, database, project, home):
    library.import_file(database)
    for name, month in (("before", 2), ("after", 5)):
        start = datetime(2026, month, 1, tzinfo=UTC)
        harness_log(
            home / f"{name}.jsonl", [("Hi", "Hello")], cwd=project, session=name, start=start
        )
    configure(library, for_project=True, capture="conversation")
    library.history.read(home.glob("*.jsonl"))
    assert [each.id for each in library.history.sessions()] == ["before"]


def test_without_its_key_nothing_goes_to_the_working_directory(library, database):
    (database.parent / "key.bin").write_bytes(bytes(32))
    report = library.import_file(database)
    assert list(everything(library)) == ["Answer briefly."]
    assert len(report.unlinked) == 2
    assert "without key.bin" in "".join(reasons(report, "failed").values())


def test_version_one_is_read_with_what_a_running_plugin_has_not_checkpointed(
    library, tmp_path, project
):
    rows = [*missher_project("p1", project), missher_row(MEMORIES, "m1", "p1", "Early.")]
    path = missher_database(tmp_path / "m", rows, version=1)
    with closing(sqlite3.connect(path, isolation_level=None)) as running:
        running.execute("UPDATE approved_memories SET content = 'Late.'")
        names = sorted(path.parent.iterdir())
        library.import_file(path)
        assert sorted(path.parent.iterdir()) == names
    assert list(everything(library)) == ["Late."]


def test_a_later_version_is_refused(library, tmp_path):
    with pytest.raises(InvalidInput, match="version 1 or 2"):
        library.import_file(missher_database(tmp_path / "m", [], version=3))


def test_an_agent_changes_no_setting_binding_or_other_project(library, agent, database):
    report = agent.import_file(database)
    assert (report.carried, bound(library)) == ({}, [])
    assert library.workspace.settings().capture == "work"
    assert "confirmed" not in {x.trust for x in everything(library).values()}
    assert len(library.projects.listing().projects) == 1


def export(path, name, short_hash):
    def item(content, **fields):
        dates = {"createdAt": MARCH, "updatedAt": APRIL}
        return {"scope": "project", "kind": "decision", "content": content, **dates, **fields}

    document = {
        "schemaVersion": 1,
        "project": {"projectKey": "p1", "basename": name, "shortHash": short_hash},
        "candidates": [
            item("Try Valkey.", candidateId="c2", status="pending"),
            item("Never mind.", candidateId="c3", status="forgotten"),
            item("We queue with Redis.", candidateId="c-m1", status="approved"),
            item("Answer briefly.", candidateId="c-m2", status="approved", scope="personal"),
        ],
        "approvedMemories": [
            item("We queue with Redis.", memoryId="m1", sourceCandidateIds=["c-m1"], pinned=True)
        ],
    }
    document["project"]["recallEnabled"] = False
    text = json.dumps(document, indent=2).replace('"content"', '"Content"')
    path.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    return path


def test_an_export_and_the_database_do_not_repeat_each_other(library, database, tmp_path, project):
    file = export(tmp_path / "x.json", "renamed", missher_alias(project)[:8])
    assert library.import_file(file).imported == 3
    assert everything(library)["We queue with Redis."].pinned
    assert not library.workspace.settings().auto_recall
    assert library.import_file(database).imported == 5


@pytest.mark.parametrize(("name", "is_here"), [("project", True), ("shop", False)])
def test_without_a_key_an_export_goes_by_the_folder_s_name(library, tmp_path, name, is_here):
    library.import_file(export(tmp_path / "x.json", name, "0a1b2c3d"))
    assert ("We queue with Redis." in everything(library)) is is_here
