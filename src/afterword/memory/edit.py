"""Applies validated fields to a memory, and enforces the rules about parents."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from afterword.errors import AmbiguousId, NotFound, Refused
from afterword.memory.anchors import resolve_anchors
from afterword.memory.supersede import title_after_edit
from afterword.memory.topics import TOPICS, find_topic, topics_for
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.hits import build_hits
from afterword.recall.query import Query
from afterword.recall.search import search_memories
from afterword.records import Importance, Memory, Record, Scope, now
from afterword.text.escaping import quoted
from afterword.text.titles import title_for

MAX_SUGGESTED_PARENTS = 5
# One shared salient term scores about 1, and a few common ones stay below this.
_MIN_RELATED_SCORE = 0.6


def apply_fields(txn: WriteTransaction, memory: Memory, fields: Mapping[str, Any]) -> Memory:
    """Return `memory` with `fields` applied and ids resolved. Raises NotFound or Refused."""
    values = dict(fields)
    if "personal" in values and values.pop("personal") != (memory.scope is Scope.PERSONAL):
        project = None if memory.project else txn.view.project
        topic = memory.parent if memory.parent in TOPICS else None
        values = {"project": project, "task": None, "parent": topic, **values}
        # A new personal memory that a person types is not derived from the current project.
        if project is None and (memory.revision or txn.caller.is_agent or "evidence" in values):
            values["derived_from"] = memory.project
    if "evidence" in values:
        values["evidence"] = tuple(dict.fromkeys(memory.evidence + values["evidence"]))
    text = values.get("text", memory.text)
    if text != memory.text:
        values["updated"] = now()
        # Or an agent could turn any text into a standing instruction.
        if memory.quote and txn.caller.is_agent:
            values["quote"] = replace(memory.quote, is_typed=False)
    values["title"] = values.get("title", title_after_edit(memory, text)) or title_for(text)
    if values.get("parent"):
        values["parent"] = _resolve_parent(txn, memory, values["parent"])
    if values.get("supersedes"):
        values["supersedes"] = _resolve_replaced(txn, memory, values["supersedes"])
    if values.get("merges"):
        values["merges"] = tuple(_resolve_replaced(txn, memory, each) for each in values["merges"])
    result = replace(memory, **values)
    if "anchors" in values:
        result = replace(result, anchors=resolve_anchors(txn.view, result, values["anchors"]))
    _check_parent(txn, memory, result)
    return result


def _resolve_parent(txn: WriteTransaction, memory: Memory, name: str) -> str:
    try:
        return (find_topic(name) or txn.find_active(name)).id
    except AmbiguousId:
        raise
    except NotFound as error:
        raise NotFound(f"{error} {_suggest_parents(txn, memory)}") from None


def _resolve_replaced(txn: WriteTransaction, memory: Memory, prefix: str) -> str:
    old = txn.find_memory(prefix)
    if old.id == memory.id:
        raise Refused("A memory cannot replace itself. Name the older one.")
    # Idempotent: repeating a write that succeeded is not an error.
    if not old.is_active and old.superseded_by != memory.id:
        raise txn.inactive_error(old)
    return old.id


def _check_parent(txn: WriteTransaction, before: Memory, after: Memory) -> None:
    if (
        after.parent
        and after.parent != before.parent
        and not txn.is_valid_parent(after.parent, after)
    ):
        raise Refused(
            f"A parent must be live and in the same scope. {_suggest_parents(txn, after)}"
        )
    # A person may have stored it without a parent, and an agent may still propose other changes.
    had_none = before.parent is None and _needs_parent(before) and before.merges == after.merges
    has_parent = after.parent is not None and after.parent not in after.replaces
    if txn.caller.is_agent and _needs_parent(after) and not (has_parent or had_none):
        what = "A merge" if after.merges else "An important memory"
        raise Refused(f"Not stored. {what} needs a parent. {_suggest_parents(txn, after)}")


def _needs_parent(memory: Memory) -> bool:
    return memory.importance is Importance.IMPORTANT or bool(memory.merges)


def _suggest_parents(txn: WriteTransaction, memory: Memory) -> str:
    """List possible parents: related memories, then the topics, then other top-level memories."""
    view = replace(txn.view, only=memory.scope)
    found = search_memories(txn.tables, view, Query.of(memory.text, None))
    related = (each.record for each in found if each.matched_idf >= _MIN_RELATED_SCORE)
    roots = (each for each in txn.tables.memories.recallable(view) if each.parent is None)
    excluded = {memory.id, *memory.replaces}

    def lines(options: Iterable[Record], limit: int) -> list[str]:
        eligible = (
            x for x in options if x.id not in excluded and txn.is_valid_parent(x.id, memory)
        )
        hits = build_hits(txn.tables, list(islice(eligible, limit)))
        excluded.update(hit.id for hit in hits)
        return [f"[{hit.short_id}] {quoted(hit.title)}" for hit in hits]

    related_lines = lines(related, MAX_SUGGESTED_PARENTS)
    topics = [f"[{topic.id}] {quoted(topic.title)}" for topic in topics_for(memory.kind)]
    others = lines(roots, MAX_SUGGESTED_PARENTS - len(related_lines))
    return "\n".join(["These would fit:", *related_lines, *topics, *others])
