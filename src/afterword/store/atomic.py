"""Runs a block as one SQLite transaction, which leaves no cursor open."""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import ref

import apsw


@contextmanager
def _close_cursors_on_exit(connection: apsw.Connection) -> Iterator[None]:
    """Close the cursors that the block opened.

    A half-read cursor can outlive its transaction, and would pin the connection to that snapshot.
    """
    # Not a WeakSet, which runs Python code whenever a statement's cursor is created or freed.
    cursors: set[ref[apsw.Cursor]] = set()

    def tracking_cursor(owner: apsw.Connection) -> apsw.Cursor:
        cursors.add(ref(cursor := apsw.Cursor(owner), cursors.discard))
        return cursor

    connection.cursor_factory = tracking_cursor
    try:
        yield
    finally:
        connection.cursor_factory = apsw.Cursor
        for cursor in filter(None, [each() for each in list(cursors)]):
            cursor.close(force=True)


@contextmanager
def atomic(connection: apsw.Connection, begin: str) -> Iterator[None]:
    """Execute the statement `begin`, then commit after the block, or roll back if it raises."""
    connection.execute(begin)
    try:
        with _close_cursors_on_exit(connection):
            yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
