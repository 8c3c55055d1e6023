"""What the slash commands have shown in a session, since a verdict there is typed as a bare id."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from afterword.api.library import Library
from afterword.errors import LibraryError
from afterword.records import Hit, Memory, Record

_MOST_KEPT = 500


def note(library: Library, shown: Mapping[str, Mapping[str, str]]) -> None:
    """`shown` has, for each record, the revisions that a verdict on it goes by."""
    database = library.workspace.runtime.database
    if not shown:
        return
    # Without the note, a verdict on a reworded memory is asked for a second time.
    with suppress(LibraryError), database.write() as tables:
        earlier = tables.session_notes.get(_key(library))
        kept = [(id, x) for id, x in earlier.items() if id not in shown][-_MOST_KEPT:]
        tables.session_notes.put(_key(library), {**dict(kept), **shown})


def note_alone(library: Library, records: Iterable[Hit | Record]) -> None:
    revised = (x for x in records if isinstance(x, Hit | Memory) and x.revision)
    note(library, {x.id: {x.id: x.revision} for x in revised})


def revisions(library: Library, record: Record) -> Mapping[str, str] | None:
    """For `as_shown`. None if there is no telling which of its texts the person has read."""
    if not isinstance(record, Memory):
        return {}
    with library.workspace.read() as txn:
        noted: dict[str, str] | None = txn.tables.session_notes.get(_key(library)).get(record.id)
        is_reworded = len(txn.tables.memories.texts_of(record)) > 1
    return noted or (None if is_reworded else {record.id: record.revision})


def _key(library: Library) -> str:
    return f"commands {library.workspace.caller.session}"
