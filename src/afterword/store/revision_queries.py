"""The revision history of memories, for listing it and for reading as of a past time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from typing import TypedDict

import apsw

from afterword.records import Author, Memory
from afterword.store.memory_codec import from_body
from afterword.store.search_index import SqlBindings
from afterword.store.visibility import IN_SCOPE, Visibility


class ImportOrigin(TypedDict):
    """The action and author that an imported file reports for a revision.

    It is stored in the body. The entry itself is the importer's `import`, which is what undo and
    sync use.
    """

    action: str
    author: Author


@dataclass(frozen=True)
class MemoryVersion:
    """A memory as of one revision, with who changed it, how and when."""

    memory: Memory
    """The memory as it was, in the scope that it had then."""
    action: str
    author: Author
    time: datetime
    doc: int | None
    """This text's document in the term index, which keeps those of earlier revisions."""
    size: int
    """The length in terms of the memory's current revision."""
    imported: bool
    """Whether the action and the author are those of an `ImportOrigin`."""


class RevisionHistory:
    """Reads the past versions of memories from the revision log."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def of(self, memory_id: str) -> list[MemoryVersion]:
        """Return the memory's versions, oldest first."""
        return next(self._histories("memories.id = :id", {"id": memory_id}), [])

    def in_view(self, visibility: Visibility) -> Iterator[list[MemoryVersion]]:
        """Yield the versions of each memory that is in scope now, and is not pending or purged."""
        condition = f"{IN_SCOPE} AND state != 'purged' AND trust != 'pending'"
        return self._histories(condition, visibility.bindings)

    def _histories(self, condition: str, bindings: SqlBindings) -> Iterator[list[MemoryVersion]]:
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
            versions: list[MemoryVersion] = []
            latest_imported: dict[str, int] = {}
            doc = None
            for _, n, revision, change, time, body, size, *rest in revisions:
                action, author, is_imported, project, is_doc = rest
                doc = n if is_doc else doc
                memory, moment = from_body(revision, body, project), datetime.fromisoformat(time)
                if is_imported:
                    latest_imported[change] = len(versions)
                elif action == "import" and (at := latest_imported.get(change)) is not None:
                    # An import adds the last revision's links after it has read the whole file.
                    versions[at] = replace(versions[at], memory=memory, doc=doc)
                    continue
                event = action, Author(author), moment
                versions.append(MemoryVersion(memory, *event, doc, size, bool(is_imported)))
            yield versions
