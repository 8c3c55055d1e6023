"""Moves sessions between projects. Each move is in the revision log, so it syncs."""

import json
from collections.abc import Collection

from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.revision_log import MOVE, ChangeStamp
from afterword.store.tables import Tables


def move(
    tables: Tables, names: Collection[str], project: str, home: str, stamp: ChangeStamp
) -> None:
    """Move the named sessions from `project`, the leader of its linked projects, to `home`."""
    if names:
        digests = [tables.identity.digest("session", name) for name in names]
        tables.revision_log.append(home, MOVE, {"from": project, "sessions": digests}, stamp)
        _move(tables, names, project, home)


def replay_moves(tables: Tables) -> None:
    """Replay the moves of all devices, so that each session is where its latest move put it."""
    rows = tables.connection.execute(
        f"""SELECT subject, body ->> 'from', body -> 'sessions' FROM projects
            CROSS JOIN log ON subject = projects.id CROSS JOIN bodies USING (n)
            WHERE action = '{MOVE}' ORDER BY clock, log.id"""
    )
    homes: dict[str, str] = {}
    sources: dict[str, set[str]] = {}
    for home, project, digests in rows.fetchall():
        for digest in json.loads(str(digests)):
            homes[digest] = str(home)
            sources.setdefault(tables.projects.leader(str(project)), set()).add(digest)
    for project, moved in sources.items():
        for name in set(tables.sessions.numbers(project).values()):
            for digest in moved.intersection(tables.identity.digests("session", name)):
                if tables.projects.leader(homes[digest]) != project:
                    _move(tables, [name], project, homes[digest])


def _move(tables: Tables, names: Collection[str], project: str, home: str) -> None:
    """Reassign the sessions' rows. Their index entries stay, and excerpts are derived again."""
    named = "(SELECT value FROM json_each(:names))"
    sessions = f"SELECT n FROM sessions WHERE project = :project AND name IN {named}"
    tables.connection.execute(
        f"""UPDATE excerpts SET state = 'forgotten' WHERE session IN ({sessions});
            UPDATE messages SET project = :leader
            WHERE project = :project AND doc >> {SESSION_SHIFT} IN ({sessions});
            UPDATE exhibits SET project = :leader
            WHERE project = :project AND body ->> 'session' IN {named};
            UPDATE uses SET project = :home
            WHERE session IN {named} AND project IN (SELECT value FROM json_each(:members));
            UPDATE sessions SET project = :leader, home = :home, rules_version = NULL,
                changes = changes + 1
            WHERE n IN ({sessions})""",
        {
            "names": json.dumps(list(names)),
            "project": project,
            "members": json.dumps(tables.projects.members(project)),
            "home": home,
            "leader": tables.projects.leader(home),
        },
    )
