"""Projects, the aliases that lead to them, and their own settings."""

import json

import apsw

from afterword.records import Author, now
from afterword.settings import Value
from afterword.store.identity import Identity, new_id
from afterword.store.log import Log, Stamp
from afterword.store.places import AliasKind, Place

OVERALL = ""
"""Stands for all projects among the switches."""


class Projects:
    def __init__(self, connection: apsw.Connection, log: Log, identity: Identity) -> None:
        self._connection = connection
        self._log = log
        self._identity = identity

    def find(self, place: Place) -> str | None:
        """The id of the project at `place`, if the library knows it."""
        known = {kind: self._project_of(alias) for kind, alias in self._aliases(place).items()}
        if found := known.get("name") or known.get("clone") or known.get("remote"):
            return found
        # Another repository may have been made at the path of an old one.
        found = known.get("folder")
        return None if found and len(known) > 1 and self._has_remote(found) else found

    def ensure(self, place: Place, author: Author) -> str:
        """The id of the project at `place`, which from now on is also found by its new marks."""
        project = self.find(place) or new_id()
        fresh = {
            alias: kind
            for kind, alias in self._aliases(place).items()
            if (owner := self._project_of(alias)) is None or (kind == "folder" and owner != project)
        }
        if fresh:
            self._record(project, self.name(project) or place.name, fresh, author)
        return project

    def adopt(self, project: str, name: str, author: Author) -> None:
        """Make room for the records of a project that is not checked out here."""
        if self.name(project) is None:
            self._record(project, name, {}, author)

    def name(self, project: str) -> str | None:
        name: str | None = self._connection.execute(
            "SELECT name FROM projects WHERE id = ?", (project,)
        ).get
        return name

    def switches(self, project: str | None) -> dict[str, Value]:
        """The settings that `project` has of its own."""
        rows = self._connection.execute(
            "SELECT name, value FROM switches WHERE project = ? ORDER BY n", (project,)
        )
        latest = {name: json.loads(value) for name, value in rows}
        return {name: value for name, value in latest.items() if value is not None}

    def any_is_on(self) -> bool:
        """Whether some project has a mode of its own other than off."""
        rows = self._connection.execute("SELECT id FROM projects").fetchall()
        return any(self.switches(str(row[0])).get("mode", "off") != "off" for row in rows)

    def switch(self, project: str, name: str, value: Value | None) -> None:
        """Record that the setting has this value from now on. None removes it."""
        if self.switches(project).get(name) != value:
            self._connection.execute(
                "INSERT INTO switches (project, name, value, time) VALUES (?, ?, ?, ?)",
                (project, name, json.dumps(value), now().timestamp()),
            )

    def _record(
        self, project: str, name: str, aliases: dict[str, AliasKind], author: Author
    ) -> None:
        self._log.append(project, "project", {"name": name, "aliases": aliases}, Stamp(author))
        self._connection.execute(
            "INSERT OR IGNORE INTO projects (id, name) VALUES (?, ?)", (project, name)
        )
        self._connection.executemany(
            "INSERT OR REPLACE INTO aliases VALUES (?, ?, ?)",
            [(alias, kind, project) for alias, kind in aliases.items()],
        )

    def _aliases(self, place: Place) -> dict[AliasKind, str]:
        return {kind: self._identity.digest(kind, mark) for kind, mark in place.marks.items()}

    def _project_of(self, alias: str) -> str | None:
        project: str | None = self._connection.execute(
            "SELECT project FROM aliases WHERE alias = ?", (alias,)
        ).get
        return project

    def _has_remote(self, project: str) -> bool:
        return bool(
            self._connection.execute(
                "SELECT count(*) FROM aliases WHERE project = ? AND kind = 'remote'", (project,)
            ).get
        )
