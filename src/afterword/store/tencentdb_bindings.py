"""Which sources of which TencentDB databases a person has bound to each project."""

import json
from collections.abc import Iterable

import apsw

from afterword.store.visibility import Visibility


class TencentDBBindings:
    """The bindings of projects to sources. A source is one session key of a database file."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def in_view(self, visibility: Visibility) -> dict[str, list[str]]:
        """Return the session keys that may be searched, by file. Personal scope has none."""
        rows = self._connection.execute(
            """SELECT path, json_group_array(DISTINCT session_key) FROM legacy_bindings
               WHERE project = :project GROUP BY path""",
            visibility.bindings,
        )
        return {path: json.loads(keys) for path, keys in rows}

    def paths(self) -> list[str]:
        """Return the database files that any project is bound to."""
        rows = self._connection.execute("SELECT DISTINCT path FROM legacy_bindings ORDER BY path")
        return [path for (path,) in rows]

    def projects(self, path: str) -> dict[str, list[str]]:
        """Return the ids of the bound projects, by session key of the file."""
        rows = self._connection.execute(
            """SELECT session_key, json_group_array(DISTINCT project) FROM legacy_bindings
               WHERE path = ? GROUP BY session_key""",
            (path,),
        )
        return {key: json.loads(projects) for key, projects in rows}

    def bind(self, project: str, path: str, session_keys: Iterable[str]) -> bool:
        """Bind the sources to the project. Returns False if all were bound already."""
        new_keys = set(session_keys).difference(self.in_view(Visibility(project)).get(path, ()))
        self._connection.executemany(
            """INSERT INTO legacy_bindings (project, home, path, session_key)
               VALUES (?1, ?1, ?2, ?3)""",
            [(project, path, key) for key in sorted(new_keys)],
        )
        return bool(new_keys)

    def unbind(self, project: str | None, sources: Iterable[tuple[str, str]]) -> None:
        """Remove the bindings of `sources`, given as (path, session key)."""
        self._connection.executemany(
            "DELETE FROM legacy_bindings WHERE project = ? AND path = ? AND session_key = ?",
            [(project, *source) for source in sources],
        )

    def erase(self, project: str) -> None:
        self._connection.execute("DELETE FROM legacy_bindings WHERE project = ?", (project,))
