"""Finds the project for records of which another tool gives only the project's name.

Two clients can each have an `api`, so a name alone never leads to a project in another folder.
"""

from collections.abc import Sequence
from itertools import count

from afterword.importers.native.fields import Row
from afterword.memory.read_transaction import ReadTransaction
from afterword.store.projects.detection import ProjectLocation, named_location
from afterword.store.tables import Tables
from afterword.text.display import well_formed


def place_of(
    txn: ReadTransaction, own: ProjectLocation, name: str, rows: Sequence[Row]
) -> ProjectLocation:
    """`own` is the working directory's, and `rows` are the first lines that have this name."""
    tables, here = txn.tables, txn.view.project
    names = {x: (tables.projects.name(x) or "").casefold() for x in tables.projects.ids()}
    namesakes = [x for x in names if names[x] == name.casefold()]
    places = (named_location(f"{name} ({n})" if n > 1 else name) for n in count(1))
    made: dict[str, ProjectLocation] = {}
    while known := tables.resolver.find(unused := next(places)):
        made.setdefault(known, unused)
    # What an earlier run decided holds, from whichever folder the import is repeated.
    for project in (*made, *namesakes):
        if any(_has(tables, project, row) for row in rows):
            return made.get(project) or ProjectLocation(name, {}, id=project)
    is_ambiguous = any(x != here and tables.projects.has_folder(x) for x in (*namesakes, *made))
    if here in made or (own.name.casefold() == name.casefold() and not is_ambiguous):
        return own
    has_records = any("text" in row for row in rows)
    # One that has been linked to a folder takes no other source's records.
    free = (x for x in made if not (has_records and tables.projects.has_folder(x)))
    return next(map(made.__getitem__, free), unused)


def _has(tables: Tables, project: str, row: Row) -> bool:
    """Whether the project has this memory, or this message's session, or has purged it."""
    if "role" in row:
        return tables.sessions.number(project, well_formed(str(row.get("session")))) is not None
    memories, text = tables.memories, well_formed(str(row.get("text") or ""))
    if not text:
        return False
    twins = ((x.project, x.ref) for x in memories.with_text(text))
    return (project, row.get("ref") or None) in twins or (
        memories.was_purged(text, project) and not memories.was_purged(text, None)
    )
