"""Helpers for using a test's library."""

import json
from dataclasses import replace

from afterword import Library
from afterword.records import Author, Caller


def as_agent(library, *, session="session-1", said=None):
    """Return `library` as an agent sees it. It needs no closing.

    `said` is the person's message of this turn.
    """
    return Library(replace(library.workspace, caller=Caller(Author.AGENT, "dsh", session, said)))


def texts(records):
    return [record.text for record in records]


def stored(library, outcome):
    """Return the current version of the record that a write returned."""
    with library.workspace.read_unchecked() as txn:
        return txn.get(outcome.id)


def configure(library, *, for_project=False, **settings):
    for name, value in settings.items():
        library.settings.set(name, value, for_project=for_project)


def import_rows(library, *rows):
    """Import dictionaries, or lines given as bytes, and return the report."""
    path = library.workspace.cwd / "rows.jsonl"
    lines = [row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows]
    path.write_bytes(b"\n".join(lines) + b"\n")
    return library.import_file(path)


def message(text, **fields):
    """Return a history message as an import row."""
    return {"session": "s", "role": "user", "time": "2026-03-05T10:00:00Z", "text": text, **fields}
