"""Reading another program's database: no writes, no torn reads and no blocking."""

import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from support.legacy import build, insert, row, traces

from afterword.errors import LegacyError
from afterword.store.external import readonly_sqlite
from afterword.store.external.tencentdb import TencentDBReader


def facts_in(path, seconds=5):
    def count(connection):
        return TencentDBReader(connection, path).source_stats()["shop"].facts

    return readonly_sqlite.read(path, count, time.monotonic() + seconds)


def state_of(path, seconds=5):
    with pytest.raises(LegacyError) as raised:
        facts_in(path, seconds)
    return raised.value.state


def add_fact(connection, name):
    with connection:
        insert(connection, "B", name, *row(name))


@pytest.fixture
def file(tmp_path):
    return build(tmp_path / "old ?#%20" / "vectors.db", "B", [row("one")])


def test_a_live_wal_is_read_and_left_as_it_is(file, tmp_path):
    with closing(sqlite3.connect(file)) as owner:
        add_fact(owner, "two")
        insert(owner, "B", "x", *row("not committed"))
        before = traces(file)
        assert facts_in(file) == 2
        assert traces(file) == before
        # What a crash leaves, or a copy that leaves out the write-ahead log's index.
        left = shutil.copytree(file.parent, tmp_path / "left") / file.name
    for _ in range(2):
        before = traces(left)
        assert facts_in(left) == 2
        assert traces(left) == before
        left.with_name("vectors.db-shm").unlink(missing_ok=True)


def test_a_result_is_dropped_if_the_file_changed_meanwhile(file):
    counts = []

    def count(connection):
        counts.append(TencentDBReader(connection, file).source_stats()["shop"].facts)
        if len(counts) == 1:
            with closing(sqlite3.connect(file, timeout=0)) as owner:
                add_fact(owner, "two")
        return counts[-1]

    assert readonly_sqlite.read(file, count, time.monotonic() + 5) == 2
    assert counts == [1, 2]
    assert [x.name for x in file.parent.iterdir()] == ["vectors.db"]


def test_a_lock_is_no_obstacle_but_a_half_written_file_is(tmp_path):
    file = build(tmp_path / "vectors.db", "A", [row("one")])
    with closing(sqlite3.connect(file)) as owner:
        owner.execute("PRAGMA cache_size = 1")
        owner.execute("BEGIN EXCLUSIVE")
        assert facts_in(file) == 1
        for number in range(100):
            insert(owner, "A", f"x{number}", *row("spills " * 1000))
        assert state_of(file, 0.2) == "timeout"
        owner.commit()
    assert facts_in(file) == 101


def test_the_deadline_is_met_when_the_disk_hangs(file):
    release, calls = threading.Event(), []

    def hang(connection):
        calls.append(release.wait(30))

    threads, started = threading.active_count(), time.monotonic()
    for _ in range(3):
        with pytest.raises(LegacyError, match="not read in time"):
            readonly_sqlite.read(file, hang, time.monotonic() + 0.3)
    assert time.monotonic() - started < 5
    assert threading.active_count() <= threads + 1
    release.set()


def test_an_endless_query_is_ended(file):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n"
    with pytest.raises(LegacyError, match="not read in time"):
        readonly_sqlite.read(file, lambda x: x.execute(endless).get, time.monotonic() + 0.2)
    for thread in threading.enumerate():
        if str(file) in thread.name:
            thread.join(5)
    assert facts_in(file) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs links and FIFOs")
@pytest.mark.parametrize("kind", ["link", "hard link", "folder link", "fifo", "fifo log", "folder"])
def test_only_a_plain_file_is_opened(file, tmp_path, kind):
    path = tmp_path / "other" / "vectors.db"
    if kind == "folder link":
        path.parent.symlink_to(file.parent)
    else:
        path.parent.mkdir()
        {
            "link": lambda: path.symlink_to(file),
            "hard link": lambda: path.hardlink_to(file),
            "fifo": lambda: os.mkfifo(path),
            "fifo log": lambda: os.mkfifo(f"{shutil.copy(file, path)}-wal"),
            "folder": path.mkdir,
        }[kind]()
    assert state_of(path) == "unsafe path"


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE other (x)",
        "CREATE TABLE l1_records (record_id, session_key)",
        "CREATE TABLE l1_records (record_id, session_key, content AS (zeroblob(1e9)))",
        "CREATE VIRTUAL TABLE l1_records USING fts5 (record_id, session_key, content)",
        """CREATE VIEW l1_records AS WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n)
           SELECT x AS record_id, x AS session_key, x AS content FROM n""",
    ],
)
def test_other_schemas_are_incompatible(tmp_path, script):
    with closing(sqlite3.connect(tmp_path / "v.db")) as connection:
        connection.execute(script)
    assert state_of(tmp_path / "v.db") == "incompatible"


def test_missing_empty_and_damaged_files_have_their_states_and_stay_so(file):
    whole = file.read_bytes()
    contents = {b"": "incompatible", b"not a database" * 99: "corrupt", whole[:5000]: "corrupt"}
    for content, state in contents.items():
        file.write_bytes(content)
        file.with_name("vectors.db-wal").write_bytes(b"a leftover" * 9)
        before = traces(file)
        assert state_of(file) == state
        assert traces(file) == before
    shutil.rmtree(file.parent)
    assert state_of(file) == "not connected"
    assert not file.parent.exists()
