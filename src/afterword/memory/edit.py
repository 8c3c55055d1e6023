"""Applies checked fields to a memory, and holds the rules about parents."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from afterword.errors import AmbiguousId, NotFound, Refused
from afterword.memory.anchors import given_anchors
from afterword.memory.supersede import title_after
from afterword.memory.topics import TOPICS, find_topic, topics_for
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.hits import hits_of
from afterword.recall.query import Query
from afterword.recall.search import search_memories
from afterword.records import Importance, Memory, Record, Scope, now
from afterword.text.display import quoted, title_for

MAX_SUGGESTED_PARENTS = 5
# Sharing one telling word is about 1, and a few common ones stay below this.
_RELATED_EVIDENCE = 0.6


def edited(txn: WriteTransaction, memory: Memory, fields: Mapping[str, Any]) -> Memory:
    """`memory` with `fields`, whose id prefixes are looked up. Raises NotFound or Refused."""
    values = dict(fields)
    if "personal" in values and values.pop("personal") != (memory.scope is Scope.PERSONAL):
        project = None if memory.project else txn.view.project
        topic = memory.parent if memory.parent in TOPICS else None
        values = {"project": project, "task": None, "parent": topic, **values}
        # What a person types as personal owes nothing to the folder that they typed it in.
        if project is None and (memory.revision or txn.caller.is_agent or "evidence" in values):
            values["derived_from"] = memory.project
    if "evidence" in values:
        values["evidence"] = tuple(dict.fromkeys(memory.evidence + values["evidence"]))
    text = values.get("text", memory.text)
    if text != memory.text:
        values["updated"] = now()
    values["title"] = values.get("title", title_after(memory, text)) or title_for(text)
    if values.get("parent"):
        values["parent"] = _parent_id(txn, memory, values["parent"])
    if values.get("supersedes"):
        values["supersedes"] = _replaceable(txn, memory, values["supersedes"])
    if values.get("merges"):
        values["merges"] = tuple(_replaceable(txn, memory, each) for each in values["merges"])
    result = replace(memory, **values)
    if "anchors" in values:
        result = replace(result, anchors=given_anchors(txn.view, result, values["anchors"]))
    _check_parent(txn, memory, result)
    return result


def _parent_id(txn: WriteTransaction, memory: Memory, name: str) -> str:
    try:
        return (find_topic(name) or txn.find_active(name)).id
    except AmbiguousId:
        raise
    except NotFound as error:
        raise NotFound(f"{error} {_suggestions(txn, memory)}") from None


def _replaceable(txn: WriteTransaction, memory: Memory, prefix: str) -> str:
    old = txn.find_memory(prefix)
    if old.id == memory.id:
        raise Refused("A memory cannot replace itself. Name the older one.")
    # Repeating a write that went through is no error.
    if not old.is_active and old.superseded_by != memory.id:
        raise txn.not_active(old)
    return old.id


def _check_parent(txn: WriteTransaction, before: Memory, after: Memory) -> None:
    if after.parent and after.parent != before.parent and not txn.can_hold(after.parent, after):
        raise Refused(f"A parent must be live and in the same scope. {_suggestions(txn, after)}")
    # A person may have stored it without one, and an agent may still propose other changes to it.
    had_none = before.parent is None and _needs_parent(before) and before.merges == after.merges
    has_parent = after.parent is not None and after.parent not in after.replaces
    if txn.caller.is_agent and _needs_parent(after) and not (has_parent or had_none):
        what = "A merge" if after.merges else "An important memory"
        raise Refused(f"Not stored. {what} needs a parent. {_suggestions(txn, after)}")


def _needs_parent(memory: Memory) -> bool:
    return memory.importance is Importance.IMPORTANT or bool(memory.merges)


def _suggestions(txn: WriteTransaction, memory: Memory) -> str:
    """Memories on the same subject, then the topics, then other memories at the top."""
    view = replace(txn.view, only=memory.scope)
    found = search_memories(txn.tables, view, Query.of(memory.text, None))
    related = (each.record for each in found if each.shared >= _RELATED_EVIDENCE)
    roots = (each for each in txn.tables.memories.recallable(view) if each.parent is None)
    taken = {memory.id, *memory.replaces}

    def lines(options: Iterable[Record], most: int) -> list[str]:
        fitting = (x for x in options if x.id not in taken and txn.can_hold(x.id, memory))
        hits = hits_of(txn.tables, list(islice(fitting, most)))
        taken.update(hit.id for hit in hits)
        return [f"[{hit.short_id}] {quoted(hit.title)}" for hit in hits]

    closer = lines(related, MAX_SUGGESTED_PARENTS)
    topics = [f"[{topic.id}] {quoted(topic.title)}" for topic in topics_for(memory.kind)]
    others = lines(roots, MAX_SUGGESTED_PARENTS - len(closer))
    return "\n".join(["These would fit:", *closer, *topics, *others])
