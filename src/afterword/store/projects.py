"""Projects, and the aliases that lead to them."""

from datetime import UTC, datetime

import apsw

from afterword.records import Author, Project
from afterword.store.identity import Identity, new_id
from afterword.store.log import PURGE, Log, Stamp
from afterword.store.places import AliasKind, Place
from afterword.store.sessions import SESSION_SHIFT


class Projects:
    def __init__(self, connection: apsw.Connection, log: Log, identity: Identity) -> None:
        self._connection = connection
        self._log = log
        self._identity = identity

    def find(self, place: Place) -> str | None:
        """The id of the project at `place`, if the library knows it."""
        own = self.own_project(place)
        return own and self._leader(own)

    def own_project(self, place: Place) -> str | None:
        """The project that the aliases of `place` name, even if it was merged into another."""
        if place.id:
            return place.id
        known = {kind: self._owner(alias) for kind, alias in self._aliases(place).items()}
        for kind in ("checkout", "name", "clone", "remote"):
            if found := known.get(kind):
                return found
        # Another repository may have been made at the path of an old one.
        found, is_repository = known.get("folder"), bool(known.keys() & {"clone", "remote"})
        return None if found and is_repository and self._has_remote(found) else found

    def ensure(self, place: Place, author: Author) -> str:
        """The id of the project at `place`, which from now on is also found by its new marks."""
        aliases, own = self._aliases(place), self.own_project(place) or new_id()
        checkout = aliases.pop("checkout", "")
        if self._owner(checkout):
            # A person chose this checkout's project. That says nothing about its other clones.
            aliases = {}
        fresh = {
            alias: kind
            for kind, alias in aliases.items()
            if (owner := self._owner(alias)) is None or (kind == "folder" and owner != own)
        }
        if fresh or not self.name(own):
            self._record(own, self.name(own) or place.name, fresh, author)
        project, namesake = self._leader(own), self._owner(aliases.get("remote", ""))
        if namesake and self._leader(namesake) != project and not self._has_remote(project):
            # A local repository has gained the remote of a project that is known already.
            self.merge(project, self._leader(namesake), author)
        return self._leader(own)

    def adopt(self, project: str, name: str, author: Author) -> str:
        """Make room for the records of a project that is not checked out here."""
        if not self.name(project):
            self._record(project, name, {}, author)
        return self._leader(project)

    def name(self, project: str) -> str | None:
        """Empty for a project that was deleted."""
        name: str | None = self._connection.execute(
            "SELECT name FROM projects WHERE id = ?", (project,)
        ).get
        return name

    def listing(self) -> list[Project]:
        rows = self._connection.execute(
            """SELECT id, name,
                   (SELECT count(*) FROM memories WHERE project = projects.id
                    AND state = 'live' AND trust != 'pending'),
                   (SELECT count(*) FROM messages WHERE project = projects.id AND state = 'live'),
                   max((SELECT coalesce(max(created), 0) FROM memories WHERE project = projects.id),
                       (SELECT coalesce(max(time), 0) FROM messages
                        WHERE project = projects.id AND state = 'live')) AS used
               FROM projects WHERE merged_into IS NULL AND name != '' ORDER BY used DESC"""
        )
        return [
            Project(id_, name, memories, messages, datetime.fromtimestamp(at, UTC) if at else None)
            for id_, name, memories, messages, at in rows
        ]

    def ids(self) -> list[str]:
        rows = self._connection.execute("SELECT id FROM projects WHERE merged_into IS NULL")
        return [project for (project,) in rows]

    def rename(self, project: str, name: str, author: Author) -> None:
        self._record(project, name, {}, author)

    def assign(self, place: Place, project: str, name: str, author: Author) -> None:
        """Give the one checkout at `place` this project, whatever its repository says."""
        self._record(project, name, {self._aliases(place)["checkout"]: "checkout"}, author)

    def merge(self, project: str, into: str, author: Author) -> None:
        self._log.append(project, "link", {"into": into}, Stamp(author))
        self._connection.execute(
            "UPDATE projects SET merged_into = ? WHERE id = ?", (into, project)
        )
        self._move(project, into, "true")
        for table in ("tombstones", "clearings"):
            # Copies, because what was purged stays out even if the two part again.
            self._connection.execute(
                f"""CREATE TEMP TABLE copied AS SELECT * FROM {table} WHERE project = ?;
                    UPDATE copied SET project = ?;
                    INSERT OR IGNORE INTO {table} SELECT * FROM copied; DROP TABLE copied""",
                (project, into),
            )

    def split(self, project: str, author: Author) -> None:
        """Undo a merge. What the project brought along goes back with it."""
        leader = self._leader(project)
        self._log.append(project, "link", {"into": None}, Stamp(author))
        self._connection.execute("UPDATE projects SET merged_into = NULL WHERE id = ?", (project,))
        homes = ", ".join(f"'{each}'" for each in self._members(project))
        self._move(leader, project, f"home IN ({homes})")

    def erase_names(self, project: str, stamp: Stamp) -> None:
        """The aliases stay, as hashes, so that the project's old logs are still recognized."""
        for member in self._members(project):
            self._log.erase_bodies(member)
            self._log.append(member, PURGE, {}, stamp)
            self._connection.execute("UPDATE projects SET name = '' WHERE id = ?", (member,))

    def _move(self, source: str, target: str, which: str) -> None:
        self._connection.execute(
            f"""UPDATE memories SET project = :target WHERE project = :source AND {which};
                UPDATE sessions SET project = :target WHERE project = :source AND {which};
                UPDATE messages SET project = :target WHERE project = :source
                AND doc >> {SESSION_SHIFT} IN (SELECT n FROM sessions WHERE project = :target);
                UPDATE exhibits SET project = :target WHERE project = :source AND ({which == "true"}
                OR body ->> 'session' IN (SELECT name FROM sessions WHERE project = :target))""",
            {"source": source, "target": target},
        )

    def _members(self, project: str) -> list[str]:
        rows = self._connection.execute("SELECT id FROM projects WHERE merged_into = ?", (project,))
        return [project, *(x for row in rows.fetchall() for x in self._members(str(row[0])))]

    def _leader(self, project: str) -> str:
        query = "SELECT merged_into FROM projects WHERE id = ?"
        into = self._connection.execute(query, (project,)).get
        return self._leader(into) if into else project

    def _record(
        self, project: str, name: str, aliases: dict[str, AliasKind], author: Author
    ) -> None:
        self._log.append(project, "project", {"name": name, "aliases": aliases}, Stamp(author))
        self._connection.execute(
            "INSERT INTO projects (id, name) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET name = ?2",
            (project, name),
        )
        self._connection.executemany(
            "INSERT OR REPLACE INTO aliases VALUES (?, ?, ?)",
            [(alias, kind, project) for alias, kind in aliases.items()],
        )

    def _aliases(self, place: Place) -> dict[AliasKind, str]:
        return {kind: self._identity.digest(kind, mark) for kind, mark in place.marks.items()}

    def _owner(self, alias: str) -> str | None:
        project: str | None = self._connection.execute(
            "SELECT project FROM aliases WHERE alias = ?", (alias,)
        ).get
        return project

    def _has_remote(self, project: str) -> bool:
        query = "SELECT count(*) FROM aliases WHERE project = ? AND kind = 'remote'"
        return any(self._connection.execute(query, (each,)).get for each in self._members(project))
