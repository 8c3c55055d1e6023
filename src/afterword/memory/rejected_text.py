"""Blocks text that the person has rejected or removed, unless the person restores it."""

from afterword.errors import Refused
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Author, Memory, State, Trust
from afterword.text.similarity import term_set
from afterword.text.titles import starts_with_title

_TOP_K = 20


class TurnedDown(Refused):
    """The person has rejected, forgotten, edited out or purged this text."""

    def __init__(self) -> None:
        super().__init__(
            "Not stored. The person has rejected this before. Do not store or propose it again. "
            "If it has become true, tell them: they can store it themselves."
        )


def has_rejected_text(
    txn: ReadTransaction, memory: Memory, before: Memory | None = None, change: str = ""
) -> bool:
    """Whether `memory` has rejected text that `before` did not.

    Verdicts that are part of `change` are ignored.
    """
    project = memory.project or txn.view.project
    if not txn.tables.rejections.any_in(project):
        return False
    from afterword.text.normalized_text import (
        TextKey,
        normalized_spans,
        normalized_statements,
        spelling_variants,
    )  # Most projects never get here.

    old = _full_text(before) if before and is_current(before) else ""
    if (new := _full_text(memory)) == old:
        return False
    statement_keys = {TextKey("part", each) for each in normalized_statements(memory.text)}
    span_keys = {
        TextKey("whole", each)
        for each in (normalized_spans(new) | normalized_spans(memory.text)) - normalized_spans(old)
    }
    found = txn.tables.rejections.among(span_keys | statement_keys, project, change)
    blocked = {key.normalized for key in found if key.role == "whole"}
    if statement_keys <= found and not normalized_spans(old) >= normalized_spans(memory.text):
        blocked |= {key.normalized for key in statement_keys}
    # Format 1 left only a hash of the exact text.
    if any(txn.tables.tombstones.blocks(x, project) for x in spelling_variants(memory.text)):
        blocked |= {*normalized_statements(memory.text)}
    if not blocked:
        return False
    # The person may have stored the text again, or kept it in another memory.
    for each in _similar_memories(txn, memory):
        if each.is_active and each.trust is Trust.CONFIRMED:
            blocked -= {*normalized_spans(each.text), *normalized_statements(each.text)}
    return bool(blocked)


def unreviewed_duplicates(txn: ReadTransaction, memory: Memory) -> list[Memory]:
    """Return the other notes, proposals and candidates in scope with the same normalized text."""
    from afterword.text.normalized_text import normalize_text

    normalized = normalize_text(memory.text)
    return [
        each
        for each in {x.id: x for x in _similar_memories(txn, memory)}.values()
        if each.id != memory.id
        and each.trust is not Trust.CONFIRMED
        and is_current(each)
        and has_own_text(each)
        and normalize_text(each.text) == normalized
    ]


def blocked_after_sync(txn: ReadTransaction, arrived: Memory) -> list[Memory]:
    """Return the notes and proposals that a verdict blocks, after sync delivered either side."""
    if is_current(arrived):
        is_unreviewed = arrived.trust is not Trust.CONFIRMED and has_own_text(arrived)
        suspects = [arrived] if is_unreviewed else []
    else:
        has_verdict = txn.tables.rejections.has_verdict(arrived.id)
        suspects = unreviewed_duplicates(txn, arrived) if has_verdict else []
    return [x for x in suspects if has_rejected_text(txn, x) and not _was_allowed(txn, x)]


def _was_allowed(txn: ReadTransaction, memory: Memory) -> bool:
    """Whether the person made its latest revision, for example by restoring it."""
    return txn.tables.revision_log.revisions(memory.id)[-1].author is Author.PERSON


def is_current(memory: Memory) -> bool:
    """Whether it is live, held or waiting for review."""
    return memory.state in (State.LIVE, State.HELD)


def has_own_text(memory: Memory) -> bool:
    """Whether its text is its own, and not a proposal's copy of its target's text."""
    return memory.proposal is None or "text" in memory.proposal.fields


def _full_text(memory: Memory) -> str:
    is_own_title = not starts_with_title(memory.text, memory.title)
    return f"{memory.title}\n{memory.text}" if is_own_title else memory.text


def _similar_memories(txn: ReadTransaction, memory: Memory) -> list[Memory]:
    memories, view = txn.tables.memories, txn.whole_project
    exact = filter(view.covers, memories.with_text(memory.text))
    return [*exact, *memories.most_overlapping(view, term_set(memory.text), _TOP_K)]
