"""Listing, linking, renaming, exporting and deleting projects."""

import json
from contextlib import chdir

import pytest
from support.cli import run, run_json
from support.history import (
    TURNS,
    ago,
    an_hour_passes,
    faults,
    git,
    host_log,
    is_anywhere,
    repository,
)
from support.library import import_rows, message

import afterword

REMOTE = "https://git.example/team/api.git"


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    at(tmp_path / "other", "remember", "Theirs")
    return tmp_path / "other"


def at(folder, *arguments):
    with chdir(folder):
        return run_json(*arguments)


def contents(folder):
    """The memories' texts, and the sessions' ids."""
    memories, sessions = at(folder, "list")["memories"], at(folder, "sessions")["sessions"]
    return sorted([x["text"] for x in memories] + [x["id"] for x in sessions])


def capture(folder):
    return next(x["value"] for x in at(folder, "config")["settings"] if x["name"] == "capture")


def names():
    return sorted(each["name"] for each in run_json("project", "list")["projects"])


def test_link_shares_and_unlink_restores_what_was_brought(project, other, home):
    run_json("remember", "Mine")
    host_log(home, project)
    run_json("harvest")
    assert run_json("project", "link", "other") == {"linked": "other", "changed": {}}
    run_json("remember", "Joint")
    assert contents(project) == contents(other) == ["Joint", "Mine", "Theirs", "s1"]
    assert names() == ["other"]
    assert run_json("project", "unlink") == {"restored": True}
    assert (contents(project), contents(other)) == (["Mine", "s1"], ["Joint", "Theirs"])
    assert run_json("recall", "quokka")["hits"] and not at(other, "recall", "quokka")["hits"]
    assert run("project", "unlink").code == 1


@pytest.mark.parametrize("off_here", [True, False])
def test_a_link_never_turns_capture_on(project, other, off_here):
    at(project if off_here else other, "config", "set", "capture", "off", "--project")
    assert run_json("project", "link", other)["changed"] == {"capture": "off"}
    assert capture(project) == capture(other) == "off"
    run_json("project", "unlink")
    assert [capture(project), capture(other)] == ["off", "work"][:: 1 if off_here else -1]


def test_what_was_chosen_during_a_link_outlasts_it(project, other):
    at(other, "config", "set", "capture", "off", "--project")
    run_json("project", "link", other)
    run_json("config", "set", "capture", "off", "--project")
    run_json("project", "unlink")
    assert capture(project) == capture(other) == "off"


def test_a_link_does_not_spread_one_projects_exception(project, other):
    run_json("config", "set", "capture", "off")
    at(other, "config", "set", "capture", "raw", "--project")
    assert 'capture is now "off"' in run("project", "link", other).out


def test_linked_projects_keep_their_own_off_periods_and_purges(library, project, other, home):
    run_json("config", "set", "capture", "off", "--project")
    an_hour_passes(library)
    run_json("purge", "--project", "--yes")
    run_json("project", "link", other)
    at(other, "config", "set", "capture", "conversation", "--project")
    host_log(home, project, session="off", start=ago(minutes=30))
    host_log(home, project, session="purged")
    host_log(home, project, session="new", start=ago(minutes=-1))
    host_log(home, other, session="theirs", start=ago(minutes=30))
    run_json("harvest")
    assert contents(project) == ["Theirs", "new", "theirs"]


def test_an_import_adds_nothing_after_a_link(library, other):
    import_rows(library, message("Hello there"))
    run_json("project", "link", other)
    assert import_rows(library, message("Hello there")).imported == 0


def test_gaining_a_known_remote_joins_its_project_until_unlinked(project, tmp_path):
    clone = repository(tmp_path / "clone", REMOTE)
    at(clone, "remember", "Theirs")
    at(repository(project), "config", "set", "capture", "off", "--project")
    run_json("remember", "Mine")
    git(project, "remote", "add", "origin", REMOTE)
    run_json("remember", "Joint")
    assert (contents(clone), capture(project)) == (["Joint", "Mine", "Theirs"], "off")
    run_json("project", "unlink")
    run_json("remember", "Later")
    assert contents(project) == ["Later", "Mine"]


def test_an_unlinked_clone_starts_empty_with_its_settings_and_may_move(tmp_path):
    first, second = (repository(tmp_path / name, REMOTE) for name in "ab")
    at(first, "remember", "Theirs")
    at(first, "config", "set", "capture", "off", "--project")
    assert at(second, "project", "unlink") == {"restored": False}
    moved = second.rename(tmp_path / "moved")
    at(moved, "remember", "Mine")
    assert (contents(moved), contents(first), capture(moved)) == (["Mine"], ["Theirs"], "off")


def test_a_repository_keeps_memory_and_old_logs_through_a_move_and_a_new_remote(tmp_path, home):
    old = repository(tmp_path / "old", REMOTE)
    at(old, "remember", "Mine")
    host_log(home, old, session="top")
    host_log(home, old / "src/deep", session="below")
    moved = old.rename(tmp_path / "moved")
    git(moved, "remote", "set-url", "origin", "https://git.example/new/api.git")
    run_json("harvest")
    assert contents(moved) == ["Mine", "below", "top"]


def test_a_project_from_a_whole_export_is_reached_by_a_link(other, home, tmp_path, monkeypatch):
    host_log(home, other)
    run_json("harvest")
    run_json("export", "--all", tmp_path / "all.jsonl")
    monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / "new machine"))
    run_json("import", tmp_path / "all.jsonl")
    at(other, "remember", "New")
    at(other, "project", "link", "other")
    assert contents(other) == ["New", "Theirs", "s1"]
    assert run_json("import", tmp_path / "all.jsonl")["imported"] == 0
    assert run_json("harvest")["messages"] == 0


def test_another_librarys_export_does_not_double_harvested_history(project, home, monkeypatch):
    host_log(home, project)
    run_json("harvest")
    run_json("export", "out.jsonl")
    monkeypatch.setenv("AFTERWORD_HOME", str(home / "new machine"))
    assert run_json("harvest")["messages"] == 6
    assert run_json("import", "out.jsonl")["imported"] == 0


def test_rename_and_export_reach_another_project(other, tmp_path):
    run_json("remember", "Tabs", "--personal")
    run_json("project", "rename", "billing", "other")
    assert names() == ["billing", "project"]
    run_json("project", "export", tmp_path / "out.jsonl", "billing")
    row = json.loads((tmp_path / "out.jsonl").read_bytes())
    assert row["text"] == "Theirs" and "project" not in row
    assert "no project or folder" in run("project", "rename", "x", "nowhere").err


def test_delete_erases_the_project_and_what_was_derived_from_it(library, home, tmp_path):
    doomed = tmp_path / "quokka"
    doomed.mkdir()
    run_json("remember", "I like tabs", "--personal")
    at(doomed, "update", at(doomed, "remember", "I feed the quokka")["id"], "--personal")
    at(doomed, "remember", "The quokka runs on port 1")
    at(doomed, "config", "set", "task", "quokka-care", "--project")
    at(doomed, "config", "set", "capture", "raw", "--project")
    log = host_log(home, doomed, TURNS[:2])
    run_json("harvest")
    assert run("project", "delete", "quokka").code == 1
    removal = run_json("project", "delete", "quokka", "--yes")
    assert removal == {
        "status": "deleted",
        "memories": 2,
        "messages": 4,
        "copies": [],
        "quotes": [],
    }
    log.write_bytes(host_log(home, doomed).read_bytes() + b"{torn")
    run_json("harvest")
    assert (names(), contents(doomed)) == (["project"], ["I like tabs"])
    assert not is_anywhere(library, "quokka")
    assert faults(library) == []


@pytest.mark.parametrize(
    "command",
    [
        ["list"],
        ["link", "other"],
        ["unlink"],
        ["rename", "x"],
        ["delete", "--yes"],
        ["split"],
        ["move", "abcd", "--to", "other"],
    ],
)
def test_an_agents_shell_cannot_manage_projects(other, monkeypatch, command):
    monkeypatch.setenv("CLAUDECODE", "1")
    assert run_json("project", *command, code=1)["type"] == "Refused"


@pytest.fixture
def mixed(tmp_path, home):
    """Two clones in one project, each with a remote of its own, as format 1 left them."""
    folders = [repository(tmp_path / name, REMOTE) for name in ("shop", "blog")]
    for folder in folders:
        at(folder, "remember", f"By hand in {folder.name}")
        turns = [(f"From now on, always deploy the {folder.name} with Helm.", "Understood.")]
        host_log(home, folder, turns, session=folder.name)
    run_json("harvest")
    with afterword.open(folders[0]) as library, library.workspace.write() as txn:
        tables = txn.tables
        for folder in folders:
            git(folder, "remote", "set-url", "origin", f"https://git.example/{folder.name}.git")
            alias = tables.aliases.new("remote", f"git.example/{folder.name}")
            tables.aliases.add(txn.view.project, {alias: "remote"})
        tables.connection.execute(
            """DELETE FROM origins; DELETE FROM checkouts; DELETE FROM occupants;
               UPDATE sessions SET checkout = NULL"""
        )
    return folders


def waiting(folder):
    with afterword.open(folder) as library:
        return [each.text for each in library.pending()]


def test_a_mixed_project_is_split_by_the_logs_and_the_rest_by_hand(mixed, library):
    shop, blog = mixed
    assert all("project split" in at(each, "status")["link_hint"] for each in mixed)
    planned = at(blog, "project", "split", "--dry-run")
    assert (contents(shop), names()) == ([], ["blog", "shop"])
    assert run("project", "split").code == 1
    assert at(blog, "project", "split", "--yes") == planned | {"dry_run": False}
    assert [(x["folder"], x["memories"], x["sessions"]) for x in planned["moves"]] == [
        (str(shop), 1, 1)
    ]
    assert (planned["unknown_memories"], planned["unknown_sessions"]) == (2, 0)
    (stray,) = (x["id"] for x in at(blog, "list")["memories"] if "shop" in x["text"])
    at(blog, "project", "move", stray, "--to", shop)
    for folder, other in (mixed, mixed[::-1]):
        assert contents(folder) == [f"By hand in {folder.name}", folder.name]
        seen = str([at(folder, "recall", "deploy with Helm")["hits"], waiting(folder)])
        assert f"the {folder.name} with" in seen and f"the {other.name} with" not in seen
    assert at(blog, "status")["link_hint"] is None
    assert faults(library) == []


def test_what_was_moved_by_hand_stays_through_a_split(project, other, home):
    host_log(home, project)
    run_json("harvest")
    personal = run_json("remember", "Tabs", "--personal")["id"]
    assert "personal" in run("project", "move", "s1", personal, "--to", other).err
    assert "this project" in run("project", "move", "s1", "--to", project).err
    assert run_json("project", "move", "s1", "--to", other)["sessions"] == 1
    assert run_json("project", "split", "--yes")["moves"] == []
    assert (contents(project), contents(other)) == (["Tabs"], ["Tabs", "Theirs", "s1"])


def test_a_split_after_an_unlink_brings_what_was_stored_during_the_link(project, other):
    run_json("project", "link", other)
    run_json("remember", "Joint")
    run_json("project", "unlink")
    run_json("project", "split", "--yes")
    assert (contents(project), contents(other)) == (["Joint"], ["Theirs"])


def test_a_deletion_names_and_counts_all_that_it_takes(project, other, tmp_path):
    run_json("update", run_json("remember", "I feed the quokka")["id"], "--personal")
    run_json("forget", run_json("remember", "Mine")["id"])
    run_json("project", "link", other)
    (namesake := tmp_path / "b/other").mkdir(parents=True)
    at(namesake, "remember", "Not this one")
    ambiguity = run("project", "delete", "other").err
    assert str(other) in ambiguity and str(namesake) in ambiguity
    for command in (["project", "delete"], ["purge", "--project"]):
        asked = " ".join(run(*command).err.split())
        assert f"in {other}: 2 memories" in asked and "linked to it: project." in asked
        assert "1 personal memory" in asked
    assert run_json("project", "delete", "--yes")["memories"] == 3
