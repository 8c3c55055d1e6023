"""Opens and migrates the database, which contains all of the relay's state."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from afterword.relay.errors import SetupError

_TIMEOUT_SECONDS = 10
_MIGRATION_LOCK = int.from_bytes(b"aw-relay")
_MIGRATION_SECONDS = 600
_POOL_SIZE = 10


@contextmanager
def open_database(location: str) -> Iterator[Engine]:
    """Open and migrate the database. Raises SetupError.

    `location` is a PostgreSQL URL, or the path of a SQLite file.
    """
    engine = (
        _postgresql_engine(location)
        if "://" in location
        else _sqlite_engine(Path(location).expanduser())
    )
    try:
        migrate(engine)
        yield engine
    finally:
        engine.dispose()


def migrate(engine: Engine) -> None:
    """Upgrade the schema in one transaction, under a lock, since replicas may start together."""
    config = Config()
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    try:
        with engine.begin() as connection:
            if engine.dialect.name == "postgresql":
                timeout = f"{_MIGRATION_SECONDS}s"
                connection.execute(select(func.set_config("statement_timeout", timeout, True)))
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise SetupError(
            "A newer release has migrated the relay's database. Upgrade Afterword here."
        ) from error
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise SetupError(
            f"The relay's database cannot be used: {cause}. Check --database."
        ) from error


def _postgresql_engine(location: str) -> Engine:
    # The URL can contain a password, so no message repeats it.
    problem = "--database must be a file's path, or a URL like postgresql://USER@HOST/NAME."
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise SetupError(problem) from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise SetupError(problem)
    # The second keeps a frozen replica from holding an account's lock.
    timeouts = ("statement_timeout", "idle_in_transaction_session_timeout")
    options = [f"-c {name}={_TIMEOUT_SECONDS}s" for name in timeouts]
    options += url.normalized_query.get("options", ())
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": _TIMEOUT_SECONDS, "options": " ".join(options)},
        # A writer must see what was committed while it waited for the account's lock.
        isolation_level="READ COMMITTED",
        pool_size=_POOL_SIZE,
        max_overflow=0,
        pool_timeout=_TIMEOUT_SECONDS,
        hide_parameters=True,
    )


def _sqlite_engine(path: Path) -> Engine:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise SetupError(f"{path} cannot be made: {error.strerror}. Check --database.") from error
    engine = create_engine(
        URL.create("sqlite", database=str(path.absolute())),
        connect_args={"timeout": _TIMEOUT_SECONDS, "isolation_level": None},
        # SQLite has one writer, and the pool's queue is fairer than its busy handler.
        pool_size=1,
        max_overflow=0,
        pool_timeout=_TIMEOUT_SECONDS,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def enforce_references(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    @event.listens_for(engine, "begin")
    def take_write_lock(connection: Connection) -> None:
        """Take SQLite's write lock, in place of PostgreSQL's row locks and advisory lock."""
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine
