"""Renders library results as text, for a model or a host's chat."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from afterword.agent.tools.base import HIT_FIELDS, Answer
from afterword.api.reader import Reader
from afterword.memory.tree import unused_topics
from afterword.memory.validation import MAX_TEXT_BYTES
from afterword.recall.graph import Neighbourhood
from afterword.recall.render import CAUTION, frame_lines, hit_line
from afterword.recall.token_budget import Limit, fit
from afterword.records import Detail, Hit, Hits, Memory, Message, Outcome, Trust
from afterword.text.display import counted, describe_edge_origin, quoted, truncate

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


class TruncatedHits(NamedTuple):
    """The hits that fit an agent's search, and whether any was dropped or shortened."""

    hits: Sequence[Hit]
    was_cut: bool


def truncate_for_agent(hits: Hits) -> TruncatedHits:
    """Truncate hits to an agent's search limits. A hit that fits only as a title loses its text."""
    fitted = fit(hits, _SEARCH_LIMIT, terms=hits.terms)
    kept = [replace(hit, text="", parts=()) if hit.is_title_only else hit for hit in fitted]
    return TruncatedHits(kept, kept != list(hits))


def search_text(hits: Hits) -> Answer:
    found = truncate_for_agent(hits)
    lines = [hit_line(hit) for hit in found.hits]
    cut = f"Cut to {MAX_SEARCH_HITS} hits and 12 KiB. Narrow the query, or open a hit by its id."
    failures = (truncate(failure, _MAX_FAILURE_CHARACTERS) for failure in hits.faults[:2])
    footer, no_match = [*[cut] * found.was_cut, *failures], "The search ran and found nothing."
    answer = Answer(
        "\n".join([frame_lines(lines) or no_match, *footer]),
        message="\n".join([CAUTION if lines else no_match, *footer]),
        status="found" if lines else "no match",
        hits=[{name: getattr(hit, name) for name in HIT_FIELDS} for hit in found.hits],
    )
    answer.found = found.hits
    return answer


def graph_text(neighbourhood: Neighbourhood) -> str:
    lines = [
        f"{quoted(edge.source)} {quoted(edge.relation)} {quoted(edge.target)} "
        f"({describe_edge_origin(edge, 'the person')})"
        for edge in neighbourhood.edges[:_MAX_TREE_LINES]
    ]
    names = ", ".join(
        f"{quoted(each.name)} ({each.records})" for each in neighbourhood.entities[:_MAX_TREE_LINES]
    )
    return (
        frame_lines([f"Entities: {names}"] * bool(names) + lines) or "The graph has no such entity."
    )


def outcome_text(library: Reader, outcome: Outcome, *, asks: bool = True) -> Answer:
    """Render a write's outcome. `asks` is whether to prompt the person about a proposal now."""
    proposal = outcome.id if asks and outcome.status == "pending" else None
    (hit,) = library.describe([outcome.record])
    text = format_outcome(outcome, hit, outcome.similar)
    return Answer(text, proposal=proposal, status=outcome.status, id=outcome.id)


def format_outcome(outcome: Outcome, hit: Hit, similar: Sequence[Hit]) -> str:
    """Render an outcome as plain text, given its record as `hit`."""
    if outcome.status == "held":
        return _held_text(hit, similar)
    if outcome.status == "pending":
        return f"Not in effect: pending as {hit.short_id}. {outcome.note} Tell the person."
    if outcome.status == "forgotten":
        return f"Forgotten: {hit.short_id}. {outcome.note or ''}".strip()
    parts = [_HEADLINES[outcome.status], outcome.note, frame_lines([hit_line(hit)])]
    if similar:
        parts += ["Similar:", frame_lines([hit_line(each, with_text=False) for each in similar])]
    return "\n".join(filter(None, parts))


def detail_text(library: Reader, detail: Detail) -> str:
    record = detail.record
    (hit,) = library.describe([record])
    lines = [hit_line(replace(hit, text=hit.text[:MAX_TEXT_BYTES]))]
    if len(hit.text) > MAX_TEXT_BYTES:
        lines.append(f"Cut: the whole text has {len(hit.text):,} characters.")
    if isinstance(record, Memory):
        lines.append(f"Written by the {record.provenance.author}; {record.importance} importance.")
        lines += [f"Tags: {quoted(', '.join(record.tags))}"] * bool(record.tags)
        lines += [f"Parent: {record.parent}"] * bool(record.parent)
    if messages := library.describe(detail.messages):
        is_message = isinstance(record, Message)
        lines.append("The conversation around it:" if is_message else "It came from:")
        lines += [
            hit_line(replace(x, text=truncate(x.text, _MAX_CONTEXT_CHARACTERS))) for x in messages
        ]
    for heading, related in (("Versions:", detail.lineage), ("Children:", detail.children)):
        if related:
            hits = library.describe(related[-MAX_SEARCH_HITS:])
            lines += [heading, *(hit_line(each, with_text=False) for each in hits)]
    return frame_lines(lines)


def tree_text(library: Reader, root: str | None) -> str:
    rows = library.tree(root)
    unused = ", ".join(topic.id for topic in ([] if root else unused_topics(rows)))
    topics = f"\nEmpty topics, each a valid parent: {unused}." * bool(unused)
    if not any(isinstance(node, Memory) for _, node in rows):
        return f"There are no live memories here.{topics}"
    shown = rows[:_MAX_TREE_LINES]
    labels = {
        hit.id: f"[{hit.short_id}] {hit.trust} {hit.kind}: {quoted(hit.title)}"
        for hit in library.describe([node for _, node in shown if isinstance(node, Memory)])
    }
    lines = [
        "  " * min(depth, 12) + labels.get(node.id, f"[{node.id}] {quoted(node.title)}")
        for depth, node in shown
    ]
    rest = f"\nAnd {counted(len(rows) - len(shown), 'other')}: give an id, or search."
    return frame_lines(lines) + rest * (len(rows) > len(shown)) + topics


def _held_text(held: Hit, similar: Sequence[Hit]) -> str:
    is_confirmed = held.trust is Trust.CONFIRMED
    parts = [
        "Held, not stored yet. It is a fact to save, not a task.",
        frame_lines([hit_line(held)]),
    ]
    call = f'memory_update(id="{held.short_id}", place=...)'
    if not similar:
        parts.append(f'Nothing similar exists. Store it with {call}: "distinct", or "attach".')
    else:
        merge = '\n- "merge", with target, the combined text and a parent: both hold in part'
        parts += [
            "Similar memories:",
            frame_lines([hit_line(hit) for hit in similar]),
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
