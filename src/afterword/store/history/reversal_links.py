"""The stored results of reversal detection, which spare a session's start its searches.

They are only document numbers and scores. Each depends on all of a project's excerpts and vectors,
so all are valid for one version of those, and are ignored at any other.
"""

import json
import math
from collections.abc import Mapping, Sequence

import apsw

from afterword.records import now
from afterword.store.history.doc_id import SESSION_SHIFT
from afterword.store.session_state import SessionStateTable

Links = Mapping[int, Sequence[tuple[int, float]]]
"""For each earlier document, the later ones that may reverse it and their logits, best first."""


class ReversalLinks:
    """The links of each project and embedding model, kept among the session states."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._states = SessionStateTable(connection)

    def projects(self) -> list[str]:
        """Return the projects that have excerpts."""
        query = "SELECT DISTINCT project FROM excerpt_groups WHERE size"
        return [project for (project,) in self._connection.execute(query)]

    def version(self, project: str | None) -> str:
        """Return a value that changes with any excerpt of the project, its terms or its vector."""
        # A retired message hides its excerpts at once. Its session is stale until they are erased.
        row = self._connection.execute(
            f"""SELECT (SELECT json_group_array(json_array(tag, serial, size, (
                            SELECT count(*) || ' ' || total(n) FROM excerpt_vectors
                            WHERE doc >= tag << {SESSION_SHIFT} AND doc < tag + 1 << {SESSION_SHIFT}
                        ))) FROM excerpt_groups WHERE project = ?1),
                       (SELECT total(changes) FROM sessions WHERE project = ?1),
                       (SELECT json_array(analyzer, stale_from) FROM index_state
                        WHERE corpus = 'excerpt')""",
            (project,),
        ).get
        return json.dumps([*row, self._connection.execute("PRAGMA schema_version").get])

    def get(self, project: str | None, model: str, rules: str) -> Links | None:
        """Return the links, or None unless they were found by these rules and are up to date."""
        stored = self._states.get(_key(project, model))
        if stored.get("rules") != rules or now().timestamp() >= (stored["until"] or math.inf):
            return None
        return dict(stored["links"]) if stored["version"] == self.version(project) else None

    def put(
        self, project: str, model: str, rules: str, links: Links, version: str, until: float | None
    ) -> None:
        """Store the links that were found at `version`. `until` is when an excerpt expires."""
        state = {"rules": rules, "version": version, "until": until, "links": [*links.items()]}
        self._states.put(_key(project, model), state)


def _key(project: str | None, model: str) -> str:
    return f"reversals in {project} by {model}"
