"""Projects: their names, and the links between them."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import apsw

from afterword.records import Author, Project
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.projects.aliases import Aliases, shared_mark
from afterword.store.projects.detection import AliasKind, ProjectLocation
from afterword.store.projects.origins import Origins
from afterword.store.projects.settings import Switches
from afterword.store.revision_log import LINK, PURGE, Log, Stamp

PROJECT = "project"


class Outline(NamedTuple):
    """What a project is recognized by."""

    name: str
    aliases: dict[str, AliasKind]
    mark: str | None


class _Link(NamedTuple):
    project: str
    into: str | None
    by_remote: bool | None


def leader_of(connection: apsw.Connection, project: str) -> str:
    """The project that holds its records now."""
    query = "SELECT merged_into FROM projects WHERE id = ?"
    while into := connection.execute(query, (project,)).get:
        project = into
    return project


class Projects:
    def __init__(
        self, connection: apsw.Connection, log: Log, aliases: Aliases, origins: Origins
    ) -> None:
        self._connection = connection
        self._log = log
        self._aliases = aliases
        self._origins = origins
        self._switches = Switches(connection)

    def leader(self, project: str) -> str:
        return leader_of(self._connection, project)

    def record(
        self,
        project: str,
        name: str,
        aliases: Mapping[str, str],
        author: Author,
        mark: str | None = None,
    ) -> None:
        """Make the project, or give it this name and more aliases. `mark` is a `sync_mark`."""
        body = {"name": name, "aliases": aliases, "mark": mark}
        self._log.append(project, PROJECT, body, Stamp(author))
        self._connection.execute(
            "INSERT INTO projects (id, name) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET name = ?2",
            (project, name),
        )
        self._add_aliases(project, aliases)

    def outlines(self) -> dict[str, Outline]:
        """Without the checkouts that a person placed, which belong to a link or an unlink."""
        rows = self._connection.execute(
            f"""SELECT id, name,
                    (SELECT json_group_object(alias, kind ORDER BY rowid) FROM aliases
                     WHERE project = projects.id AND kind NOT IN ('checkout', 'worktree')),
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
            self.record(project, outline.name, free, Author.PERSON, outline.mark)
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

    def has_records(self, project: str) -> bool:
        query = """SELECT EXISTS (SELECT 1 FROM memories WHERE project = ?1 AND state = 'live')
                   OR EXISTS (SELECT 1 FROM messages WHERE project = ?1 AND state = 'live')"""
        return bool(self._connection.execute(query, (project,)).get)

    def count_erasable(self, project: str) -> tuple[int, int, int]:
        """Its memories, the personal ones that came from it, and its messages. Retired ones too."""
        kept = "state != 'purged' AND trust != 'pending'"
        counts: tuple[int, int, int] = self._connection.execute(
            f"""SELECT (SELECT count(*) FROM memories WHERE project = ?1 AND {kept}),
                    (SELECT count(*) FROM memories JOIN bodies ON n = head
                     WHERE project IS NULL AND {kept}
                     AND body ->> 'derived_from' IN (SELECT value FROM json_each(?2))),
                    (SELECT count(*) FROM messages WHERE project = ?1 AND state != 'purged')""",
            (project, json.dumps(self.members(project))),
        ).get
        return counts

    def ids(self) -> list[str]:
        rows = self._connection.execute("SELECT id FROM projects WHERE merged_into IS NULL")
        return [project for (project,) in rows]

    def has_folder(self, project: str) -> bool:
        kinds: list[AliasKind] = ["folder", "clone", "checkout", "worktree"]
        return any(self._aliases.of(self.members(project), kind) for kind in kinds)

    def rename(self, project: str, name: str, author: Author) -> None:
        self.record(project, name, {}, author)

    def members(self, project: str) -> list[str]:
        """The project, and all that were merged into it."""
        rows = self._connection.execute("SELECT id FROM projects WHERE merged_into = ?", (project,))
        return [project, *(x for row in rows.fetchall() for x in self.members(str(row[0])))]

    def sharing_remote(self, project: str) -> list[str]:
        """The project, and those that were merged with it for their remote and not by a person."""
        if self.members(self.leader(project)) == [project]:
            return [project]
        latest = {each.project: each for each in self._links()}.values()
        pairs = [{x.project, x.into} for x in latest if x.into and self._is_by_remote(x)]
        group = {project}
        while joined := [pair for pair in pairs if len(pair & group) == 1]:
            group.update(*joined)
        return sorted(group)

    def was_placed(self, project: str) -> bool:
        """Whether a person ever linked or unlinked it, which no remote may then overrule."""
        return any(x.project == project and not self._is_by_remote(x) for x in self._links())

    def inherit(self, shared: str, project: str) -> None:
        """Give a project that was taken out of `shared` its settings, and what it has purged."""
        self._switches.copy(shared, project)
        self._switches.align([project])
        self.copy_purges(shared, project)

    def copy_purges(self, shared: str, project: str) -> None:
        self._copy_tombstones(self.leader(shared), project)
        self._connection.execute(
            """INSERT OR IGNORE INTO clearings (project, session, time)
               SELECT ?, session, time FROM clearings WHERE project = ?""",
            (project, shared),
        )

    def merge(self, project: str, into: str, author: Author, *, by_remote: bool = False) -> None:
        self._assume_origins(project)
        self._assume_origins(into)
        self._set_leader(project, into, author, by_remote=by_remote)
        self._move(project, into, None)
        self._copy_tombstones(project, into)
        self._switches.align(self.members(into))

    def split(self, project: str, author: Author) -> None:
        """Undo a merge. What the project brought along goes back with it."""
        leader = self.leader(project)
        self._set_leader(project, None, author, by_remote=False)
        self._move(leader, project, self.members(project))
        self._copy_tombstones(leader, project)
        for each in (leader, project):
            self._switches.align(self.members(each))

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

        for project, into, _ in self._links():
            if project not in line(into):
                parents[project] = into
        was = {x: self.leader(x) for (x,) in self._connection.execute("SELECT id FROM projects")}
        changed = {x: (old, line(x)[-1]) for x, old in was.items() if line(x)[-1] != old}
        for each in {x for pair in changed.values() for x in pair}:
            self._assume_origins(each)
        self._connection.executemany(
            "UPDATE projects SET merged_into = ? WHERE id = ?", [(parents.get(x), x) for x in was]
        )
        for project, (old, new) in changed.items():
            self._move(old, new, [project])
            self._copy_tombstones(old, new)
            for each in {self.leader(old), new}:
                self._switches.align(self.members(each))

    def join_namesakes(self) -> None:
        """Merge the projects that devices made for one place, unless a person parted them."""
        parted = {project for project, into, _ in self._links() if into is None}
        rows = self._connection.execute(
            f"""SELECT json_group_array(subject) FROM (
                    SELECT subject, device, body ->> 'mark' AS mark, max(clock) FROM projects
                    CROSS JOIN log ON subject = projects.id CROSS JOIN bodies USING (n)
                    WHERE action = '{PROJECT}' AND mark NOT NULL GROUP BY subject)
                WHERE mark != '' GROUP BY mark HAVING count(DISTINCT device) > 1"""
        )
        for (ids,) in rows.fetchall():
            # Into the lowest id, so that devices which do this at once do the same.
            leaders = sorted({self.leader(x) for x in json.loads(str(ids)) if x not in parted})
            for project in leaders[1:]:
                self.merge(project, leaders[0], Author.PERSON, by_remote=True)

    def erase_names(self, project: str, stamp: Stamp) -> None:
        """The aliases stay, as hashes, so that the project's old logs are still recognized."""
        for member in self.members(project):
            self._log.erase_bodies(member)
            self._log.append(member, PURGE, {}, stamp)
            self._connection.execute("UPDATE projects SET name = '' WHERE id = ?", (member,))
            self._switches.erase(member, "task")

    def _set_leader(
        self, project: str, into: str | None, author: Author, *, by_remote: bool
    ) -> None:
        self._log.append(project, LINK, {"into": into, "by_remote": by_remote}, Stamp(author))
        query = "UPDATE projects SET merged_into = ? WHERE id = ?"
        self._connection.execute(query, (into, project))

    def _links(self) -> list[_Link]:
        rows = self._connection.execute(
            f"""SELECT subject, body ->> 'into',
                    coalesce(body ->> 'by_remote', nullif(author = '{Author.AGENT}', false))
                FROM projects CROSS JOIN log ON subject = projects.id CROSS JOIN bodies USING (n)
                WHERE action = '{LINK}' ORDER BY clock, log.id"""
        )
        return [_Link(*row) for row in rows]

    def _is_by_remote(self, link: _Link) -> bool:
        """Format 1 does not say. There it was if the two had the same place on two devices."""
        if link.by_remote is not None or link.into is None:
            return bool(link.by_remote)
        marks = f"""SELECT body ->> 'mark' FROM log JOIN bodies USING (n)
                    WHERE subject = ? AND action = '{PROJECT}' AND body ->> 'mark' != ''"""
        return bool(self._connection.execute(f"{marks} INTERSECT {marks}", link[:2]).fetchall())

    def _assume_origins(self, project: str) -> None:
        """Before a project with one checkout gets another: all that it has so far is that one's."""
        clones = self._aliases.of([project], "clone")
        if len(clones) == 1 and self.members(self.leader(project)) == [project]:
            self._origins.assume(clones[0], project)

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

    def _add_aliases(self, project: str, aliases: Mapping[str, str]) -> None:
        if "clone" in aliases.values():
            self._assume_origins(project)
        self._aliases.add(project, aliases)


def sync_mark(place: ProjectLocation) -> str:
    """What another device would call the place, if anything.

    It has no key, and is erased with the project's name.
    """
    marks = place.marks
    kinds: list[AliasKind] = ["remote"] if "clone" in marks else ["name", "folder"]
    return next((shared_mark(kind, marks[kind]) for kind in kinds if kind in marks), "")
