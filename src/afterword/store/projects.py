"""Projects, and the aliases that lead to them."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import apsw

from afterword.records import Author, Project
from afterword.store.docs import SESSION_SHIFT
from afterword.store.identity import Identity, new_id
from afterword.store.log import LINK, PURGE, Log, Stamp
from afterword.store.places import AliasKind, Place
from afterword.store.switches import Switches

PROJECT = "project"


class Outline(NamedTuple):
    """What a project is recognized by."""

    name: str
    aliases: dict[str, AliasKind]
    mark: str | None


def leader_of(connection: apsw.Connection, project: str) -> str:
    """The project that holds its records now."""
    query = "SELECT merged_into FROM projects WHERE id = ?"
    while into := connection.execute(query, (project,)).get:
        project = into
    return project


class Projects:
    def __init__(self, connection: apsw.Connection, log: Log, identity: Identity) -> None:
        self._connection = connection
        self._log = log
        self._identity = identity
        self._switches = Switches(connection)

    def find(self, place: Place) -> str | None:
        """The id of the project at `place`, if the library knows it."""
        own = self.own_project(place)
        return own and self._leader(own)

    def own_project(self, place: Place) -> str | None:
        """The project that the aliases of `place` name, even if it was merged into another."""
        if place.id:
            return place.id
        known = {kind: self._owner(kind, mark) for kind, mark in place.marks.items()}
        for kind in ("checkout", "name", "clone", "remote"):
            if found := known.get(kind):
                return found
        # Another repository may have been made at the path of an old one.
        found, is_repository = known.get("folder"), bool(known.keys() & {"clone", "remote"})
        if found:
            return None if is_repository and self._has(found, "remote") else found
        # An old log can name a subfolder of a repository that has moved since.
        above = (self._owner("folder", x) for x in place.vanished)
        return next((x for x in above if x and self._has(x, "clone")), None)

    def ensure(self, place: Place, author: Author) -> str:
        """The id of the project at `place`, which from now on is also found by its new marks."""
        marks, own = dict(place.marks), self.own_project(place) or new_id()
        if self._owner("checkout", marks.pop("checkout", None)):
            # A person chose this checkout's project. That says nothing about its other clones.
            marks = {}
        aliases = self._aliases(place)
        fresh = {
            aliases[kind]: kind
            for kind, mark in marks.items()
            if (owner := self._owner(kind, mark)) is None or (kind == "folder" and owner != own)
        }
        if fresh or not self.name(own):
            self._record(own, self.name(own) or place.name, fresh, author, _common_mark(marks))
        project, namesake = self._leader(own), self._owner("remote", marks.get("remote"))
        is_apart = namesake and self._leader(namesake) != project
        if namesake and is_apart and not (self._has(project, "remote") or self._was_placed(own)):
            # A local repository has gained the remote of a project that is known already.
            self.merge(project, self._leader(namesake), author)
        return self._leader(own)

    def adopt(self, project: str, name: str, author: Author) -> str:
        """Make room for the records of a project that is not checked out here."""
        if not self.name(project):
            self._record(project, name, {}, author)
        return self._leader(project)

    def outlines(self) -> dict[str, Outline]:
        """Without the checkouts that a person placed, which belong to a link or an unlink."""
        rows = self._connection.execute(
            f"""SELECT id, name,
                    (SELECT json_group_object(alias, kind) FROM aliases
                     WHERE project = projects.id AND kind != 'checkout'),
                    (SELECT body ->> 'mark' AS mark FROM log JOIN bodies USING (n)
                     WHERE subject = projects.id AND action = '{PROJECT}' AND mark NOT NULL
                     ORDER BY n DESC)
                FROM projects"""
        )
        return {x: Outline(name, json.loads(aliases), mark) for x, name, aliases, mark in rows}

    def recreate(self, project: str, outline: Outline) -> None:
        """Make a project that a restore took back. An alias that leads elsewhere is left alone."""
        taken = {alias for (alias,) in self._connection.execute("SELECT alias FROM aliases")}
        free = {alias: kind for alias, kind in outline.aliases.items() if alias not in taken}
        if outline.name:
            self._record(project, outline.name, free, Author.PERSON, outline.mark)
        else:
            self.receive(project, free)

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

    def has_folder(self, project: str) -> bool:
        return self._has(project, "folder") or self._has(project, "checkout")

    def rename(self, project: str, name: str, author: Author) -> None:
        self._record(project, name, {}, author)

    def members(self, project: str) -> list[str]:
        """The project, and all that were merged into it."""
        rows = self._connection.execute("SELECT id FROM projects WHERE merged_into = ?", (project,))
        return [project, *(x for row in rows.fetchall() for x in self.members(str(row[0])))]

    def detach(self, place: Place, name: str, author: Author) -> None:
        """Give the one checkout at `place` a new project, whatever its repository says."""
        aliases, shared, project = self._aliases(place), self.own_project(place), new_id()
        assert shared
        taken: dict[str, AliasKind] = {aliases["checkout"]: "checkout"}
        if "clone" in aliases and place.marks["checkout"] == place.marks["folder"]:
            # Not a worktree, so the clone is its own, and by that it is found after a move.
            taken |= {aliases["clone"]: "clone", aliases["folder"]: "folder"}
        self._record(project, name, taken, author)
        self._set_leader(project, None, author)
        self._switches.copy(shared, project)
        self._copy_tombstones(self._leader(shared), project)
        self._connection.execute(
            "INSERT INTO clearings SELECT ?, session, time FROM clearings WHERE project = ?",
            (project, shared),
        )

    def merge(self, project: str, into: str, author: Author) -> None:
        self._set_leader(project, into, author)
        self._move(project, into, None)
        self._copy_tombstones(project, into)
        self._switches.align(self.members(into))

    def split(self, project: str, author: Author) -> None:
        """Undo a merge. What the project brought along goes back with it."""
        leader = self._leader(project)
        self._set_leader(project, None, author)
        self._move(leader, project, self.members(project))
        self._copy_tombstones(leader, project)

    def receive(self, project: str, aliases: Mapping[str, str]) -> None:
        """Take in another device's entry that names or deletes the project."""
        self._connection.execute(
            f"""DELETE FROM bodies WHERE n IN (
                    SELECT n FROM log WHERE subject = :id AND action = '{PROJECT}' AND clock <= (
                    SELECT max(clock) FROM log WHERE subject = :id AND action = '{PURGE}'));
                INSERT INTO projects (id, name) VALUES (:id, coalesce((
                    SELECT body ->> 'name' FROM log JOIN bodies USING (n)
                    WHERE subject = :id AND action = '{PROJECT}' ORDER BY clock DESC, id DESC), ''))
                ON CONFLICT DO UPDATE SET name = excluded.name""",
            {"id": project},
        )
        self._add_aliases(project, aliases)

    def follow_links(self) -> None:
        """Arrange the projects as all devices' links say. One that would close a ring is void."""
        parents: dict[str, str | None] = {}

        def line(project: str | None) -> list[str]:
            return [project, *line(parents.get(project))] if project else []

        for project, into in self._links():
            if project not in line(into):
                parents[project] = into
        was = {x: self._leader(x) for (x,) in self._connection.execute("SELECT id FROM projects")}
        self._connection.executemany(
            "UPDATE projects SET merged_into = ? WHERE id = ?", [(parents.get(x), x) for x in was]
        )
        for project, old in was.items():
            if (new := line(project)[-1]) != old:
                self._move(old, new, [project])
                self._copy_tombstones(old, new)
                self._switches.align(self.members(new))

    def join_namesakes(self) -> None:
        """Merge the projects that devices made for one place, unless a person parted them."""
        parted = {project for project, into in self._links() if into is None}
        rows = self._connection.execute(
            f"""SELECT json_group_array(DISTINCT subject) FROM projects
                CROSS JOIN log ON subject = projects.id CROSS JOIN bodies USING (n)
                WHERE action = '{PROJECT}' AND body ->> 'mark' NOT NULL GROUP BY body ->> 'mark'
                HAVING count(DISTINCT device) > 1"""
        )
        for (ids,) in rows.fetchall():
            # Into the lowest id, so that devices which do this at once do the same.
            leaders = sorted({self._leader(x) for x in json.loads(str(ids)) if x not in parted})
            for project in leaders[1:]:
                self.merge(project, leaders[0], Author.PERSON)

    def erase_names(self, project: str, stamp: Stamp) -> None:
        """The aliases stay, as hashes, so that the project's old logs are still recognized."""
        for member in self.members(project):
            self._log.erase_bodies(member)
            self._log.append(member, PURGE, {}, stamp)
            self._connection.execute("UPDATE projects SET name = '' WHERE id = ?", (member,))
            self._switches.erase(member, "task")

    def _set_leader(self, project: str, into: str | None, author: Author) -> None:
        self._log.append(project, LINK, {"into": into}, Stamp(author))
        query = "UPDATE projects SET merged_into = ? WHERE id = ?"
        self._connection.execute(query, (into, project))

    def _links(self) -> list[tuple[str, str | None]]:
        rows = self._connection.execute(
            f"""SELECT subject, body ->> 'into' FROM projects
                CROSS JOIN log ON subject = projects.id CROSS JOIN bodies USING (n)
                WHERE action = '{LINK}' ORDER BY clock, log.id"""
        )
        return list(rows)

    def _was_placed(self, project: str) -> bool:
        """Whether it was ever linked or unlinked, which no remote may then overrule."""
        return any(each.action == LINK for each in self._log.revisions(project))

    def _copy_tombstones(self, project: str, to: str) -> None:
        self._connection.execute(
            "INSERT OR IGNORE INTO tombstones SELECT fingerprint, ? FROM tombstones"
            " WHERE project = ?",
            (to, project),
        )

    def _move(self, source: str, target: str, homes: list[str] | None) -> None:
        """Move the records that began in one of `homes`, or with None all of them."""
        which = "(:homes IS NULL OR home IN (SELECT value FROM json_each(:homes)))"
        self._connection.execute(
            f"""UPDATE memories SET project = :target WHERE project = :source AND {which};
                UPDATE sessions SET project = :target WHERE project = :source AND {which};
                UPDATE excerpt_groups SET project = :target WHERE project = :source AND {which};
                UPDATE sources SET project = :target WHERE project = :source AND {which};
                UPDATE legacy_bindings SET project = :target WHERE project = :source AND {which};
                UPDATE edges SET project = :target WHERE project = :source AND {which};
                UPDATE messages SET project = :target WHERE project = :source
                AND doc >> {SESSION_SHIFT} IN (SELECT n FROM sessions WHERE project = :target);
                UPDATE exhibits SET project = :target WHERE project = :source
                AND (:homes IS NULL OR EXISTS (
                    SELECT 1 FROM sessions WHERE project = :target AND (name = body ->> 'session'
                    OR name IN (SELECT value FROM json_each(body, '$.related')))))""",
            {"source": source, "target": target, "homes": homes and json.dumps(homes)},
        )

    def _leader(self, project: str) -> str:
        return leader_of(self._connection, project)

    def _record(
        self,
        project: str,
        name: str,
        aliases: dict[str, AliasKind],
        author: Author,
        mark: str | None = None,
    ) -> None:
        body = {"name": name, "aliases": aliases, "mark": mark}
        self._log.append(project, PROJECT, body, Stamp(author))
        self._connection.execute(
            "INSERT INTO projects (id, name) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET name = ?2",
            (project, name),
        )
        self._add_aliases(project, aliases)

    def _add_aliases(self, project: str, aliases: Mapping[str, str]) -> None:
        self._connection.executemany(
            "INSERT OR REPLACE INTO aliases VALUES (?, ?, ?)",
            [(alias, kind, project) for alias, kind in aliases.items()],
        )

    def _aliases(self, place: Place) -> dict[AliasKind, str]:
        return {kind: self._identity.digest(kind, mark) for kind, mark in place.marks.items()}

    def _owner(self, kind: AliasKind, mark: str | None) -> str | None:
        query = "SELECT project FROM aliases WHERE alias = ?"
        aliases = self._identity.digests(kind, mark) if mark else []
        return next(
            filter(None, (self._connection.execute(query, (x,)).get for x in aliases)), None
        )

    def _has(self, project: str, kind: AliasKind) -> bool:
        query = "SELECT count(*) FROM aliases WHERE project = ? AND kind = ?"
        return any(self._connection.execute(query, (x, kind)).get for x in self.members(project))


def _common_mark(marks: Mapping[AliasKind, str]) -> str | None:
    """What another device would call the place. It has no key, and goes with the project's name."""
    kinds: list[AliasKind] = ["remote"] if "clone" in marks else ["name", "remote", "folder"]
    found = next((json.dumps([kind, marks[kind]]) for kind in kinds if kind in marks), None)
    return found and hashlib.sha256(found.encode()).hexdigest()
