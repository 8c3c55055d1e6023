"""Applies checked fields to a memory, and holds the rules about parents."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from afterword.errors import Refused
from afterword.memory.change import Change
from afterword.recall.query import Query
from afterword.recall.search import search_memories
from afterword.records import Importance, Memory, Scope, now
from afterword.text.display import quoted, title_for

MAX_SUGGESTED_PARENTS = 5


def edited(change: Change, memory: Memory, fields: Mapping[str, Any]) -> Memory:
    """`memory` with `fields`, whose id prefixes are looked up. Raises NotFound or Refused."""
    values = dict(fields)
    if "personal" in values and values.pop("personal") != (memory.scope is Scope.PERSONAL):
        project = None if memory.project else change.view.project
        values = {"project": project, "task": None, "parent": None, **values}
        # What a person types as personal owes nothing to the folder that they typed it in.
        if project is None and (memory.revision or change.caller.is_agent):
            values["derived_from"] = memory.project
    text = values.get("text", memory.text)
    if text != memory.text:
        values["updated"] = now()
    if not values.get("title", memory.title != title_for(memory.text)):
        values["title"] = title_for(text)
    if values.get("parent"):
        values["parent"] = change.find_active(values["parent"]).id
    if values.get("supersedes"):
        values["supersedes"] = _replaceable(change, memory, values["supersedes"])
    if values.get("merges"):
        values["merges"] = tuple(_replaceable(change, memory, each) for each in values["merges"])
    result = replace(memory, **values)
    _check_parent(change, memory, result)
    return result


def _replaceable(change: Change, memory: Memory, prefix: str) -> str:
    old = change.find_memory(prefix)
    if old.id == memory.id:
        raise Refused("A memory cannot replace itself. Name the older one.")
    # Repeating a write that went through is no error.
    if not old.is_active and old.superseded_by != memory.id:
        raise change.not_active(old)
    return old.id


def _check_parent(change: Change, before: Memory, after: Memory) -> None:
    if after.parent and after.parent != before.parent and not change.can_hold(after.parent, after):
        raise Refused(f"A parent must be live and in the same scope. {_suggestions(change, after)}")
    # A person may have stored it without one, and an agent may still propose other changes to it.
    had_none = before.parent is None and _needs_parent(before) and before.merges == after.merges
    has_parent = after.parent is not None and after.parent not in after.replaces
    if change.caller.is_agent and _needs_parent(after) and not (has_parent or had_none):
        what = "A merge" if after.merges else "An important memory"
        raise Refused(f"Not stored. {what} needs a parent. {_suggestions(change, after)}")


def _needs_parent(memory: Memory) -> bool:
    return memory.importance is Importance.IMPORTANT or bool(memory.merges)


def _suggestions(change: Change, memory: Memory) -> str:
    view = replace(change.view, only=memory.scope)
    related = search_memories(change.tables, view, Query.of(memory.text, None))
    roots = (each for each in change.tables.memories.recallable(view) if each.parent is None)
    options = {
        option.id: option.title
        for option in (*(each.record for each in related), *roots)
        if isinstance(option, Memory) and option.id not in (memory.id, *memory.replaces)
    }
    if not options:
        return "There is none yet: first store a short note on the topic, and use it as the parent."
    lines = [
        f"\n[{change.tables.short_id(option)}] {quoted(title)}"
        for option, title in list(options.items())[:MAX_SUGGESTED_PARENTS]
    ]
    return "These would fit:" + "".join(lines)
