"""Daily snapshots and queued saves, for people who run no engine."""

import os
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support.cli import run
from support.history import sql
from support.hooks import HookedHost
from support.library import configure, texts
from support.mcp_client import wire

import afterword
from afterword.errors import LibraryDamaged
from afterword.maintenance import daily_snapshot, launcher, queue_when_busy
from afterword.store import cipher

FACT, TYPED = "Staging uses port 8443", "The wombat deploys on Fridays"


@pytest.fixture
def places(library, project, monkeypatch):
    monkeypatch.chdir(project)
    library.remember(FACT)
    library.close()
    return library.workspace.runtime.locations


@pytest.fixture
def started(monkeypatch):
    """The maintenance subprocesses that were started."""
    processes, start = [], subprocess.Popen

    def noting(command, **options):
        process = start(command, **options)
        processes.extend([process] * ("afterword.maintenance" in command))
        return process

    monkeypatch.setattr(subprocess, "Popen", noting)
    yield processes
    finish(processes)


def finish(processes):
    assert [each.wait(60) for each in processes] == [0] * len(processes)


def age(places):
    os.utime(places.device, (time.time() - 86400,) * 2)


def dailies(places):
    return list(places.snapshots.glob("daily-*.db"))


@contextmanager
def busy(library):
    database = library.workspace.runtime.database
    with closing(cipher.connect(database.locations.library, database.working_key())) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("front_end", ["hook", "terminal", "python"])
def test_any_use_takes_the_daily_snapshot_once(places, started, front_end, home, project):
    def use():
        if front_end == "hook":
            HookedHost("claude-code", home, project).ask("Which port?")
        elif front_end == "terminal":
            run("list")
        else:
            with afterword.open(project) as library:
                library.recall("port")

    use()
    assert not started
    age(places)
    use()
    use()
    finish(started)
    assert (len(started), len(dailies(places))) == (1, 1)
    places.library.with_name("snapshot-check").unlink()
    use()
    assert len(started) == 1


def test_a_short_mcp_session_starts_the_snapshot(places, project):
    age(places)
    with wire(project) as server:
        server.request("tools/list")
    assert places.library.with_name("snapshot-check").exists()


def test_no_process_starts_if_snapshots_are_off(library, places, started):
    configure(library, daily_snapshots=0)
    age(places)
    run("list")
    assert not started


def test_an_altered_library_pushes_out_no_snapshot(library, places):
    configure(library, daily_snapshots=1)
    daily_snapshot.take_daily(library.workspace.runtime)
    (sound,) = dailies(places)
    os.utime(sound, (time.time() - 2 * 86400,) * 2)
    sql(library, "UPDATE bodies SET body = replace(body, '8443', '9443')")
    with pytest.raises(LibraryDamaged):
        daily_snapshot.take_daily(library.workspace.runtime)
    assert dailies(places) == [sound]


def test_a_typed_fact_outlasts_a_busy_library(library, places, started, home, project):
    host = HookedHost("codex", home, project)
    with busy(library):
        assert "Save: queued" in host.ask(f"remember: {TYPED}")
    finish(started)
    (memory,) = (x for x in library.memories() if x.text == TYPED)
    assert (memory.trust, memory.provenance.session) == ("confirmed", host.session)
    assert not launcher.has_queued_saves(places)


def test_a_queued_fact_is_encrypted_and_keeps_its_project_through_a_rotation(
    library, places, chat, monkeypatch, project
):
    monkeypatch.setattr(launcher, "start", lambda _: None)
    with monkeypatch.context() as patch, busy(library):
        patch.setenv("AFTERWORD_PROJECT", "elsewhere")
        assert "queued" in chat.command(f"/remember {TYPED}")
    files = [x for x in Path(places.data_dir).rglob("*") if x.is_file()]
    assert launcher.has_queued_saves(places)
    assert not any(b"wombat" in x.read_bytes() for x in files if "library.db" not in x.name)
    library.key_manager.rotate(lambda _: None)
    queue_when_busy.store_all(places, 1)
    assert texts(library.memories()) == [FACT]
    monkeypatch.setenv("AFTERWORD_PROJECT", "elsewhere")
    assert texts(library.memories()) == [TYPED]


def test_what_would_be_refused_is_not_queued(library, places, chat):
    library.vault.set("db", "opensesame")
    with busy(library):
        assert "vault" in chat.command("/remember The door opens to opensesame")
    assert not launcher.has_queued_saves(places)
