"""Which checkout each record came from, so that records can move with their checkout."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import apsw

MOVED_BY_PERSON = ""
"""The origin of a record that a person moved, instead of a checkout."""

# These have a `checkout` column. Memories use a separate table, since their rows are derived from
# the revision log.
_BINDING_TABLES = ("sources", "legacy_bindings", "edges")
_TABLES = ("sessions", *_BINDING_TABLES)
_MEMORIES = "memories LEFT JOIN origins ON memory = id"
_HERE = "project = :project"


class RecordSet(NamedTuple):
    """A set of memories (by id) and sessions (by name)."""

    memories: list[str]
    sessions: list[str]
    """By name."""


class Origins:
    """Records and queries the checkout of origin of memories, sessions, sources and edges."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    @contextmanager
    def recording(self, checkout: str | None, project: str | None) -> Iterator[None]:
        """Record the checkout as the origin of everything that the block adds to the project."""
        tables = ("log", *_TABLES)
        last_rows = ", ".join(f"(SELECT coalesce(max(rowid), 0) FROM {x})" for x in tables)
        values = dict(zip(tables, self._connection.execute(f"SELECT {last_rows}").get, strict=True))
        yield
        if checkout:
            self._set(
                f"id IN (SELECT subject FROM log WHERE n > :log AND parents = '[]') AND +{_HERE}",
                f"rowid > :{{table}} AND +{_HERE}",
                {**values, "checkout": checkout, "project": project},
            )

    def assume(self, checkout: str, project: str) -> None:
        """Record the checkout as the origin of the project's records that have none."""
        self._set(_HERE, _HERE, {"checkout": checkout, "project": project})

    def replace(self, old: str, new: str) -> None:
        for table in ("origins", *_TABLES):
            query = f"UPDATE {table} SET checkout = ? WHERE checkout = ?"
            self._connection.execute(query, (new, old))

    def assign(self, checkout: str, project: str, records: RecordSet) -> None:
        self._connection.execute(
            """INSERT OR REPLACE INTO origins (memory, checkout)
               SELECT value, :checkout FROM json_each(:memories);
               UPDATE sessions SET checkout = :checkout
               WHERE project = :project AND name IN (SELECT value FROM json_each(:sessions))""",
            {"checkout": checkout, "project": project}
            | {name: json.dumps(ids) for name, ids in records._asdict().items()},
        )

    def checkouts(self, projects: Iterable[str]) -> set[str]:
        """Return the checkouts of the records that were created in these projects."""
        condition = "home IN (SELECT value FROM json_each(?1)) AND checkout != ''"
        query = " UNION ".join(
            f"SELECT checkout FROM {x} WHERE {condition}" for x in (_MEMORIES, *_TABLES)
        )
        return {x for (x,) in self._connection.execute(query, (json.dumps(list(projects)),))}

    def records(self, checkout: str | None, project: str) -> RecordSet:
        """Return the project's records from that checkout, or with None those of unknown origin."""
        memories, sessions = (
            [x for (x,) in self._connection.execute(query, (checkout, project))]
            for query in (
                f"""SELECT id FROM {_MEMORIES}
                    WHERE checkout IS ? AND project = ? AND state != 'purged' ORDER BY head""",
                "SELECT DISTINCT name FROM sessions WHERE checkout IS ? AND project = ?",
            )
        )
        return RecordSet(memories, sessions)

    def has_unknown(self, project: str) -> bool:
        query = f"""SELECT EXISTS (SELECT 1 FROM sessions WHERE project = ?1 AND checkout IS NULL)
                    OR EXISTS (SELECT 1 FROM {_MEMORIES}
                               WHERE project = ?1 AND state = 'live' AND checkout IS NULL)"""
        return bool(self._connection.execute(query, (project,)).get)

    def move_bindings(self, checkout: str, project: str, home: str, leader: str) -> None:
        """Move the sources and edges that came from the checkout. The revision log omits them."""
        for table in _BINDING_TABLES:
            self._connection.execute(
                f"UPDATE {table} SET project = ?, home = ? WHERE project = ? AND checkout = ?",
                (leader, home, project, checkout),
            )

    def _set(self, memories: str, rows: str, values: dict[str, str | int | None]) -> None:
        updates = (
            f"UPDATE {x} SET checkout = :checkout WHERE checkout IS NULL AND {rows.format(table=x)}"
            for x in _TABLES
        )
        insert = f"""INSERT OR IGNORE INTO origins (memory, checkout)
                     SELECT id, :checkout FROM memories WHERE {memories}"""
        self._connection.execute(";".join((insert, *updates)), values)
