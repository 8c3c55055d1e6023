"""The passphrase, and the rotation of keys."""

import signal
import subprocess
import sys
import threading
from contextlib import closing
from unittest import mock

import keyring
import pytest
from keyring.backend import KeyringBackend
from support.cli import run, run_json
from support.library import texts
from support.locking import PASSPHRASE

import afterword
from afterword.errors import InvalidInput, LibraryError, LibraryLocked, Refused
from afterword.locations import Locations
from afterword.store import snapshots
from afterword.store.database import Database
from afterword.store.keys import cache, recovery

FACT = "Staging listens on port 8443"
TYPED = f"{PASSPHRASE}\n".encode()

# Counts the writes of a rotation, and exits before the given one.
KILLED_ROTATION = """
import os, signal, sys
import afterword
from afterword import files
from afterword.store import database, vault

left = int(sys.argv[1])
def fatal(step):
    def counted(*arguments, **options):
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(*arguments, **options)
    return counted

files._rename = fatal(files._rename)
database.Database.rekey = fatal(database.Database.rekey)
database.apsw.Connection = type("Connection", (database.apsw.Connection,), {
    "wal_checkpoint": lambda self, mode: fatal(self.pragma)("wal_checkpoint", "truncate")
})
vault.VaultEntries.put = fatal(vault.VaultEntries.put)
with afterword.open() as library:
    library.key_manager.rotate(lambda code: print(code, flush=True), sys.argv[2])
"""


@pytest.fixture(autouse=True)
def filled(library, project, monkeypatch):
    monkeypatch.chdir(project)
    library.remember(FACT)
    library.vault.set("db", "plum orchard")


def code():
    return run_json("key", "export")["code"]


def files_with(secret, *folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if secret.encode() in path.read_bytes()]


def test_an_open_library_follows_lock_and_unlock(library, runtime_folder, home, monkeypatch):
    secret = code()
    run_json("lock", stdin=TYPED)
    for _ in range(2):
        assert files_with(secret, home, runtime_folder) == []
        with pytest.raises(LibraryLocked, match="afterword unlock"):
            library.recall("staging")
        assert "does not open" in run("unlock", stdin=b"other words\n").err
        run_json("unlock", stdin=TYPED)
        with monkeypatch.context() as host:
            host.delenv("XDG_RUNTIME_DIR")
            assert texts(library.recall("staging")) == [FACT]
        assert files_with(secret, home) == []
        assert run_json("lock")["locked"]


def test_copies_of_the_key_are_deleted_and_other_libraries_keys_stay(runtime_folder, home):
    secret, other, path = code(), recovery.RecoveryKey.generate(), Locations.find().key
    path.write_text(secret[:-2], encoding="utf-8")
    run_json("key", "import", stdin=secret.encode())
    recovery.write_key(path, other)
    run_json("key", "import", stdin=secret.encode())
    run_json("lock", stdin=TYPED)
    assert files_with(secret[:30], home) == []
    assert len(files_with(other.code, home)) == 1


def test_the_passphrase_can_be_changed_and_removed(library, runtime_folder):
    assert "at least 8" in run("lock", stdin=b"short\n").err
    run_json("lock", stdin=TYPED)
    run_json("unlock", stdin=TYPED)
    assert run("lock", "--change", stdin=b"wrong words\nother words\n").code == 1
    run_json("lock", "--change", stdin=TYPED + b"other words\r\n")
    assert files_with("AW1", runtime_folder) == []
    assert run("unlock", stdin=TYPED).code == 1
    run_json("lock", "--remove", stdin=b"other words")
    assert texts(library.recall("staging")) == [FACT]


def test_the_recovery_code_replaces_a_forgotten_passphrase(library, runtime_folder):
    secret = code()
    run_json("lock", stdin=TYPED)
    run_json("key", "import", stdin=secret.encode())
    assert library.vault.get("db") == "plum orchard"
    assert not library.key_manager.has_passphrase()


def test_a_folder_on_disk_never_caches_the_key(library, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/")
    with pytest.raises(Refused, match="no keyring"):
        library.key_manager.set_passphrase(PASSPHRASE)
    assert texts(library.recall("staging")) == [FACT]


def test_without_a_runtime_folder_only_a_system_keyring_caches_it(library, monkeypatch):
    held = {}

    class Ring(KeyringBackend):
        priority = 0

        def get_password(self, service, name):
            return held.get(name)

        def set_password(self, service, name, value):
            held[name] = value

        def delete_password(self, service, name):
            del held[name]

    monkeypatch.setattr(keyring, "get_keyring", Ring)
    monkeypatch.setattr(keyring.core, "load_keyring", lambda name: Ring())
    assert "no keyring" in run("lock", stdin=TYPED).err
    monkeypatch.setattr(cache, "SYSTEM_KEYRINGS", (f"{Ring.__module__}.Ring",))
    run_json("lock", stdin=TYPED)
    run_json("unlock", stdin=TYPED)
    assert list(held.values()) == [code()]
    run_json("lock")
    assert held == {}


@pytest.mark.parametrize("command", [["lock"], ["unlock"], ["key", "rotate"]])
def test_an_agents_shell_cannot_change_keys(command, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    assert run_json(*command, stdin=TYPED, code=1)["type"] == "Refused"


def test_rotation_retires_the_old_code_and_vault_key(library):
    old = code()
    new = run_json("key", "rotate")["code"]
    assert old != new == code()
    assert (library.vault.entry("db").key_version, library.vault.get("db")) == (2, "plum orchard")
    with pytest.raises(InvalidInput, match="does not open"):
        library.workspace.runtime.database.import_key(old)
    assert run("doctor").code == 0


def test_a_connection_with_the_old_key_reloads_before_reporting_damage(library):
    with closing(Database(Locations.find())) as other:
        new = recovery.RecoveryKey.generate()
        recovery.write_key(other.locations.key, other.working_key(), new)
        assert library.vault.refs() == ["db"]
        other.rekey(new)
    assert library.remember("Deploys go out on Tuesdays").status == "stored"


def test_no_write_is_lost_to_rotations(library):
    codes = []

    def rotate():
        with afterword.open() as other:
            codes.extend(other.key_manager.rotate(lambda code: None) for _ in range(5))

    thread, written = threading.Thread(target=rotate), 0
    thread.start()
    while thread.is_alive():
        library.vault.set(f"entry {written}", "quince meadow")
        written += 1
        library.vault.check()
        # A writer that never lets go of the lock would starve the rotation.
        thread.join(0.005)
    assert (len(codes), library.vault.check()) == (5, written + 1)
    assert run("doctor").code == 0


@pytest.mark.parametrize("has_passphrase", [False, True])
def test_a_rotation_can_be_killed_at_each_step(library, runtime_folder, has_passphrase):
    if has_passphrase:
        run_json("lock", stdin=TYPED)
        run_json("unlock", stdin=TYPED)
    outcomes = []
    for step in range(20):
        old = code()
        command = [sys.executable, "-c", KILLED_ROTATION, str(step), PASSPHRASE]
        child = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)
        assert child.returncode in (0, -signal.SIGKILL), child.stderr
        assert library.vault.get("db") == "plum orchard"
        if has_passphrase:
            # As after a power cut, which also empties the runtime folder.
            run_json("lock")
            run_json("unlock", stdin=TYPED)
        outcomes.append({old: "old", child.stdout.strip(): "new"}[code()])
        with library.workspace.read_unchecked() as txn:
            txn.tables.check_integrity()
            assert txn.tables.revision_log.first_altered() is None
        if child.returncode == 0:
            break
    assert outcomes[:2] == ["old", "old"]
    assert outcomes[-4:] == ["new"] * 4
    assert len(recovery.read_keys(Locations.find().key)) == 1


def test_rotating_again_takes_along_the_snapshots_that_a_crash_left(library, monkeypatch):
    database = library.workspace.runtime.database
    folder, first = database.locations.snapshots, database.working_key()
    snapshots.Snapshots(database.locations).take_daily(first, 1)
    (daily,) = folder.glob("daily-*.db")
    (folder / ".daily.db.0.part").write_bytes(daily.read_bytes())
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "write_copy", mock.Mock(side_effect=LibraryError("No space.")))
        with pytest.raises(LibraryError, match="has the new recovery code"):
            library.key_manager.rotate(lambda _: None)
    library.key_manager.rotate(lambda _: None)
    assert snapshots.can_open(daily, database.working_key())
    assert not any(snapshots.can_open(path, first) for path in folder.iterdir())
