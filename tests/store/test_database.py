"""The library's files and keys: how they come to be, and what happens when they are not right."""

import os
import shutil

import pytest
from support.library import texts

import afterword
from afterword import errors
from afterword.store import schema
from afterword.store.keys.recovery import RecoveryKey, write_key

FACT = "Staging uses port 8443"


@pytest.fixture
def places(library):
    """The locations of a closed library that contains one fact."""
    library.remember(FACT)
    library.close()
    return library.workspace.runtime.locations


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def execute(library, sql):
    return library.workspace.runtime.database._connect().execute(sql).get


def test_reading_creates_nothing(library, agent, home):
    assert library.recall("port") == library.memories() == library.pending() == []
    assert library.context("Which port?").status == "no match"
    assert library.status().state == "not connected"
    assert all(check.is_healthy for check in library.doctor())
    agent.release_holds()
    for attempt in (library.show, library.forget, library.undo, library.purge):
        with pytest.raises(errors.NotFound):
            attempt("abcd")
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("one_folder", [False, True])
def test_files_are_private_ignored_by_git_and_hold_no_plain_text(project, home, one_folder):
    with afterword.open(project, home=home / "afterword" if one_folder else None) as library:
        library.remember(FACT)
        places = library.workspace.runtime.locations
        assert places.key.parent != places.library.parent
        for top in (places.data_dir, places.config_dir):
            for path in (top, *top.rglob("*")):
                assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path
                assert path.is_file() or (path / ".gitignore").read_bytes() == b"*\n"
        on_disk = b"".join(snapshot(home).values())
    for plain in (b"Staging", b"SQLite format", os.fsencode(project)):
        assert plain not in on_disk
    assert list(project.iterdir()) == []


def link(path):
    path.rename(path.with_name("real"))
    path.symlink_to("real")


FAULTS = {
    "no key": (lambda x: x.key.unlink(), errors.LibraryLocked, "key import"),
    "empty key": (lambda x: x.key.write_bytes(b""), errors.LibraryLocked, "key import"),
    "cut key": (lambda x: os.truncate(x.key, 30), errors.LibraryLocked, "key import"),
    "wrong key": (
        lambda x: write_key(x.key, RecoveryKey.generate()),
        errors.LibraryLocked,
        "key import",
    ),
    "linked key": (lambda x: link(x.key), errors.UnsafePath, "link its folder"),
    "linked library": (lambda x: link(x.library), errors.UnsafePath, "link its folder"),
    "no library": (lambda x: x.library.unlink(), errors.LibraryMissing, "Restore"),
    "empty library": (lambda x: os.truncate(x.library, 0), errors.LibraryMissing, "Restore"),
    "stub of a library": (lambda x: os.truncate(x.library, 1), errors.LibraryDamaged, "--fix"),
    "cut library": (lambda x: os.truncate(x.library, 20_000), errors.LibraryDamaged, "--fix"),
    "other file": (lambda x: x.library.write_bytes(b"x" * 8192), errors.LibraryDamaged, "--fix"),
}


def assert_refused_untouched(library, home, error, remedy):
    before = snapshot(home)
    for attempt in (library.recall, library.remember):
        with pytest.raises(error, match=remedy):
            attempt("Another port")
    assert library.status().state == error.state
    assert error.state in [check.state for check in library.doctor()]
    library.close()
    library.workspace.runtime.database.damage.remove()
    assert snapshot(home) == before


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_names_its_remedy_and_changes_nothing(library, places, home, fault):
    damage, error, remedy = FAULTS[fault]
    damage(places)
    assert_refused_untouched(library, home, error, remedy)


def test_another_users_files_are_refused(library, places, home, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: places.key.stat().st_uid + 1)
    assert_refused_untouched(library, home, errors.UnsafePath, "another user")


def test_a_newer_format_is_refused_even_by_an_open_connection(library, places, home):
    execute(library, "PRAGMA user_version = 99")
    with pytest.raises(errors.LibraryTooNew):
        library.remember("Another port")
    library.close()
    assert_refused_untouched(library, home, errors.LibraryTooNew, "Upgrade")


def test_a_linked_folder_is_fine(library, places):
    link(places.library.parent)
    assert library.remember("Fonts load from the CDN").status == "stored"
    assert len(library.memories()) == 2


def test_starting_over_does_not_replay_the_old_librarys_wal(library, places):
    library.remember("Fonts load from the CDN")
    log = places.library.with_name("library.db-wal")
    left_by_a_crash = log.read_bytes()
    library.close()
    log.write_bytes(left_by_a_crash)
    places.library.unlink()
    places.device.unlink()
    library.remember("A new start")
    assert texts(library.memories()) == ["A new start"]
    assert all(check.is_healthy for check in library.doctor())


def test_a_migration_runs_once_and_whole_or_not_at_all(library, places, monkeypatch):
    first, second = schema.MIGRATIONS, "CREATE TABLE later (x); INSERT INTO later VALUES (1);"
    monkeypatch.setattr(schema, "MIGRATIONS", (*first, second + "SELECT * FROM absent;"))
    with pytest.raises(Exception, match="absent"):
        library.memories()
    assert execute(library, "PRAGMA user_version") == len(first)
    monkeypatch.setattr(schema, "MIGRATIONS", (*first, second))
    assert texts(library.memories()) == texts(library.recall("port")) == [FACT]
    assert execute(library, "SELECT count(*) FROM later") == 1


def test_the_library_file_and_the_code_are_enough_on_a_new_machine(library, places, tmp_path):
    code = library.workspace.runtime.database.recovery_code()
    library.close()
    with afterword.open(library.workspace.cwd, home=tmp_path / "new") as moved:
        database = moved.workspace.runtime.database
        database.locations.library.parent.mkdir(parents=True)
        shutil.copy(places.library, database.locations.library)
        for wrong in (RecoveryKey.generate().code, code[:-1], ""):
            with pytest.raises(errors.InvalidInput):
                database.import_key(wrong)
            assert moved.status().state == "locked"
        database.import_key(code.lower().replace("-", " "))
        moved.remember("Fonts load from the CDN")
        assert len({memory.provenance.device for memory in moved.memories()}) == 2
        assert all(check.is_healthy for check in moved.doctor())


def test_importing_a_key_keeps_the_one_that_it_replaces(library, places):
    database, other = library.workspace.runtime.database, RecoveryKey.generate()
    code = database.recovery_code()
    write_key(places.key, other)
    database.import_key(code)
    (kept,) = places.key.parent.glob("replaced-*.key")
    assert other.code.encode() in kept.read_bytes()
    assert texts(library.memories()) == [FACT]


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE bodies SET body = replace(body, '8443', '9443')",
        "UPDATE log SET author = 'agent'",
        "DELETE FROM bodies WHERE n = 1",
        "DELETE FROM bodies WHERE n = 1; DELETE FROM log WHERE n = 1",
    ],
)
def test_doctor_notices_an_altered_revision_log(library, places, tampering):
    execute(library, tampering)
    assert {check.name: check.state for check in library.doctor()}["revisions"] == "corrupt"
