"""Verdicts on excerpts. Each is kept as a memory, so it outlasts a rebuild, syncs and is undone."""

from dataclasses import replace

from afterword.errors import Refused
from afterword.memory.validation import checked
from afterword.memory.write_transaction import WITHDRAW, Change
from afterword.recall.render import labelled
from afterword.records import Excerpt, ExcerptKind, Kind, Memory, Outcome, State, Trust
from afterword.store.memories import VERDICT_SCORE

_KINDS = {
    ExcerptKind.EXCHANGE: Kind.FACT,
    ExcerptKind.DISCUSSION: Kind.DECISION,
    ExcerptKind.FIX: Kind.FAILURE,
    # So that it goes on coming in every session.
    ExcerptKind.INSTRUCTION: Kind.RULE,
    ExcerptKind.HAND_OFF: Kind.PROGRESS,
    ExcerptKind.COMMIT: Kind.DECISION,
}


def approve(change: Change, excerpt: Excerpt) -> Memory:
    """Make it a confirmed memory, which then takes its place."""
    text = labelled(excerpt)
    _withdraw_candidates(change, excerpt)
    memories = change.tables.memories.with_text(text)
    if same := next((x for x in memories if x.is_active and change.view.covers(x)), None):
        return change.save(replace(same, trust=Trust.CONFIRMED), "approve")
    return change.save(_draft(change, excerpt, checked({"text": text})["text"]), "approve")


def reject(change: Change, excerpt: Excerpt) -> Memory:
    """As a rejected candidate, whose words are kept out of every excerpt."""
    if earlier := change.rejection_of(excerpt):
        return earlier
    _withdraw_candidates(change, excerpt)
    draft = replace(_draft(change, excerpt, excerpt.text), score=VERDICT_SCORE)
    return change.save(replace(draft, trust=Trust.PENDING, state=State.REJECTED), "reject")


def forget(change: Change, excerpt: Excerpt) -> Outcome:
    note = "It was forgotten already." if change.rejection_of(excerpt) else None
    reject(change, excerpt)
    return Outcome("forgotten", replace(excerpt, state=State.FORGOTTEN), note=note)


def restore(change: Change, excerpt: Excerpt) -> Outcome:
    if change.caller.is_agent:
        raise Refused("Only the person can restore history. Ask them to run this command.")
    if (rejection := change.rejection_of(excerpt)) is None:
        return Outcome("unchanged", excerpt, note="It is live already.")
    change.save(replace(rejection, state=State.FORGOTTEN), "restore")
    return Outcome("restored", replace(excerpt, state=State.LIVE))


def _withdraw_candidates(change: Change, excerpt: Excerpt) -> None:
    """The same words need no second review."""
    for each in change.tables.memories.candidates_from(excerpt.evidence):
        if each.state is State.LIVE and each.text == excerpt.text and not change.caller.is_agent:
            change.save(replace(each, state=State.FORGOTTEN), WITHDRAW)


def _draft(change: Change, excerpt: Excerpt, text: str) -> Memory:
    draft = change.draft(text)
    return replace(
        draft,
        kind=_KINDS[excerpt.kind],
        task=None,
        evidence=excerpt.evidence,
        expires=excerpt.expires,
        provenance=replace(draft.provenance, branch=excerpt.branch, folder=excerpt.folder),
    )
