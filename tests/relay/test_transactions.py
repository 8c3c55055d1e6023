"""The relay's invariants under concurrent transactions."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event
from support.relay import on_both, on_postgresql

from afterword.relay import database, tables
from afterword.relay.accounts import Accounts, AuthenticatedDevice
from afterword.relay.blobs import BlobStore
from afterword.relay.errors import Refusal, SetupError
from afterword.relay.policy import ROW_BYTES, Policy

SECONDS = 30


@pytest.fixture
def ada(relay):
    return AuthenticatedDevice(relay.issue_token().id, "ada")


def together(*calls):
    """What each call gave, or the status that it was refused with."""
    start = threading.Barrier(len(calls))

    def attempt(call):
        start.wait(SECONDS)
        try:
            return call()
        except Refusal as refusal:
            return refusal.status

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(attempt, calls))


def sessions_waiting_for_a_lock(engine):
    with engine.begin() as connection:
        return connection.exec_driver_sql(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND wait_event_type = 'Lock'"
        ).scalar_one()


@on_postgresql
@pytest.mark.parametrize("commits", [True, False], ids=["committed late", "rolled back"])
def test_a_cursor_never_skips_a_batch_that_is_committed_late(relay, ada, commits):
    blobs, read = BlobStore(relay.engine, Policy()), {"a": [], "b": []}
    written, release = threading.Event(), threading.Event()

    def pull():
        for device in blobs.heads(ada):
            cursor = read[device][-1][0] if read[device] else 0
            read[device] += blobs.page(ada, device, cursor + 1)[0]

    def hold(_connection):
        written.set()
        release.wait(SECONDS)
        if not commits:
            raise ConnectionError

    blobs.put(ada, "a", 1, b"a1")
    with database.open_database(relay.place) as slow, ThreadPoolExecutor(3) as pool:
        event.listen(slow, "commit", hold)
        late = pool.submit(BlobStore(slow, Policy()).put, ada, "a", 2, b"a2")
        assert written.wait(SECONDS)
        following = pool.submit(blobs.put, ada, "a", 3, b"a3")
        beside = pool.submit(blobs.put, ada, "b", 1, b"b1")
        while sessions_waiting_for_a_lock(relay.engine) < 2:
            assert not following.done()
        pull()
        assert read == {"a": [(1, b"a1")], "b": []}
        release.set()
        beside.result(SECONDS)
        assert (late.exception(SECONDS) is None) == commits
        assert (following.exception(SECONDS) is None) == commits
    pull()
    assert len(read["a"]) == (3 if commits else 1)
    blobs.put(ada, "a", 2, b"a2")
    blobs.put(ada, "a", 3, b"a3")
    pull()
    assert read == {"a": [(1, b"a1"), (2, b"a2"), (3, b"a3")], "b": [(1, b"b1")]}


@on_both
def test_of_racing_writers_one_gets_the_number_and_none_passes_the_quota(relay, ada):
    blobs = BlobStore(relay.engine, Policy(quota_bytes=3 * (1 + ROW_BYTES)))
    rivals = together(*(lambda n=n: blobs.put(ada, "a", 1, bytes([n])) for n in range(6)))
    assert rivals.count(409) == 5
    assert blobs.page(ada, "a", 1) == ([(1, bytes([rivals.index(None)]))], False)
    others = together(*(lambda n=n: blobs.put(ada, f"d{n}", 1, b"x") for n in range(6)))
    assert (others.count(None), others.count(507)) == (2, 4)


@on_postgresql
def test_racing_requests_are_all_counted(relay):
    token, accounts = (
        relay.issue_token().token,
        Accounts(relay.engine, Policy(requests_per_minute=3)),
    )
    assert together(*[lambda: accounts.authenticate(token)] * 8).count(429) == 5


def test_a_device_revoked_during_its_upload_writes_nothing(relay, ada):
    Accounts(relay.engine, Policy()).revoke(ada, ada.id)
    with pytest.raises(Refusal, match="revoked"):
        BlobStore(relay.engine, Policy()).put(ada, "a", 1, b"x")


@on_both
def test_the_migrations_give_the_tables_that_the_code_uses(relay):
    with relay.engine.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


@on_both
def test_replicas_that_start_together_migrate_once(place):
    def start():
        with database.open_database(place) as engine, engine.begin() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM alembic_version").scalar_one()

    assert together(*[start] * 4) == [1] * 4


def test_a_database_from_a_newer_release_is_left_alone(relay):
    with relay.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(SetupError, match="newer release"):
        database.migrate(relay.engine)
