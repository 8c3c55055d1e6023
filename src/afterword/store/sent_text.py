"""The text that sessions were sent, in segments that are erased with the records they quote.

Triggers in the schema erase a segment when one of its sources is purged, pruned or redacted. It is
deleted with its usage event.
"""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import apsw

if TYPE_CHECKING:
    from afterword.text.value_matcher import ValueMatcher


class Segment(NamedTuple):
    """One record's line, or the lines between two of those. Joined, they are the whole text."""

    text: str | None
    """None if it has been erased."""
    record: str | None = None
    trigger: str | None = None
    sources: Sequence[str] = ()
    """The ids of the records that it quotes. `of` leaves them out."""


class SentText:
    """The `sent` and `sent_sources` tables."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def add(self, use: int, segments: Iterable[Segment]) -> None:
        """Store the text of the usage event in row `use`."""
        execute = self._connection.execute
        for text, record, trigger, sources in segments:
            query = "INSERT INTO sent (use, text, record, came_at) VALUES (?, ?, ?, ?) RETURNING n"
            n = execute(query, (use, text, record, trigger)).get
            if sources and text:
                query = "INSERT INTO sent_sources SELECT DISTINCT ?, value FROM json_each(?)"
                execute(query, (n, json.dumps(sources)))

    def of(self, use: int) -> list[Segment]:
        query = "SELECT text, record, came_at FROM sent WHERE use = ? ORDER BY n"
        return [Segment(*row) for row in self._connection.execute(query, (use,))]

    def erase_quoting(self, ids: Iterable[str]) -> None:
        """Erase the segments that quote these records."""
        self._connection.execute(
            """UPDATE sent SET text = NULL WHERE n IN (
                   SELECT segment FROM sent_sources
                   WHERE source IN (SELECT value FROM json_each(?)))""",
            (json.dumps([*ids]),),
        )

    def erase_matching(self, matcher: "ValueMatcher") -> None:
        """Erase the segments that contain a match."""
        rows = self._connection.execute(
            "SELECT text, json_group_array(n) FROM sent WHERE text NOT NULL GROUP BY text"
        )
        self._connection.executemany(
            "UPDATE sent SET text = NULL WHERE n IN (SELECT value FROM json_each(?))",
            [(numbers,) for text, numbers in rows if matcher.matches(text)],
        )
