"""Iterates over every stored text from a person, an agent or a file, in any project and state."""

from collections.abc import Iterator
from typing import NamedTuple

import apsw

from afterword.store.history.doc_id import SESSION_SHIFT


class StoredText(NamedTuple):
    """A stored text, with the kind and name of its record."""

    kind: str
    name: str
    """An id, a commit's hash or a file."""
    project: str | None
    text: str


def stored_texts(connection: apsw.Connection) -> Iterator[StoredText]:
    """Yield every stored text. A memory is yielded once for each text that it has had.

    Excerpts of history are skipped, since they only repeat messages.
    """
    rows = connection.execute(
        f"""SELECT DISTINCT 'memory', memories.id, project,
               (body ->> 'title') || char(10) || (body ->> 'text')
               || coalesce(char(10) || (body ->> '$.quote.text'), '')
           FROM memories CROSS JOIN log ON subject = memories.id CROSS JOIN bodies USING (n)
           WHERE state != 'purged'
           UNION ALL SELECT 'message', id, project, text || coalesce((
               SELECT group_concat(char(10) || (value ->> 1) || char(10) || (value ->> 3))
               FROM json_each(metadata, '$.actions')), '')
           FROM messages WHERE state != 'purged'
           UNION ALL SELECT 'commit', substr(ref, 1, 12), project, parts ->> '$[0][1]'
           FROM excerpts JOIN excerpt_groups ON tag = doc >> {SESSION_SHIFT}
           WHERE kind = 'commit'
           UNION ALL SELECT 'wiki page', rtrim(path || '/' || page, '/'), project, text
           FROM passages JOIN sources ON sources.id = source"""
    )
    return (StoredText(*row) for row in rows)
