"""Tracks the revisions that slash commands have shown, since a verdict there gives only an id."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from afterword.api.library import Library
from afterword.errors import LibraryError
from afterword.records import Hit, Memory, Record

_MAX_ENTRIES = 500


def record_shown(library: Library, shown: Mapping[str, Mapping[str, str]]) -> None:
    """Store what was shown: for each record, the revisions that a verdict on it applies to."""
    database = library.workspace.runtime.database
    if not shown:
        return
    # If this write fails, a verdict on an edited memory has to be typed a second time.
    with suppress(LibraryError), database.write() as tables:
        earlier = tables.session_state.get(_key(library))
        kept = [(id, x) for id, x in earlier.items() if id not in shown][-_MAX_ENTRIES:]
        tables.session_state.put(_key(library), {**dict(kept), **shown})


def record_own_revisions(library: Library, records: Iterable[Hit | Record]) -> None:
    """Store each record's own revision as shown, without those of related memories."""
    revised = (x for x in records if isinstance(x, Hit | Memory) and x.revision)
    record_shown(library, {x.id: {x.id: x.revision} for x in revised})


def for_verdict(library: Library, record: Record) -> Mapping[str, str] | None:
    """Return the revisions for `as_shown`, or None if it is unknown which text the person read."""
    if not isinstance(record, Memory):
        return {}
    with library.workspace.read() as txn:
        recorded: dict[str, str] | None = txn.tables.session_state.get(_key(library)).get(record.id)
        was_edited = len(txn.tables.memories.texts_of(record)) > 1
    return recorded or (None if was_edited else {record.id: record.revision})


def _key(library: Library) -> str:
    return f"commands {library.workspace.caller.session}"
