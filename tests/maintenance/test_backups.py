"""Backups, snapshots and restoring."""

import shutil
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from support.cli import run, run_json
from support.library import configure, import_rows, message, texts
from support.locking import PASSPHRASE

import afterword
from afterword.agent.jobs import periodic
from afterword.errors import InvalidInput, LibraryDamaged, LibraryError, LibraryLocked
from afterword.maintenance import daily_snapshot
from afterword.store import schema, snapshots
from afterword.store.keys import device_file, recovery

FACT = "Staging listens on port 8443."
LATER = "The queue runs on Redis."


def code_of(library):
    return library.workspace.runtime.database.recovery_code()


def never_asked():
    raise AssertionError("This machine's key opens it.")


def spoil(path, offset):
    with path.open("r+b") as file:
        file.seek(offset, 2 if offset < 0 else 0)
        file.write(b"\xff" * 64)


def texts_in(copy, code, library, home):
    with afterword.open(library.workspace.cwd, home=home) as other:
        other.backups.restore(copy, lambda: code)
        return texts(other.memories())


@pytest.fixture
def places(library):
    return library.workspace.runtime.locations


@pytest.fixture
def file(library, tmp_path, monkeypatch):
    monkeypatch.chdir(library.workspace.cwd)
    library.remember(FACT)
    (tmp_path / "disk").mkdir()
    return Path(library.backups.write(tmp_path / "disk" / "memory.backup").path)


def test_the_file_and_the_code_are_enough_on_a_new_machine(library, file, tmp_path, monkeypatch):
    assert run("vault", "set", "db", stdin=b"made-up-value").code == 0
    assert run("backup", file).code == 0
    assert list(file.parent.iterdir()) == [file]
    assert b"port 8443" not in file.read_bytes()
    code = code_of(library)
    monkeypatch.setenv("AFTERWORD_HOME", str(tmp_path / "new"))
    for wrong in ("", recovery.RecoveryKey.generate().code):
        assert run("backup", "--restore", file, stdin=wrong.encode()).code == 1
    assert not (tmp_path / "new").exists()
    assert run_json("backup", "--restore", file, stdin=code.encode())["kept"] is None
    assert run_json("recall", "port")["hits"][0]["text"] == FACT
    assert "made-up-value" in run("vault", "get", "db").out
    assert run_json("remember", LATER)["status"] == "stored"


def test_an_open_library_follows_and_the_replaced_one_is_kept(library, file, places):
    library.remember(LATER)
    assert texts(library.recall("Redis")) == [LATER]
    device, inode = device_file.read_device(places.device), places.library.stat().st_ino
    kept = run_json("backup", "--restore", file)["kept"]
    assert places.library.stat().st_ino == inode
    assert texts(library.recall("Redis")) == []
    assert library.remember("Deploys need a ticket.").record.provenance.device != device.id
    library.backups.restore(kept, never_asked)
    assert texts(library.memories()) == [FACT, LATER]


def test_capture_that_was_turned_off_since_stays_off(library, file):
    configure(library, for_project=True, capture="off")
    library.backups.restore(file, never_asked)
    assert library.workspace.settings().capture == "off"


def test_no_write_is_lost_between_backups_and_restores(library, file, tmp_path):
    written, done = [], threading.Event()

    def write():
        with afterword.open(library.workspace.cwd) as other:
            while not done.wait(0.002):
                written.append(other.remember(f"Shard {len(written)} is full.").record.text)

    (writer := threading.Thread(target=write)).start()
    try:
        kept = []
        for _ in range(3):
            library.backups.write(file)
            kept.append(library.backups.restore(file, never_asked).kept)
    finally:
        done.set()
        writer.join()
    found = set(texts(library.memories()))
    for copy in kept:
        found.update(texts_in(copy, code_of(library), library, tmp_path / "other"))
    assert written and found >= set(written)
    assert all(check.is_healthy for check in library.doctor())


@pytest.mark.parametrize("fault", ["first page", "other page", "empty", "gone", "lost key"])
def test_a_library_that_cannot_be_used_is_replaced_and_kept(library, file, places, fault):
    code = code_of(library)
    library.close()
    {
        "first page": lambda: spoil(places.library, 200),
        "other page": lambda: spoil(places.library, 3 * 4096 - 200),
        "empty": lambda: places.library.write_bytes(b""),
        "gone": places.library.unlink,
        "lost key": places.key.unlink,
    }[fault]()
    if fault == "other page":
        library.workspace.runtime.database.exists()
    kept = run_json("backup", "--restore", file, stdin=code.encode())["kept"]
    assert kept is None if fault == "gone" else Path(kept).exists()
    library.remember(LATER)
    library.close()
    assert texts(library.memories()) == [FACT, LATER]


def test_another_library_is_kept_with_its_key(library, file, tmp_path):
    home = tmp_path / "other"
    with (
        afterword.open(library.workspace.cwd, home=home) as other,
        afterword.open(library.workspace.cwd, home=home) as engine,
    ):
        engine.remember(LATER)
        restored = other.backups.restore(file, lambda: code_of(library))
        assert texts(engine.memories()) == [FACT]
        assert code_of(engine) == code_of(library)
    old_code = Path(restored.kept_key).read_text(encoding="utf-8")
    assert texts_in(restored.kept, old_code, library, tmp_path / "third") == [LATER]


@pytest.mark.parametrize("fault", ["altered", "cut", "empty", "text"])
def test_an_invalid_backup_changes_nothing(library, file, places, fault):
    library.remember(LATER)
    if fault == "altered":
        spoil(file, -200)
    else:
        file.write_bytes({"cut": file.read_bytes()[:-8192], "empty": b"", "text": b"hi"}[fault])
    with pytest.raises((InvalidInput, LibraryError)):
        library.backups.restore(file, lambda: code_of(library))
    assert texts(library.memories()) == [FACT, LATER]
    assert not list(places.snapshots.glob("*.db"))


def test_a_backup_overwrites_nothing_else_and_a_failed_one_nothing(library, file, places):
    (notes := file.with_name("notes.txt")).write_bytes(b"mine")
    for target in (notes, places.library, places.key, file.parent, file.parent / "no" / "x"):
        with pytest.raises(InvalidInput):
            library.backups.write(target)
    before = file.read_bytes()
    library.close()
    spoil(places.library, -200)
    with pytest.raises(LibraryDamaged):
        library.backups.write(file)
    assert file.read_bytes() == before
    assert set(file.parent.iterdir()) == {file, notes}


def test_rotation_covers_snapshots_and_a_restore_keeps_code_and_passphrase(
    library, file, runtime_folder
):
    old = code_of(library)
    daily_snapshot.take_daily(library.workspace.runtime)
    new = library.key_manager.rotate(lambda _: None)
    (daily,) = (Path(x.path) for x in library.backups.copies() if x.kind == "daily")
    assert not snapshots.can_open(daily, recovery.RecoveryKey.from_code(old))
    library.key_manager.set_passphrase(PASSPHRASE)
    library.backups.restore(daily, lambda: new)
    with pytest.raises(LibraryLocked):
        library.memories()
    library.key_manager.unlock(PASSPHRASE)
    assert not library.backups.restore(file, lambda: old).code_changed
    assert code_of(library) == new and library.key_manager.has_passphrase()


def test_a_migration_is_preceded_by_a_snapshot(library, file, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "CREATE TABLE later (x);"))
        library.remember(LATER)
        library.backups.write(file)
        code = code_of(library)
    (copy,) = (x for x in library.backups.copies() if x.kind == "migration")
    assert "newer release" in run("backup", "--restore", file).err
    assert texts_in(copy.path, code, library, tmp_path / "other") == [FACT]


def test_one_snapshot_is_taken_a_day_and_a_few_are_kept(library, file, places, monkeypatch):
    configure(library, daily_snapshots=2)
    daily_snapshot.take_daily(library.workspace.runtime)
    daily_snapshot.take_daily(library.workspace.runtime)
    (first,) = places.snapshots.glob("daily-*")
    today = snapshots.now()
    for days in (1, 2):
        monkeypatch.setattr(snapshots, "now", lambda days=days: today + timedelta(days=days))
        daily_snapshot.take_daily(library.workspace.runtime)
    assert len(list(places.snapshots.glob("daily-*"))) == 2
    assert not first.exists()


def test_an_engine_takes_the_daily_snapshot(file, places, monkeypatch):
    taken, take = threading.Event(), daily_snapshot.take_daily
    monkeypatch.setattr(periodic, "SNAPSHOT_DELAY_SECONDS", 0)
    monkeypatch.setattr(daily_snapshot, "take_daily", lambda runtime: (take(runtime), taken.set()))
    worker = periodic.start_snapshots(places)
    assert taken.wait(30)
    worker.stop()
    assert list(places.snapshots.glob("daily-*"))


@pytest.mark.parametrize("form", ["id", "purge --session s", "purge --project", "project delete"])
def test_a_purge_names_the_copies_that_contain_the_text(library, file, tmp_path, form):
    import_rows(library, message("We moved the queue."))
    later = library.remember(LATER)
    holding = library.backups.write(file.with_name("later.backup")).path
    command = ["purge", later.id] if form == "id" else form.split()
    named = {x["place"] for x in run_json(*command, "--yes")["copies"]}
    assert named == ({holding, str(file)} if "project" in form else {holding})
    shutil.rmtree(file.parent)
    assert [x.certain for x in library.backups.remnants()] == [False, False]


def test_a_purge_names_the_remote_and_a_new_one_can_replace_it(library, file, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    later = library.remember(LATER)
    run_json("sync", "init", old)
    assert f"The remote {old} keeps" in run("purge", later.id, "--yes").out
    run_json("sync", "stop")
    run_json("sync", "init", new)
    assert [x.place for x in library.remnants()] == [str(new)]


def test_doctor_offers_the_newest_copy_for_a_damaged_library(library, agent, file, places):
    def check(caller):
        return next(x for x in caller.doctor() if x.name == "last backup")

    assert str(file) in check(library).detail and str(file) not in check(agent).detail
    daily_snapshot.take_daily(library.workspace.runtime)
    library.close()
    spoil(places.library, 200)
    (daily,) = places.snapshots.glob("daily-*")
    assert f"backup --restore {daily}" in check(library).remedy


def test_an_agents_shell_is_refused(file, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    for arguments in ([file.with_name("x")], ["--restore", file], ["--list"]):
        assert run("backup", *arguments).code == 1
    assert list(file.parent.iterdir()) == [file]
