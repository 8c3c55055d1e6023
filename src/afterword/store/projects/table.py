"""The projects table: names, and the links that merge projects."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import apsw

from afterword.records import Author, Project
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.projects.aliases import Aliases, unkeyed_hash
from afterword.store.projects.locate import AliasKind, ProjectLocation
from afterword.store.projects.record_origins import Origins
from afterword.store.projects.settings import ProjectSettings
from afterword.store.revision_log import LINK, PURGE, ChangeStamp, RevisionLog
from afterword.store.visibility import IS_CURRENT, Visibility

PROJECT = "project"


class ProjectOutline(NamedTuple):
    """The name and aliases that a project is recognized by."""

    name: str
    aliases: dict[str, AliasKind]
    mark: str | None


class _Link(NamedTuple):
    project: str
    into: str | None
    by_remote: bool | None


def leader_of(connection: apsw.Connection, project: str) -> str:
    """Follow merges to the project that has this project's records now."""
    query = "SELECT merged_into FROM projects WHERE id = ?"
    while into := connection.execute(query, (project,)).get:
        project = into
    return project


class Projects:
    """Creates, renames, merges, splits and deletes projects, through the revision log."""

    def __init__(
        self, connection: apsw.Connection, log: RevisionLog, aliases: Aliases, origins: Origins
    ) -> None:
        self._connection = connection
        self._log = log
        self._aliases = aliases
        self._origins = origins
        self._settings = ProjectSettings(connection)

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
        """Create the project, or rename it and add aliases. `mark` is a `location_hash`."""
        body = {"name": name, "aliases": aliases, "mark": mark}
        self._log.append(project, PROJECT, body, ChangeStamp(author))
        self._connection.execute(
            "INSERT INTO projects (id, name) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET name = ?2",
            (project, name),
        )
        self._add_aliases(project, aliases)

    def outlines(self) -> dict[str, ProjectOutline]:
        """Return each project's name and aliases, without those added by a link or an unlink."""
        rows = self._connection.execute(
            f"""SELECT id, name,
                    (SELECT json_group_object(alias, kind ORDER BY rowid) FROM aliases
                     WHERE project = projects.id AND kind NOT IN ('checkout', 'worktree')),
                    (SELECT body ->> 'mark' AS mark FROM log JOIN bodies USING (n)
                     WHERE subject = projects.id AND action = '{PROJECT}' AND mark NOT NULL
                     ORDER BY n DESC)
                FROM projects"""
        )
        return {
            x: ProjectOutline(name, json.loads(aliases), mark) for x, name, aliases, mark in rows
        }

    def recreate(self, project: str, outline: ProjectOutline) -> None:
        """Recreate a project that a restore removed. Aliases that are in use are left alone."""
        taken = {alias for (alias,) in self._connection.execute("SELECT alias FROM aliases")}
        free = {alias: kind for alias, kind in outline.aliases.items() if alias not in taken}
        if outline.name:
            self.record(project, outline.name, free, Author.PERSON, outline.mark)
        else:
            self.receive(project, free)

    def name(self, project: str) -> str | None:
        """Return the project's name: empty if it was deleted, and None if it is unknown."""
        name: str | None = self._connection.execute(
            "SELECT name FROM projects WHERE id = ?", (project,)
        ).get
        return name

    def listing(self) -> list[Project]:
        rows = self._connection.execute(
            f"""SELECT id, name,
                   (SELECT count(*) FROM memories WHERE project = projects.id
                    AND {IS_CURRENT} AND trust != 'pending'),
                   (SELECT count(*) FROM messages WHERE project = projects.id AND state = 'live'),
                   max((SELECT coalesce(max(created), 0) FROM memories WHERE project = projects.id),
                       (SELECT coalesce(max(time), 0) FROM messages
                        WHERE project = projects.id AND state = 'live')) AS used
               FROM projects WHERE merged_into IS NULL AND name != '' ORDER BY used DESC""",
            Visibility(None).bindings,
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
        """Count the project's memories, the personal ones derived from it, and its messages.

        Retired ones are included.
        """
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
        """Return the project, and all that were merged into it."""
        rows = self._connection.execute("SELECT id FROM projects WHERE merged_into = ?", (project,))
        return [project, *(x for row in rows.fetchall() for x in self.members(str(row[0])))]

    def sharing_remote(self, project: str) -> list[str]:
        """Return the project, and those merged with it for a shared remote and not by a person."""
        if self.members(self.leader(project)) == [project]:
            return [project]
        latest = {each.project: each for each in self._links()}.values()
        pairs = [{x.project, x.into} for x in latest if x.into and self._is_by_remote(x)]
        group = {project}
        while joined := [pair for pair in pairs if len(pair & group) == 1]:
            group.update(*joined)
        return sorted(group)

    def was_linked_by_person(self, project: str) -> bool:
        """Whether a person ever linked or unlinked it, which no remote may then overrule."""
        return any(x.project == project and not self._is_by_remote(x) for x in self._links())

    def inherit(self, shared: str, project: str) -> None:
        """Copy the settings and purges of `shared` to a project that was split from it."""
        self._settings.copy(shared, project)
        self._settings.align([project])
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
        self._settings.align(self.members(into))

    def split(self, project: str, author: Author) -> None:
        """Undo a merge. The records that were created in the project move back with it."""
        leader = self.leader(project)
        self._set_leader(project, None, author, by_remote=False)
        self._move(leader, project, self.members(project))
        self._copy_tombstones(leader, project)
        for each in (leader, project):
            self._settings.align(self.members(each))

    def receive(self, project: str, aliases: Mapping[str, str]) -> None:
        """Apply another device's entry that names or deletes the project."""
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
        """Recompute the merges from all devices' links, ignoring any that would form a cycle."""
        parents: dict[str, str | None] = {}

        def ancestry(project: str | None) -> list[str]:
            return [project, *ancestry(parents.get(project))] if project else []

        for project, into, _ in self._links():
            if project not in ancestry(into):
                parents[project] = into
        old_leaders = {
            x: self.leader(x) for (x,) in self._connection.execute("SELECT id FROM projects")
        }
        changed = {
            x: (old, ancestry(x)[-1]) for x, old in old_leaders.items() if ancestry(x)[-1] != old
        }
        for each in {x for pair in changed.values() for x in pair}:
            self._assume_origins(each)
        self._connection.executemany(
            "UPDATE projects SET merged_into = ? WHERE id = ?",
            [(parents.get(x), x) for x in old_leaders],
        )
        for project, (old, new) in changed.items():
            self._move(old, new, [project])
            self._copy_tombstones(old, new)
            for each in {self.leader(old), new}:
                self._settings.align(self.members(each))

    def merge_duplicates(self) -> None:
        """Merge the projects that devices created for one location, unless a person split them."""
        unlinked = {project for project, into, _ in self._links() if into is None}
        rows = self._connection.execute(
            f"""SELECT json_group_array(subject) FROM (
                    SELECT subject, device, body ->> 'mark' AS mark, max(clock) FROM projects
                    CROSS JOIN log ON subject = projects.id CROSS JOIN bodies USING (n)
                    WHERE action = '{PROJECT}' AND mark NOT NULL GROUP BY subject)
                WHERE mark != '' GROUP BY mark HAVING count(DISTINCT device) > 1"""
        )
        for (ids,) in rows.fetchall():
            # Into the lowest id, so that devices which do this at once do the same.
            leaders = sorted({self.leader(x) for x in json.loads(str(ids)) if x not in unlinked})
            for project in leaders[1:]:
                self.merge(project, leaders[0], Author.PERSON, by_remote=True)

    def record_deletion(self, project: str, stamp: ChangeStamp) -> None:
        """Log the deletion of the project and its members, and erase their earlier entries."""
        for member in self.members(project):
            self._log.erase_bodies(member)
            self._log.append(member, PURGE, {}, stamp)

    def erase_names(self, project: str) -> None:
        """Erase the names of the project and its members, after `record_deletion`.

        The aliases stay, as hashes, so that the project's old session logs are still recognized.
        """
        for member in self.members(project):
            self._connection.execute("UPDATE projects SET name = '' WHERE id = ?", (member,))
            self._settings.erase(member, "task")

    def _set_leader(
        self, project: str, into: str | None, author: Author, *, by_remote: bool
    ) -> None:
        self._log.append(project, LINK, {"into": into, "by_remote": by_remote}, ChangeStamp(author))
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
        """Whether the link was made for a shared remote.

        Format 1 did not record this. There it was so if the two had the same location on two
        devices.
        """
        if link.by_remote is not None or link.into is None:
            return bool(link.by_remote)
        hashes = f"""SELECT body ->> 'mark' FROM log JOIN bodies USING (n)
                    WHERE subject = ? AND action = '{PROJECT}' AND body ->> 'mark' != ''"""
        return bool(self._connection.execute(f"{hashes} INTERSECT {hashes}", link[:2]).fetchall())

    def _assume_origins(self, project: str) -> None:
        """Attribute a project's records to its only checkout, before it gets another."""
        clones = self._aliases.of([project], "clone")
        if len(clones) == 1 and self.members(self.leader(project)) == [project]:
            self._origins.assume(clones[0], project)

    def _copy_tombstones(self, project: str, to: str) -> None:
        self._connection.execute(
            """INSERT OR IGNORE INTO tombstones (fingerprint, project)
               SELECT fingerprint, ? FROM tombstones WHERE project = ?""",
            (to, project),
        )

    def _move(self, source: str, target: str, homes: list[str] | None) -> None:
        """Move the records that were created in one of `homes`, or with None all of them."""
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


def location_hash(location: ProjectLocation) -> str:
    """Return the hash by which another device recognizes the location, or an empty string.

    It is unkeyed, and so is erased with the project's name.
    """
    identifiers = location.identifiers
    kinds: list[AliasKind] = ["remote"] if "clone" in identifiers else ["name", "folder"]
    return next(
        (unkeyed_hash(kind, identifiers[kind]) for kind in kinds if kind in identifiers), ""
    )
