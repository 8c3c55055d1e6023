"""The keyed hashes of remotes, clones, folders and names, and the project that each leads to."""

import hashlib
import json
from collections.abc import Iterable, Mapping

import apsw

from afterword.store.ids import Identity
from afterword.store.projects.detection import AliasKind

# Of a project's remotes, only the one that it got last counts.
_CURRENT_REMOTE = """SELECT alias FROM aliases WHERE project = ? AND kind = 'remote'
                     ORDER BY rowid DESC LIMIT 1"""
_NO_REMOTE = "no remote:"


def shared_mark(kind: AliasKind, mark: str) -> str:
    """A hash without a key, which is the same in every library."""
    return hashlib.sha256(json.dumps([kind, mark]).encode()).hexdigest()


class Aliases:
    def __init__(self, connection: apsw.Connection, identity: Identity) -> None:
        self._connection = connection
        self._identity = identity

    def new(self, kind: AliasKind, mark: str) -> str:
        return self._identity.digest(kind, mark)

    def no_remote(self, project: str) -> str:
        """The remote alias that says that the project has left its remote."""
        return _NO_REMOTE + project

    def known(self, kind: AliasKind, mark: str | None) -> str | None:
        """The mark's alias, if this library or one that it syncs with has recorded it."""
        return next(filter(self.project, self._identity.digests(kind, mark) if mark else ()), None)

    def project(self, alias: str | None) -> str | None:
        query = "SELECT project FROM aliases WHERE alias = ?"
        project: str | None = self._connection.execute(query, (alias,)).get
        return project

    def owner(self, kind: AliasKind, mark: str | None) -> str | None:
        return self.project(self.known(kind, mark))

    def owners_of_remote(self, remote: str | None) -> list[str]:
        """The projects that have it now. Devices can each have made one."""
        # A project that an import made knows its remote only by the hash.
        marks = (remote, shared_mark("remote", remote)) if remote else ()
        aliases = (alias for mark in marks for alias in self._identity.digests("remote", mark))
        owners = ((alias, self.project(alias)) for alias in aliases)
        return [x for alias, x in owners if x and self._remote_of(x) == alias]

    def has_remote(self, project: str) -> bool:
        return not (self._remote_of(project) or _NO_REMOTE).startswith(_NO_REMOTE)

    def is_repository(self, project: str) -> bool:
        query = "SELECT 1 FROM aliases WHERE project = ? AND kind IN ('clone', 'remote') LIMIT 1"
        return bool(self._connection.execute(query, (project,)).get)

    def of(self, projects: Iterable[str], kind: AliasKind) -> list[str]:
        rows = self._connection.execute(
            """SELECT alias FROM aliases
               WHERE project IN (SELECT value FROM json_each(?)) AND kind = ?""",
            (json.dumps(list(projects)), kind),
        )
        return [alias for (alias,) in rows]

    def add(self, project: str, aliases: Mapping[str, str]) -> None:
        self._connection.executemany(
            "INSERT OR REPLACE INTO aliases VALUES (?, ?, ?)",
            [(alias, kind, project) for alias, kind in aliases.items()],
        )

    def remove(self, alias: str) -> None:
        self._connection.execute("DELETE FROM aliases WHERE alias = ?", (alias,))

    def _remote_of(self, project: str) -> str | None:
        alias: str | None = self._connection.execute(_CURRENT_REMOTE, (project,)).get
        return alias
