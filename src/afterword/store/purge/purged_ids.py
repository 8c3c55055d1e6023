"""The ids of purged records, in a file beside the library, so that they survive corruption.

An id reveals nothing about a text.
"""

import json
from contextlib import suppress
from pathlib import Path

import apsw

from afterword.files import write_private
from afterword.records import Author
from afterword.store.revision_log import PURGE, ChangeStamp
from afterword.store.tables import Tables


def save(connection: apsw.Connection, library: Path) -> None:
    """Write the ids of all purged memories and messages to the file."""
    rows = connection.execute(
        """SELECT id FROM memories WHERE state = 'purged'
           UNION ALL SELECT id FROM messages WHERE state = 'purged'"""
    )
    # The purge itself must not fail if there is no disk space for this.
    with suppress(OSError):
        write_private(_file(library), "\n".join(x for (x,) in rows).encode())


def purge_again(tables: Tables, library: Path) -> bool:
    """Purge the listed records that a restore or salvage brought back. Returns whether any were."""
    try:
        ids = json.dumps(_file(library).read_text(encoding="ascii", errors="ignore").split())
    except FileNotFoundError:
        return False

    def unpurged(table: str) -> list[str]:
        query = f"""SELECT id FROM {table}
                    WHERE id IN (SELECT value FROM json_each(?)) AND state != 'purged'"""
        return [x for (x,) in tables.connection.execute(query, (ids,))]

    memories, messages, stamp = (
        unpurged("memories"),
        unpurged("messages"),
        ChangeStamp(Author.PERSON),
    )
    for memory in filter(None, map(tables.memories.get, memories)):
        tables.memory_writer.purge(memory, stamp)
    if messages:
        tables.messages.erase(messages, PURGE, stamp)
    if memories or messages:
        tables.outbox.erase_texts()
        # Any raw evidence may quote them, and the hosts' session logs have it too.
        for raw in tables.evidence.raw():
            tables.evidence.erase(raw.project, [raw.session], kinds=["raw"])
    return bool(memories or messages)


def _file(library: Path) -> Path:
    return library.with_name("purged-ids")
