"""Resolves the project of records for which the source gives only a project name.

Two clients can each have an `api`, so a name alone never matches a project in another folder.
"""

from collections.abc import Sequence
from itertools import count

from afterword.importers.native.fields import Row
from afterword.memory.read_transaction import ReadTransaction
from afterword.store.projects.locate import ProjectLocation, named_location
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters


def resolve_location(
    txn: ReadTransaction, current: ProjectLocation, name: str, rows: Sequence[Row]
) -> ProjectLocation:
    """Return the location of the project that records with this project name go to.

    `current` is the working directory's location, and `rows` are the first rows with this name.
    """
    tables, current_project = txn.tables, txn.view.project
    names = {x: (tables.projects.name(x) or "").casefold() for x in tables.projects.ids()}
    same_name = [x for x in names if names[x] == name.casefold()]
    locations = (named_location(f"{name} ({n})" if n > 1 else name) for n in count(1))
    created: dict[str, ProjectLocation] = {}
    while known := tables.resolver.find(unused := next(locations)):
        created.setdefault(known, unused)
    # Reuse an earlier import's choice, whichever folder this one is run from.
    for project in (*created, *same_name):
        if any(_contains(tables, project, row) for row in rows):
            return created.get(project) or ProjectLocation(name, {}, id=project)
    is_ambiguous = any(
        x != current_project and tables.projects.has_folder(x) for x in (*same_name, *created)
    )
    if current_project in created or (
        current.name.casefold() == name.casefold() and not is_ambiguous
    ):
        return current
    has_records = any("text" in row for row in rows)
    # A project that has been linked to a folder accepts no records from another source.
    available = (x for x in created if not (has_records and tables.projects.has_folder(x)))
    return next(map(created.__getitem__, available), unused)


def _contains(tables: Tables, project: str, row: Row) -> bool:
    """Whether the project has this memory, or this message's session, or has purged it."""
    if "role" in row:
        return (
            tables.sessions.number(project, replace_invalid_characters(str(row.get("session"))))
            is not None
        )
    memories, text = tables.memories, replace_invalid_characters(str(row.get("text") or ""))
    if not text:
        return False
    duplicates = ((x.project, x.ref) for x in memories.with_text(text))
    return (project, row.get("ref") or None) in duplicates or (
        tables.tombstones.blocks(text, project) and not tables.tombstones.blocks(text, None)
    )
