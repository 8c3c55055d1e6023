"""The stored progress of the search for contradictions, so that it need compare only new texts.

It is only document numbers. A memory gets a new document whenever its text is edited.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import apsw

from afterword.store.session_state import SessionStateTable
from afterword.store.visibility import IS_ACTIVE, IS_NOT_OVERRIDDEN, Visibility
from afterword.text.statements.contradictions import RULES_VERSION, Conflict

STATE_PREFIX = "contradictions in "


@dataclass(frozen=True)
class Compared:
    """The documents that have been compared, and the pairs of them that contradict each other."""

    docs: frozenset[int]
    pairs: Mapping[tuple[int, int], Conflict]


class Comparisons:
    """Each project's `Compared`, kept among the session states, and the texts to compare."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._states = SessionStateTable(connection)

    def comparable(self, visibility: Visibility) -> frozenset[int]:
        """Return the documents of the live memories, except `progress` and `next` notes."""
        docs = self._connection.execute(
            f"""SELECT json_group_array(doc) FROM memories INDEXED BY memories_by_date
                WHERE {IS_ACTIVE} AND {IS_NOT_OVERRIDDEN} AND kind NOT IN ('progress', 'next')
                AND doc NOT NULL""",
            visibility.bindings,
        ).get
        return frozenset(json.loads(docs))

    def terms(self, docs: Iterable[int]) -> dict[int, list[str]]:
        rows = self._connection.execute(
            """SELECT value, terms FROM json_each(?)
               CROSS JOIN memory_terms ON memory_terms.rowid = value""",
            (json.dumps(sorted(docs)),),
        )
        return {doc: terms.split() for doc, terms in rows}

    def text(self, doc: int) -> str:
        query = "SELECT body ->> 'text' FROM memories CROSS JOIN bodies ON n = head WHERE doc = ?"
        return str(self._connection.execute(query, (doc,)).get)

    def get(self, project: str | None) -> Compared:
        stored = self._states.get(f"{STATE_PREFIX}{project}")
        if stored.get("rules") != RULES_VERSION:
            return Compared(frozenset(), {})
        pairs = {(first, second): reason for first, second, reason in stored["pairs"]}
        return Compared(frozenset(stored["docs"]), pairs)

    def put(self, project: str | None, compared: Compared) -> None:
        pairs = [(*pair, reason) for pair, reason in compared.pairs.items()]
        state = {"rules": RULES_VERSION, "docs": sorted(compared.docs), "pairs": pairs}
        self._states.put(f"{STATE_PREFIX}{project}", state)

    def clear(self) -> None:
        """Have everything compared again, after texts have changed under the same documents."""
        self._connection.execute(
            "DELETE FROM session_notes WHERE session GLOB ?", (f"{STATE_PREFIX}*",)
        )
