"""Keeps out the words that the person has turned down, unless the person brings them back."""

from afterword.errors import Refused
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Author, Memory, State, Trust
from afterword.text.display import opens_with
from afterword.text.similarity import term_set

_NEAREST = 20


class TurnedDown(Refused):
    """The person has rejected, forgotten, edited out or purged these words."""

    def __init__(self) -> None:
        super().__init__(
            "Not stored. The person has rejected this before. Do not store or propose it again. "
            "If it has become true, tell them: they can store it themselves."
        )


def repeats(
    txn: ReadTransaction, memory: Memory, before: Memory | None = None, change: str = ""
) -> bool:
    """Whether it says, and `before` did not, what the person turned down other than by `change`."""
    project = memory.project or txn.view.project
    if not txn.tables.rejections.any_in(project):
        return False
    from afterword.text.normalized_text import (
        Key,
        spans,
        spellings,
        statements,
    )  # Most projects never get here.

    old = _words(before) if before and is_current(before) else ""
    if (new := _words(memory)) == old:
        return False
    stated = {Key("part", each) for each in statements(memory.text)}
    said = {Key("whole", each) for each in (spans(new) | spans(memory.text)) - spans(old)}
    found = txn.tables.rejections.among(said | stated, project, change)
    barred = {key.wording for key in found if key.role == "whole"}
    if stated <= found and not spans(old) >= spans(memory.text):
        barred |= {key.wording for key in stated}
    # Format 1 left only a hash of the exact text.
    if any(txn.tables.memories.was_purged(x, project) for x in spellings(memory.text)):
        barred |= {*statements(memory.text)}
    if not barred:
        return False
    # The person may have stored them again, or kept them in another memory.
    for each in _near(txn, memory):
        if each.is_active and each.trust is Trust.CONFIRMED:
            barred -= {*spans(each.text), *statements(each.text)}
    return bool(barred)


def unreviewed_twins(txn: ReadTransaction, memory: Memory) -> list[Memory]:
    """The other notes, proposals and candidates of its scope that have the same words."""
    from afterword.text.normalized_text import wording

    own = wording(memory.text)
    return [
        each
        for each in {x.id: x for x in _near(txn, memory)}.values()
        if each.id != memory.id
        and each.trust is not Trust.CONFIRMED
        and is_current(each)
        and has_own_words(each)
        and wording(each.text) == own
    ]


def overtaken(txn: ReadTransaction, arrived: Memory) -> list[Memory]:
    """The notes and proposals that a verdict covers, where it or they have just come by sync."""
    if is_current(arrived):
        is_open = arrived.trust is not Trust.CONFIRMED and has_own_words(arrived)
        suspects = [arrived] if is_open else []
    else:
        has_verdict = txn.tables.rejections.has_verdict(arrived.id)
        suspects = unreviewed_twins(txn, arrived) if has_verdict else []
    return [x for x in suspects if repeats(txn, x) and not _was_let_in(txn, x)]


def _was_let_in(txn: ReadTransaction, memory: Memory) -> bool:
    """Whether the person has restored it, or otherwise had the last word on it."""
    return txn.tables.log.revisions(memory.id)[-1].author is Author.PERSON


def is_current(memory: Memory) -> bool:
    """Stored, held or waiting for review."""
    return memory.state in (State.LIVE, State.HELD)


def has_own_words(memory: Memory) -> bool:
    """False for a proposal that only repeats the text of the memory that it is about."""
    return memory.proposal is None or "text" in memory.proposal.fields


def _words(memory: Memory) -> str:
    is_own_title = not opens_with(memory.text, memory.title)
    return f"{memory.title}\n{memory.text}" if is_own_title else memory.text


def _near(txn: ReadTransaction, memory: Memory) -> list[Memory]:
    memories, view = txn.tables.memories, txn.whole_project
    exact = filter(view.covers, memories.with_text(memory.text))
    return [*exact, *memories.nearest(view, term_set(memory.text), _NEAREST)]
