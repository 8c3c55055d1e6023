"""This device's checkouts: where each is, and which was in a folder when. None of it is synced.

A checkout is a clone with its worktrees, or a folder outside Git. Its id is its alias.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import apsw

from afterword.store.ids import IdentityHasher


class Checkout(NamedTuple):
    """A clone or a plain folder, as last seen."""

    id: str
    path: Path
    """Its Git directory, or the folder."""
    is_clone: bool
    created: int | None
    """For a clone, as in `Clone`. For a folder, its inode."""
    stamp: str
    """For a clone, its `config_stamp`. For a folder, its `birth_time`."""
    parted_from: str | None = None
    """A project that it may be the same as, but was kept separate from."""


class Occupant(NamedTuple):
    """The project and checkout that were in a folder from a given time on."""

    project: str
    checkout: str | None
    """None if it is from format 1."""
    since: float


class Checkouts:
    """The `checkouts`, `occupants` and `session_starts` tables."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def get(self, checkout: str | None) -> Checkout | None:
        return next(iter(self._select("id = ?", checkout)), None)

    def of(self, projects: Iterable[str]) -> list[Checkout]:
        """Return the projects' checkouts, in the order in which they were first seen."""
        aliases = "SELECT alias FROM aliases WHERE project IN (SELECT value FROM json_each(?))"
        return self._select(f"id IN ({aliases})", json.dumps(list(projects)))

    def clones_created_at(self, created: int | None) -> list[Checkout]:
        return self._select("is_clone AND created IS ?", created)

    def folders_with_inode(self, inode: int) -> list[Checkout]:
        return self._select("NOT is_clone AND created = ?", inode)

    def parted_from(self, projects: Iterable[str]) -> list[Checkout]:
        among = "parted_from IN (SELECT value FROM json_each(?))"
        return self._select(among, json.dumps(list(projects)))

    def below(self, folder: Path) -> list[Checkout]:
        start = os.fsencode(folder) + os.fsencode(os.sep)
        return self._select("substr(path, 1, length(?1)) = ?1", start)

    def put(self, checkout: Checkout) -> None:
        self._connection.execute(
            """INSERT INTO checkouts (id, path, is_clone, created, stamp, parted_from)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
               SET path = ?2, created = ?4, stamp = ?5, parted_from = ?6""",
            checkout._replace(path=os.fsencode(checkout.path)),  # type: ignore[arg-type]
        )

    def replace(self, old: str, new: str) -> None:
        """Point references to a checkout at its new alias, and delete its old row."""
        self._connection.execute(
            """DELETE FROM checkouts WHERE id = :old;
               UPDATE occupants SET checkout = :new WHERE checkout = :old;
               UPDATE session_starts SET checkout = :new WHERE checkout = :old""",
            {"old": old, "new": new},
        )

    def erase(self, projects: Iterable[str]) -> None:
        ids = [(each.id,) for each in self.of(projects)]
        self._connection.executemany("DELETE FROM checkouts WHERE id = ?", ids)

    def occupant(self, folder: str, at: float = 9e99) -> Occupant | None:
        """Return what was in the folder (a normalized path) at that time. By default the latest."""
        row = self._connection.execute(
            """SELECT coalesce((SELECT project FROM aliases WHERE alias = checkout), project),
                   checkout, since
               FROM occupants WHERE folder = ? AND since <= ? ORDER BY rowid DESC LIMIT 1""",
            (self._identity.digest("folder", folder), at),
        ).fetchone()
        return Occupant(*row) if row else None

    def occupy(self, folder: str, occupant: Occupant) -> None:
        self._connection.execute(
            "INSERT INTO occupants (folder, project, checkout, since) VALUES (?, ?, ?, ?)",
            (self._identity.digest("folder", folder), *occupant),
        )

    def start_of(self, session: str) -> str | None:
        """Return the checkout that the session started in, if it is recorded."""
        query = "SELECT checkout FROM session_starts WHERE session = ?"
        key = self._identity.digest("session", session)
        checkout: str | None = self._connection.execute(query, (key,)).get
        return checkout

    def record_start(self, session: str, checkout: str) -> None:
        """Record the checkout that a session started in, unless one is recorded already."""
        key = self._identity.digest("session", session)
        query = "INSERT OR IGNORE INTO session_starts (session, checkout) VALUES (?, ?)"
        self._connection.execute(query, (key, checkout))

    def _select(self, condition: str, value: str | bytes | int | None) -> list[Checkout]:
        query = f"SELECT * FROM checkouts WHERE {condition} ORDER BY rowid"
        return [
            Checkout(id, Path(os.fsdecode(path)), bool(is_clone), *rest)
            for id, path, is_clone, *rest in self._connection.execute(query, (value,))
        ]
