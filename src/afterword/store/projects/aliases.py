"""Project aliases: keyed hashes of remotes, clones, folders and names, mapped to projects."""

import hashlib
import json
from collections.abc import Iterable, Mapping

import apsw

from afterword.store.ids import IdentityHasher
from afterword.store.projects.locate import AliasKind

# Only a project's latest remote counts.
_CURRENT_REMOTE = """SELECT alias FROM aliases WHERE project = ? AND kind = 'remote'
                     ORDER BY rowid DESC LIMIT 1"""
_NO_REMOTE = "no remote:"


def unkeyed_hash(kind: AliasKind, identifier: str) -> str:
    """Return an unkeyed hash of the identifier, which is the same in every library."""
    return hashlib.sha256(json.dumps([kind, identifier]).encode()).hexdigest()


class Aliases:
    """The `aliases` table."""

    def __init__(self, connection: apsw.Connection, identity: IdentityHasher) -> None:
        self._connection = connection
        self._identity = identity

    def new(self, kind: AliasKind, identifier: str) -> str:
        """Return this library's alias for an identifier, without storing it."""
        return self._identity.digest(kind, identifier)

    def no_remote(self, project: str) -> str:
        """Return the remote alias which records that the project no longer has a remote."""
        return _NO_REMOTE + project

    def known(self, kind: AliasKind, identifier: str | None) -> str | None:
        """Return the identifier's alias, if this library or one it syncs with has recorded it."""
        return next(
            filter(self.project, self._identity.digests(kind, identifier) if identifier else ()),
            None,
        )

    def project(self, alias: str | None) -> str | None:
        query = "SELECT project FROM aliases WHERE alias = ?"
        project: str | None = self._connection.execute(query, (alias,)).get
        return project

    def owner(self, kind: AliasKind, identifier: str | None) -> str | None:
        """Return the project that the identifier is an alias of, if any."""
        return self.project(self.known(kind, identifier))

    def projects_with_remote(self, remote: str | None) -> list[str]:
        """Return the projects whose current remote this is. Each device may have created one."""
        # A project created by an import has only the unkeyed hash of its remote.
        identifiers = (remote, unkeyed_hash("remote", remote)) if remote else ()
        aliases = (
            alias
            for identifier in identifiers
            for alias in self._identity.digests("remote", identifier)
        )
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
            "INSERT OR REPLACE INTO aliases (alias, kind, project) VALUES (?, ?, ?)",
            [(alias, kind, project) for alias, kind in aliases.items()],
        )

    def remove(self, alias: str) -> None:
        self._connection.execute("DELETE FROM aliases WHERE alias = ?", (alias,))

    def _remote_of(self, project: str) -> str | None:
        alias: str | None = self._connection.execute(_CURRENT_REMOTE, (project,)).get
        return alias
