"""What memories said before: their revisions, and the one that stood at a given time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import TypedDict

import apsw

from afterword.records import Author, Memory
from afterword.store.codec import from_body
from afterword.store.search_index import Bindings
from afterword.store.visibility import IN_SCOPE, Visibility


class Origin(TypedDict):
    """What an imported file says was done, and by whom.

    It is kept in the body. The entry itself is the importer's `import`, which is what undo and
    sync go by.
    """

    action: str
    author: Author


@dataclass(frozen=True)
class Version:
    memory: Memory
    """As it was, in the scope that it had then."""
    action: str
    author: Author
    time: datetime
    doc: int | None
    """Where the term index has these words. It keeps those of earlier revisions."""
    size: int
    """In terms, of the memory as it is now."""
    imported: bool
    """Whether the action and the author are those of an `Origin`."""


class Past:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def of(self, memory_id: str) -> list[Version]:
        """Oldest first."""
        return next(self._lives("memories.id = :id", {"id": memory_id}), [])

    def in_view(self, view: Visibility) -> Iterator[list[Version]]:
        """The revisions of each memory that is in scope now and is more than a proposal."""
        condition = f"{IN_SCOPE} AND state != 'purged' AND trust != 'pending'"
        return self._lives(condition, view.bindings)

    def changed_messages(self) -> set[str]:
        """Those that an entry names which was not undone. It is filed under the first alone."""
        rows = self._connection.execute(
            """SELECT value FROM messages CROSS JOIN log ON subject = messages.id
               CROSS JOIN bodies USING (n), json_each(body, '$.messages') WHERE undoes IS NULL
               AND NOT EXISTS (SELECT 1 FROM log AS undo WHERE undo.undoes = log.change)"""
        )
        return {message_id for (message_id,) in rows}

    def _lives(self, condition: str, bindings: Bindings) -> Iterator[list[Version]]:
        rows = self._connection.execute(
            f"""SELECT subject, n, log.id, change, time, body, size,
                    coalesce(body ->> '$.origin.action', action),
                    coalesce(body ->> '$.origin.author', author), body -> 'origin' NOT NULL,
                    (SELECT coalesce(merged_into, id) FROM projects WHERE id = body ->> 'project'),
                    EXISTS (SELECT 1 FROM memory_terms WHERE rowid = n)
                FROM memories CROSS JOIN log ON subject = memories.id CROSS JOIN bodies USING (n)
                WHERE {condition} ORDER BY subject, time, n""",
            bindings,
        )
        for _, revisions in groupby(rows, key=lambda row: row[0]):
            life: list[Version] = []
            latest_imported: dict[str, int] = {}
            doc = None
            for _, n, revision, change, time, body, size, *rest in revisions:
                action, author, is_imported, project, is_doc = rest
                doc = n if is_doc else doc
                memory, moment = from_body(revision, body, project), datetime.fromisoformat(time)
                if is_imported:
                    latest_imported[change] = len(life)
                elif action == "import" and (at := latest_imported.get(change)) is not None:
                    # An import adds the links of the last revision once all of the file is in.
                    life[at] = replace(life[at], memory=memory, doc=doc)
                    continue
                done = action, Author(author), moment
                life.append(Version(memory, *done, doc, size, bool(is_imported)))
            yield life
