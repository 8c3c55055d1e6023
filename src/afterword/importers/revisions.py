"""A memory's earlier revisions, as the `revisions` of its line."""

from dataclasses import replace
from itertools import groupby
from typing import Any

from afterword.errors import InvalidInput
from afterword.importers import rows
from afterword.memory.anchoring import anchored
from afterword.memory.change import Change
from afterword.records import Memory, State, now
from afterword.store.tables import Tables
from afterword.text.times import parse_time

# Links are left out, since an import makes them in revisions of their own.
_KEPT = ("title", "text", "kind", "trust", "state", "importance", "pinned", "tags", "triggers")
_KEPT_DATES = ("expires", "updated")


def exported(tables: Tables, memory: Memory) -> dict[str, Any]:
    """Nothing if it has always been as it is."""
    versions = tables.past.of(memory.id)
    timed = [(_content(x.memory), x.time) for x in versions]
    # After a sync, the head need not be the latest.
    timed.append((_content(memory), timed[-1][1]))
    *earlier, (_, revised) = (next(run) for _, run in groupby(timed, key=lambda each: each[0]))
    listed = [{**content, "revised": time} for content, time in earlier]
    for each in listed:
        each |= {name: tables.vault.redact(each[name]) for name in ("text", "title")}
    return {"revisions": listed, "revised": revised} if listed else {}


def replay(change: Change, memory: Memory, row: rows.Row) -> Change:
    """Store what a new memory was before. Returns the change in which to save it as it is."""
    if change.caller.is_agent or not (listed := row.get("revisions")):
        return change
    if not isinstance(listed, list):
        raise InvalidInput("revisions must be a list")
    for given in map(rows.lowered, listed):
        old = rows.memory(change, given, rows.memory_fields(change, given)[0])
        version = replace(memory, **{name: getattr(old, name) for name in _KEPT + _KEPT_DATES})
        if not change.tables.memories.was_purged(version.text, memory.project):
            _put(_dated(change, given), replace(version, anchors=()))
    change = _dated(change, row)
    if memory.anchors:
        # Saved as a rewording, it would take the files as they are now for what it is about.
        _put(change, anchored(change.view, None, memory))
    return change


def was_restored(memory: Memory, row: rows.Row) -> bool:
    listed = row.get("revisions")
    states = (rows.lowered(x).get("state") for x in (listed if isinstance(listed, list) else ()))
    return memory.is_active and State.SUPERSEDED in states


def _put(change: Change, version: Memory) -> None:
    if change.budget:
        change.budget.notice(version)
    change.tables.heads.put(version, "import", change.stamp)


def _content(memory: Memory) -> dict[str, Any]:
    return {name: value for name in _KEPT + _KEPT_DATES if (value := getattr(memory, name))}


def _dated(change: Change, row: rows.Row) -> Change:
    time = min(parse_time(row.get("revised") or now(), "revised"), now())
    return replace(change, stamp=replace(change.stamp, time=time))
