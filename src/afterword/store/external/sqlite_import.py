"""Reads the tables of another tool's SQLite file, for an import."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import apsw

from afterword.errors import InvalidInput, LegacyError
from afterword.store.external import readonly_sqlite

_WAIT_SECONDS = 30
_PAGE_ROWS = 1000
_PAGE_CHARACTERS = 8 * 1024 * 1024
_CAUSES = {
    "corrupt": "it is damaged, or no database",
    "incompatible": "its tables cannot be read",
    "timeout": "another program keeps writing to it",
    "unsafe path": "it is a hard link, or no regular file",
}

_Answer = TypeVar("_Answer")


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def tables(path: Path) -> set[str]:
    """Return the names of the file's tables. Raises InvalidInput, as `rows` does."""
    query = "SELECT name FROM sqlite_schema WHERE type = 'table'"
    return _read(path, lambda connection: {name for (name,) in connection.execute(query)})


def version(path: Path) -> int:
    """Return the file's `user_version`."""
    return _read(path, lambda connection: int(connection.pragma("user_version")))


def rows(path: Path, table: str) -> Iterator[dict[str, Any]]:
    """Yield a table's rows. They are read in batches, so rows added meanwhile may be included."""
    after = -(2**63)

    def page(connection: apsw.Connection) -> list[tuple[int, dict[str, Any]]]:
        query = f'SELECT rowid, * FROM "{table}" WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE_ROWS}'
        cursor, batch, size = connection.execute(query, (after,)), [], 0
        for rowid, *values in cursor:
            names = (name for name, _ in cursor.get_description()[1:])
            batch.append((rowid, dict(zip(names, values, strict=True))))
            size += sum(len(x) for x in values if isinstance(x, str | bytes))
            if size > _PAGE_CHARACTERS:
                break
        return batch

    while batch := _read(path, page):
        after = batch[-1][0]
        yield from (row for _, row in batch)


def _read(path: Path, work: Callable[[apsw.Connection], _Answer]) -> _Answer:
    try:
        return readonly_sqlite.read(path.resolve(), work, time.monotonic() + _WAIT_SECONDS)
    except LegacyError as error:
        cause = _CAUSES.get(error.state, "it does not open")
        raise InvalidInput(
            f"{path} cannot be imported: {cause}. Stop the tool that owns it, and import a copy."
        ) from error
