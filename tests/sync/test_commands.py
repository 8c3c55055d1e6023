"""Sync as a person and an engine use it."""

import subprocess
import sys

import pytest
from support.cli import run, run_json
from support.harness import wait_until
from support.library import as_agent

import afterword
from afterword.agent.jobs import periodic
from afterword.agent.tools.optional import _backup
from afterword.locations import Locations


@pytest.fixture
def on(tmp_path, project, monkeypatch):
    """Makes the named device the one that commands run on."""
    monkeypatch.chdir(project)
    return lambda name: monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / name))


def test_a_conflict_is_listed_and_settled_from_the_command_line(on, tmp_path):
    remote = tmp_path / "remote"
    on("laptop")
    assert "sync init" in run("sync").err
    memory_id = run_json("remember", "The port is 1.")["id"]
    assert run_json("sync", "init", remote)["sent"]
    code = run_json("key", "export")["code"]
    run_json("update", memory_id, "--text", "The port is 2.")
    assert run_json("status")["sync"]["waiting"] == 1

    on("desk")
    assert "does not open the remote" in run("sync", "init", remote).err
    run_json("sync", "init", remote, stdin=code.encode())
    run_json("update", memory_id, "--text", "The port is 3.")
    run_json("sync")

    on("laptop")
    assert "changed on two devices" in run("sync").out
    shown = run("review", "list").out
    assert "The port is 2." in shown
    assert "The port is 3." in shown
    other = run_json("review", "list")["conflicts"][0]["versions"][1]
    assert (
        run_json("review", "settle", memory_id, "--keep", other["revision"])["text"]
        == other["text"]
    )
    assert str(remote) in run("purge", memory_id, "--yes").out
    assert run_json("sync", "stop") == {"stopped": str(remote)}


def test_a_restored_backup_goes_on_syncing_beside_the_original(on, tmp_path):
    on("laptop")
    run_json("remember", "Sent before the backup.")
    run_json("sync", "init", tmp_path / "remote")
    run_json("remember", "Only in the backup and on the laptop.")
    run_json("backup", tmp_path / "copy")
    code = run_json("key", "export")["code"]
    run_json("remember", "Written after the backup.")

    on("desk")
    run_json("backup", "--restore", tmp_path / "copy", stdin=code.encode())
    run_json("remember", "Written on the desk.")
    for name in ("desk", "laptop", "desk"):
        on(name)
        run_json("sync")
    for name in ("desk", "laptop"):
        on(name)
        assert run_json("status")["memories"] == 4


def test_a_failure_in_the_background_shows_in_status_and_doctor(on, tmp_path):
    on("laptop")
    run_json("sync", "init", tmp_path / "remote")
    (tmp_path / "remote").rename(tmp_path / "unmounted")
    subprocess.run([sys.executable, "-m", "afterword.sync"], check=True, timeout=60)
    assert "mounted" in run("status").out
    with afterword.open() as library:
        (check,) = (each for each in library.doctor() if not each.is_healthy)
    assert check.name == "sync"


def test_an_engine_syncs_by_itself_and_when_the_tool_asks(on, tmp_path, monkeypatch):
    on("laptop")
    monkeypatch.setattr(periodic, "SYNC_DELAY_SECONDS", 0)
    with afterword.open() as library:
        library.sync.init(str(tmp_path / "remote"))
        library.remember("Sent by the tool.")
        assert _backup(as_agent(library)).text.startswith("Synced.")
        library.remember("Sent in the background.")
        before = library.status().sync.synced
        running = periodic.start_sync(Locations.find())
        try:
            wait_until(lambda: library.status().sync.synced != before, "a sync")
        finally:
            running.stop()
        assert not library.status().sync.waiting
