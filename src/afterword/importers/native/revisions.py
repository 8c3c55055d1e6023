"""Exports and imports a memory's revision history: the `revisions` and `revised` fields."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers.native import fields
from afterword.memory.anchors import refresh_anchors
from afterword.memory.validation import parse_choice
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Memory, State, now
from afterword.store.revision_queries import ImportOrigin, MemoryVersion
from afterword.store.tables import Tables
from afterword.text.date_formats import parse_time

_IMPORT = "import"
_MAX_ACTION_LENGTH = 20

LocalId = Callable[[str], str | None]
"""Maps a linked id in the file to its id in this library."""


def export_fields(
    tables: Tables,
    memory: Memory,
    scopes: Container[str | None],
    row_of: Callable[[Memory], dict[str, Any]],
) -> dict[str, Any]:
    """Return the `revised` and `revisions` fields of a memory's row.

    Omits revisions outside `scopes` (where None means personal) and those whose text was purged.
    """
    versions = tables.revisions.of(memory.id)
    head = next((x for x in versions if x.memory.revision == memory.revision), versions[-1])
    earlier = [
        {**row_of(each.memory), "revised": _revised(each)}
        for each in versions
        if each is not head
        and each.memory.project in scopes
        and not tables.tombstones.blocks(each.memory.text, each.memory.project)
    ]
    for row in earlier:
        del row["id"]
    # After a sync, the head need not be the latest.
    revised = _revised(replace(head, time=versions[-1].time))
    return {"revised": revised} | ({"revisions": earlier} if earlier else {})


def save_with_revisions(
    txn: WriteTransaction, memory: Memory, row: fields.Row, local_id: LocalId
) -> Memory:
    """Store a new memory after its earlier revisions. An agent's import ignores the revisions."""
    if txn.caller.is_agent or not (row.get("revisions") or row.get("revised")):
        return txn.save(memory, _IMPORT)
    time = None
    for revision_row in _revision_rows(row):
        version = _parse_version(txn, memory, revision_row, local_id)
        time, origin = _parse_origin(txn, revision_row, time)
        if not txn.tables.tombstones.blocks(version.text, version.project):
            _write_revision(_at_time(txn, time), version, origin)
    time, origin = _parse_origin(txn, row, time)
    txn = _at_time(txn, time)
    if not (memory.anchors and row.get("revisions")):
        return txn.save(memory, _IMPORT, origin=origin)
    # Write this revision directly: saved as an edit, it would be anchored to the files as they are
    # now.
    _write_revision(txn, memory := refresh_anchors(txn.view, None, memory), origin)
    return txn.save(memory, _IMPORT)


def was_restored(memory: Memory, row: fields.Row) -> bool:
    """Whether the memory is active although an earlier revision was superseded."""
    return memory.is_active and any(x.get("state") == State.SUPERSEDED for x in _revision_rows(row))


def _revised(version: MemoryVersion) -> dict[str, Any]:
    return {"action": version.action, "author": version.author, "time": version.time}


def _revision_rows(row: fields.Row) -> Iterator[fields.Row]:
    if not isinstance(rows := row.get("revisions") or [], list):
        raise InvalidInput("revisions must be a list")
    return map(fields.normalize_keys, rows)


def _parse_version(
    txn: WriteTransaction, memory: Memory, revision_row: fields.Row, local_id: LocalId
) -> Memory:
    """Parse an earlier revision. Its links are only displayed, so they may dangle."""
    # Unlike an imported memory, an earlier revision may be in the held or applied state.
    if (
        state := parse_choice(State, "state", revision_row.get("state") or State.LIVE)
    ) is State.PURGED:
        raise InvalidInput("a revision that was purged cannot be imported")
    old, links = fields.parse_memory(txn, {**revision_row, "state": None})
    parent, supersedes, superseded_by = (
        local_id(links.get(name, "")) for name in ("parent", "supersedes", "superseded_by")
    )
    return replace(
        old,
        id=memory.id,
        created=memory.created,
        state=state,
        # `revert` does not validate anchors, and only those with a MinHash have a validated path.
        anchors=tuple(each for each in old.anchors if each.sketch),
        parent=parent,
        supersedes=supersedes,
        superseded_by=superseded_by,
        merges=tuple(filter(None, map(local_id, links.get("merges", ())))),
    )


def _parse_origin(
    txn: WriteTransaction, row: fields.Row, previous: datetime | None
) -> tuple[datetime, ImportOrigin]:
    """Parse `revised`. The time is clamped to between the previous revision's and now."""
    revised = fields.normalize_keys(row.get("revised"))
    action = str(revised.get("action", _IMPORT)).strip().lower()
    if not (action.isascii() and action.isalpha() and len(action) <= _MAX_ACTION_LENGTH):
        raise InvalidInput("a revision's action is one word, such as update")
    author = parse_choice(Author, "a revision's author", revised.get("author") or txn.caller.author)
    time = min(parse_time(revised.get("time") or now(), "a revision's time"), now())
    return max(time, previous or time), ImportOrigin(action=action, author=author)


def _at_time(txn: WriteTransaction, time: datetime) -> WriteTransaction:
    return replace(txn, stamp=replace(txn.stamp, time=time))


def _write_revision(txn: WriteTransaction, version: Memory, origin: ImportOrigin) -> None:
    if txn.budget:
        txn.budget.before_write(version)
    txn.tables.memory_writer.put(version, _IMPORT, txn.stamp, origin=origin)
