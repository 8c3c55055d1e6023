"""Queries of OpenCode's database, which holds all of its sessions. They raise LegacyError.

Each is one short read, since a checkpoint by the running host makes a read start again.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import apsw

from afterword.store.external import readonly_sqlite
from afterword.text.jsonl import MAX_LINE_BYTES

PAGE_MESSAGES = 50

_WAIT_SECONDS = 5.0
# Listing visits every message's row, perhaps on a cold disk.
_LIST_SECONDS = 60.0
# Attached files, diffs and file contents, which make up most of the database.
_BULKY_FIELDS = """'$.url', '$.summary.diffs', '$.state.attachments', '$.state.input.content',
    '$.state.metadata.diff', '$.state.metadata.filediff', '$.state.metadata.files',
    '$.state.metadata.diagnostics'"""
_JSON = f"""CAST(CASE WHEN octet_length(data) > {MAX_LINE_BYTES} THEN NULL
    WHEN json_valid(data) THEN json_remove(data, {_BULKY_FIELDS}) END AS BLOB)"""
_ACTIVITY = """SELECT s.id, count(m.id),
    CAST(max(s.time_updated, coalesce(max(m.time_updated), 0)) AS INT)
    FROM session s LEFT JOIN message m ON m.session_id = s.id WHERE {} GROUP BY s.id"""

_Answer = TypeVar("_Answer")


class Activity(NamedTuple):
    """How many messages a session has, and when it last changed, in Unix milliseconds."""

    messages: int
    updated: int


class SessionRecord(NamedTuple):
    """A session. `permission` and `revert` are JSON."""

    parent: str | None
    directory: str | None
    permission: str | None
    revert: str | None
    has_newer_messages: bool
    """Whether it goes on in the table of the host's next storage format."""


class MessageRecord(NamedTuple):
    """A message and its parts as JSON. None stands for a value that is invalid or oversized."""

    created: int
    id: str
    data: bytes | None
    previous_reply: bytes | None
    """For a prompt, the data of the latest reply that began before it."""
    parts: list[bytes | None]


def list_sessions(path: Path) -> dict[str, Activity]:
    """Return the activity of each session that is not a subagent's, by its id."""
    query = _ACTIVITY.format("s.parent_id IS NULL")
    rows: list[Any] = _read(path, lambda x: x.execute(query).fetchall(), _LIST_SECONDS)
    return {str(id): Activity(count, updated or 0) for id, count, updated in rows}


def activity(path: Path, session: str) -> Activity | None:
    query = _ACTIVITY.format("s.id = ?")
    row = _read(path, lambda connection: connection.execute(query, (session,)).fetchone())
    return Activity(row[1], row[2] or 0) if row else None


def session_record(path: Path, session: str) -> SessionRecord | None:
    def work(connection: apsw.Connection) -> SessionRecord | None:
        row = connection.execute(
            """SELECT CAST(parent_id AS TEXT), CAST(directory AS TEXT), CAST(permission AS TEXT),
               CAST(revert AS TEXT) FROM session WHERE id = ?""",
            (session,),
        ).fetchone()
        return (
            SessionRecord._make([*row, _has_newer_messages(connection, session)]) if row else None
        )

    return _read(path, work)


def message_page(
    path: Path, session: str, last: MessageRecord | None, *, backwards: bool = False
) -> list[MessageRecord]:
    """Return a page of messages, in the order of reading, from beyond the `last` one read."""
    comparison, order = ("<", "DESC") if backwards else (">", "ASC")
    beyond = f"AND (time_created, id) {comparison} (:created, :id)" if last else ""
    query = f"""SELECT time_created, id, {_JSON},
            CASE WHEN json_valid(data) AND data ->> 'role' = 'user' THEN (
                SELECT {_JSON} FROM message WHERE session_id = :session
                AND time_created < m.time_created AND json_valid(data)
                AND data ->> 'role' = 'assistant' ORDER BY time_created DESC LIMIT 1) END
        FROM message m WHERE session_id = :session {beyond}
        ORDER BY time_created {order}, id {order} LIMIT {PAGE_MESSAGES}"""
    values = {"session": session, "created": last and last.created, "id": last and last.id}

    def work(connection: apsw.Connection) -> list[MessageRecord]:
        connection.limit(apsw.SQLITE_LIMIT_LENGTH, 2 * MAX_LINE_BYTES)
        messages: list[Any] = connection.execute(query, values).fetchall()
        parts = f"SELECT {_JSON} FROM part WHERE message_id = ? ORDER BY id"
        return [
            MessageRecord(time, id, data, reply, [x for (x,) in connection.execute(parts, (id,))])
            for time, id, data, reply in messages
        ]

    return _read(path, work)


def _has_newer_messages(connection: apsw.Connection, session: str) -> bool:
    if not connection.table_exists("main", "session_message"):
        return False
    found = connection.execute(
        """SELECT 1 FROM session_message WHERE session_id = ?1 AND type = 'user' AND time_created >
           (SELECT coalesce(max(time_updated), 0) FROM message WHERE session_id = ?1) LIMIT 1""",
        (session,),
    )
    return found.fetchone() is not None


def _read(
    path: Path, work: Callable[[apsw.Connection], _Answer], seconds: float = _WAIT_SECONDS
) -> _Answer:
    return readonly_sqlite.read(path.resolve(), work, time.monotonic() + seconds)
