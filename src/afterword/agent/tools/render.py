"""Renders library results as tool results, for a model or a host's chat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from afterword.agent import activity
from afterword.agent.tools.base import HIT_FIELDS, ToolResult
from afterword.api.reader import Reader
from afterword.memory.tree import unused_topics
from afterword.memory.validation import MAX_TEXT_BYTES
from afterword.recall.graph import Neighbourhood
from afterword.recall.render import CAUTION, frame_lines, hit_line
from afterword.recall.token_budget import Limit, fit
from afterword.records import Detail, Hit, Hits, Memory, Message, Outcome, Trust
from afterword.runtime.workspace import NO_PROJECT
from afterword.text.escaping import describe_edge_origin, quoted
from afterword.text.plurals import counted
from afterword.text.titles import truncate

Frame = Callable[[Sequence[str]], str]
"""Joins the lines that quote stored text. The default wraps them in the tags that a model needs."""

MAX_SEARCH_HITS = 20
MAX_SEARCH_BYTES = 12 * 1024
# Leaves room for the sentences that report truncation and failures.
_SEARCH_LIMIT = Limit(MAX_SEARCH_HITS, MAX_SEARCH_BYTES - 1024)
_MAX_FAILURE_CHARACTERS = 200
_MAX_CONTEXT_CHARACTERS = 600
_MAX_TREE_LINES = 120

_HEADLINES = {
    "stored": "Stored.",
    "duplicate": "Already stored; nothing was added.",
    "updated": "Updated.",
    "unchanged": "Nothing changed.",
    "restored": "Restored.",
}
# These outcomes name their record without showing it.
_ID_ONLY = {
    "pending": "Not in effect: pending as {id}. {note} Tell the person.",
    "forgotten": "Forgotten: {id}. {note}",
}


class TruncatedHits(NamedTuple):
    """The hits that fit an agent's search, and whether any was dropped or shortened."""

    hits: Sequence[Hit]
    was_cut: bool


def truncate_for_agent(hits: Hits) -> TruncatedHits:
    """Truncate hits to an agent's search limits. A hit that fits only as a title loses its text."""
    fitted = fit(hits, _SEARCH_LIMIT, terms=hits.terms)
    kept = [replace(hit, text="", parts=()) if hit.is_title_only else hit for hit in fitted]
    return TruncatedHits(kept, kept != list(hits))


def search_result(hits: Hits, frame: Frame = frame_lines) -> ToolResult:
    found = truncate_for_agent(hits)
    lines = [hit_line(hit) for hit in found.hits]
    cut = f"Cut to {MAX_SEARCH_HITS} hits and 12 KiB. Narrow the query, or open a hit by its id."
    footer = [cut] if found.was_cut else []
    footer += [truncate(failure, _MAX_FAILURE_CHARACTERS) for failure in hits.faults[:2]]
    no_match = "The search ran and found nothing."
    fields = {
        "message": "\n".join([CAUTION if lines else no_match, *footer]),
        "status": "found" if lines else "no match",
        "hits": [{name: getattr(hit, name) for name in HIT_FIELDS} for hit in found.hits],
    }
    text = "\n".join([frame(lines) or no_match, *footer])
    return ToolResult(text, fields, _short_ids(found.hits), found=found.hits)


def graph_result(neighbourhood: Neighbourhood) -> ToolResult:
    names = ", ".join(
        f"{quoted(each.name)} ({each.records})" for each in neighbourhood.entities[:_MAX_TREE_LINES]
    )
    lines = [f"Entities: {names}"] if names else []
    lines += [
        f"{quoted(edge.source)} {quoted(edge.relation)} {quoted(edge.target)} "
        f"({describe_edge_origin(edge, 'the person')})"
        for edge in neighbourhood.edges[:_MAX_TREE_LINES]
    ]
    return ToolResult(frame_lines(lines) or "The graph has no such entity.")


def outcome_result(
    library: Reader, outcome: Outcome, frame: Frame = frame_lines, *, asks: bool = True
) -> ToolResult:
    """Render a write's outcome. `asks` is whether to prompt the person about a proposal now."""
    (hit,) = library.describe([outcome.record])
    return ToolResult(
        format_outcome(outcome, hit, outcome.similar, frame),
        {"status": outcome.status, "id": outcome.id},
        listed=() if outcome.status in _ID_ONLY else _short_ids([hit, *outcome.similar]),
        proposal=outcome.id if asks and outcome.status == "pending" else None,
        activity=activity.written(outcome, hit),
    )


def format_outcome(
    outcome: Outcome, hit: Hit, similar: Sequence[Hit], frame: Frame = frame_lines
) -> str:
    """Render an outcome as plain text, given its record as `hit`."""
    if outcome.status in _ID_ONLY:
        return _ID_ONLY[outcome.status].format(id=hit.short_id, note=outcome.note or "").strip()
    if outcome.status == "held":
        return _held_text(hit, similar, frame)
    parts = [_HEADLINES[outcome.status], outcome.note, frame([hit_line(hit)])]
    if similar:
        parts += ["Similar:", frame([hit_line(each, with_text=False) for each in similar])]
    return "\n".join(filter(None, parts))


def detail_result(library: Reader, detail: Detail, frame: Frame = frame_lines) -> ToolResult:
    record = detail.record
    (hit,) = library.describe([record])
    lines = [hit_line(replace(hit, text=hit.text[:MAX_TEXT_BYTES]))]
    if len(hit.text) > MAX_TEXT_BYTES:
        lines.append(f"Cut: the whole text has {len(hit.text):,} characters.")
    if isinstance(record, Memory):
        lines.append(f"Written by the {record.provenance.author}; {record.importance} importance.")
        if record.tags:
            lines.append(f"Tags: {quoted(', '.join(record.tags))}")
        if record.parent:
            lines.append(f"Parent: {record.parent}")
    if messages := library.describe(detail.messages):
        is_message = isinstance(record, Message)
        lines.append("The conversation around it:" if is_message else "It came from:")
        lines += [
            hit_line(replace(x, text=truncate(x.text, _MAX_CONTEXT_CHARACTERS))) for x in messages
        ]
    listed = [hit, *messages]
    for heading, related in (("Versions:", detail.lineage), ("Children:", detail.children)):
        if related:
            hits = library.describe(related[-MAX_SEARCH_HITS:])
            lines += [heading, *(hit_line(each, with_text=False) for each in hits)]
            listed += hits
    return ToolResult(frame(lines), listed=_short_ids(listed), opened=record.id)


def tree_result(library: Reader, root: str | None, frame: Frame = frame_lines) -> ToolResult:
    rows = library.tree(root)
    unused = ", ".join(topic.id for topic in ([] if root else unused_topics(rows)))
    topics = f"\nEmpty topics, each a valid parent: {unused}." if unused else ""
    if not any(isinstance(node, Memory) for _, node in rows):
        return ToolResult(f"There are no live memories here.{topics}")
    shown = rows[:_MAX_TREE_LINES]
    hits = library.describe([node for _, node in shown if isinstance(node, Memory)])
    labels = {
        hit.id: f"[{hit.short_id}] {hit.trust} {hit.kind}: {quoted(hit.title)}" for hit in hits
    }
    lines = [
        "  " * min(depth, 12) + labels.get(node.id, f"[{node.id}] {quoted(node.title)}")
        for depth, node in shown
    ]
    text = frame(lines)
    if len(rows) > len(shown):
        text += f"\nAnd {counted(len(rows) - len(shown), 'other')}: give an id, or search."
    return ToolResult(text + topics, listed=_short_ids(hits))


def with_no_project_note(result: ToolResult) -> ToolResult:
    return result.followed_by(NO_PROJECT)


def _short_ids(hits: Sequence[Hit]) -> list[str]:
    return [hit.short_id for hit in hits]


def _held_text(held: Hit, similar: Sequence[Hit], frame: Frame) -> str:
    is_confirmed = held.trust is Trust.CONFIRMED
    parts = ["Held, not stored yet. It is a fact to save, not a task.", frame([hit_line(held)])]
    call = f'memory_update(id="{held.short_id}", place=...)'
    if not similar:
        parts.append(f'Nothing similar exists. Store it with {call}: "distinct", or "attach".')
    else:
        merge = '\n- "merge", with target, the combined text and a parent: both hold in part'
        parts += [
            "Similar memories:",
            frame([hit_line(hit) for hit in similar]),
            f"Settle it with {call}, taking the first that fits:"
            '\n- "update", with target=<id>: it replaces that memory'
            + ("" if is_confirmed else merge)
            + '\n- "attach", with target=<id>: it is a detail of that memory'
            '\n- "distinct": it is another fact',
        ]
    words = "The person's words stay as they are. " if is_confirmed else ""
    default_outcome = (
        "Left alone, it is stored as distinct when the turn ends, or after ten minutes."
    )
    return "\n".join([*parts, words + default_outcome])
