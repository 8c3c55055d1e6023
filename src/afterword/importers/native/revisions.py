"""A memory's past, as the `revisions` and `revised` of its line."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers.native import fields
from afterword.memory.anchors import anchored
from afterword.memory.validation import choice
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Memory, State, now
from afterword.store.revisions import Origin, Version
from afterword.store.tables import Tables
from afterword.text.timestamps import parse_time

_IMPORT = "import"
_LONGEST_ACTION = 20

LocalId = Callable[[str], str | None]
"""What the id that a link has in the file is in this library."""


def exported(
    tables: Tables,
    memory: Memory,
    scopes: Container[str | None],
    row_of: Callable[[Memory], dict[str, Any]],
) -> dict[str, Any]:
    """Without what it said outside `scopes`, where None is personal, or in purged words."""
    versions = tables.past.of(memory.id)
    head = next((x for x in versions if x.memory.revision == memory.revision), versions[-1])
    earlier = [
        {**row_of(each.memory), "revised": _revised(each)}
        for each in versions
        if each is not head
        and each.memory.project in scopes
        and not tables.memories.was_purged(each.memory.text, each.memory.project)
    ]
    for row in earlier:
        del row["id"]
    # After a sync, the head need not be the latest.
    revised = _revised(replace(head, time=versions[-1].time))
    return {"revised": revised} | ({"revisions": earlier} if earlier else {})


def save_with_past(
    txn: WriteTransaction, memory: Memory, row: fields.Row, local_id: LocalId
) -> Memory:
    """Store a new memory after what it was before. An agent's word on the past is not taken."""
    if txn.caller.is_agent or not (row.get("revisions") or row.get("revised")):
        return txn.save(memory, _IMPORT)
    time = None
    for given in _listed(row):
        version = _version(txn, memory, given, local_id)
        time, origin = _origin(txn, given, time)
        if not txn.tables.memories.was_purged(version.text, version.project):
            _put(_at(txn, time), version, origin)
    time, origin = _origin(txn, row, time)
    txn = _at(txn, time)
    if not (memory.anchors and row.get("revisions")):
        return txn.save(memory, _IMPORT, origin=origin)
    # Saved as a rewording, it would take the files as they are now for what it is about.
    _put(txn, memory := anchored(txn.view, None, memory), origin)
    return txn.save(memory, _IMPORT)


def was_restored(memory: Memory, row: fields.Row) -> bool:
    return memory.is_active and any(x.get("state") == State.SUPERSEDED for x in _listed(row))


def _revised(version: Version) -> dict[str, Any]:
    return {"action": version.action, "author": version.author, "time": version.time}


def _listed(row: fields.Row) -> Iterator[fields.Row]:
    if not isinstance(listed := row.get("revisions") or [], list):
        raise InvalidInput("revisions must be a list")
    return map(fields.lowered, listed)


def _version(txn: WriteTransaction, memory: Memory, given: fields.Row, local_id: LocalId) -> Memory:
    """Its links are only ever shown, so they need not lead anywhere."""
    # It may have been held or applied, as no memory that arrives can be.
    if (state := choice(State, "state", given.get("state") or State.LIVE)) is State.PURGED:
        raise InvalidInput("a revision that was purged cannot be imported")
    old, links = fields.memory(txn, {**given, "state": None})
    parent, supersedes, superseded_by = (
        local_id(links.get(name, "")) for name in ("parent", "supersedes", "superseded_by")
    )
    return replace(
        old,
        id=memory.id,
        created=memory.created,
        state=state,
        # `revert` brings anchors back unchecked, and only one with a state has a checked path.
        anchors=tuple(each for each in old.anchors if each.sketch),
        parent=parent,
        supersedes=supersedes,
        superseded_by=superseded_by,
        merges=tuple(filter(None, map(local_id, links.get("merges", ())))),
    )


def _origin(
    txn: WriteTransaction, row: fields.Row, previous: datetime | None
) -> tuple[datetime, Origin]:
    """The time keeps the order of the file, and is never in the future."""
    given = fields.lowered(row.get("revised"))
    action = str(given.get("action", _IMPORT)).strip().lower()
    if not (action.isascii() and action.isalpha() and len(action) <= _LONGEST_ACTION):
        raise InvalidInput("a revision's action is one word, such as update")
    author = choice(Author, "a revision's author", given.get("author") or txn.caller.author)
    time = min(parse_time(given.get("time") or now(), "a revision's time"), now())
    return max(time, previous or time), Origin(action=action, author=author)


def _at(txn: WriteTransaction, time: datetime) -> WriteTransaction:
    return replace(txn, stamp=replace(txn.stamp, time=time))


def _put(txn: WriteTransaction, version: Memory, origin: Origin) -> None:
    if txn.budget:
        txn.budget.notice(version)
    txn.tables.heads.put(version, _IMPORT, txn.stamp, origin=origin)
