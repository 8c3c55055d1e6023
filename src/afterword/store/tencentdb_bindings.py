"""Which sources of which legacy databases a person has bound to each project."""

import json
from collections.abc import Iterable

import apsw

from afterword.store.visibility import Visibility


class LegacyBindings:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def in_view(self, view: Visibility) -> dict[str, list[str]]:
        """The session keys that may be searched, by file. Personal scope has none."""
        rows = self._connection.execute(
            """SELECT path, json_group_array(DISTINCT session_key) FROM legacy_bindings
               WHERE project = :project GROUP BY path""",
            view.bindings,
        )
        return {path: json.loads(keys) for path, keys in rows}

    def paths(self) -> list[str]:
        """The files of all projects."""
        rows = self._connection.execute("SELECT DISTINCT path FROM legacy_bindings ORDER BY path")
        return [path for (path,) in rows]

    def projects(self, path: str) -> dict[str, list[str]]:
        """The ids of the projects that have each bound source of the file."""
        rows = self._connection.execute(
            """SELECT session_key, json_group_array(DISTINCT project) FROM legacy_bindings
               WHERE path = ? GROUP BY session_key""",
            (path,),
        )
        return {key: json.loads(projects) for key, projects in rows}

    def bind(self, project: str, path: str, session_keys: Iterable[str]) -> bool:
        """False if the project had them all."""
        fresh = set(session_keys).difference(self.in_view(Visibility(project)).get(path, ()))
        self._connection.executemany(
            "INSERT INTO legacy_bindings VALUES (?1, ?1, ?2, ?3, NULL)",
            [(project, path, key) for key in sorted(fresh)],
        )
        return bool(fresh)

    def unbind(self, project: str | None, sources: Iterable[tuple[str, str]]) -> None:
        """`sources` are paths with session keys."""
        self._connection.executemany(
            "DELETE FROM legacy_bindings WHERE project = ? AND path = ? AND session_key = ?",
            [(project, *source) for source in sources],
        )

    def erase(self, project: str) -> None:
        self._connection.execute("DELETE FROM legacy_bindings WHERE project = ?", (project,))
