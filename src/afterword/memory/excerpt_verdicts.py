"""Verdicts on excerpts.

Each is stored as a memory, so that it survives a rebuild, syncs and can be undone.
"""

from dataclasses import replace

from afterword.errors import Refused
from afterword.memory.validation import validate_fields
from afterword.memory.write_transaction import WITHDRAW, WriteTransaction
from afterword.records import Excerpt, ExcerptKind, Kind, Memory, Outcome, State, Trust
from afterword.store.memory_queries import VERDICT_SCORE
from afterword.text.escaping import labelled_text

KINDS = {
    ExcerptKind.EXCHANGE: Kind.FACT,
    ExcerptKind.DISCUSSION: Kind.DECISION,
    ExcerptKind.FIX: Kind.FAILURE,
    # So that it is still injected in every session.
    ExcerptKind.INSTRUCTION: Kind.RULE,
    ExcerptKind.HAND_OFF: Kind.PROGRESS,
    ExcerptKind.COMMIT: Kind.DECISION,
}


def approve(txn: WriteTransaction, excerpt: Excerpt) -> Memory:
    """Store the excerpt as a confirmed memory, which is then recalled instead of it."""
    text = labelled_text(excerpt)
    _withdraw_candidates(txn, excerpt)
    memories = txn.tables.memories.with_text(text)
    if same := next((x for x in memories if x.is_active and txn.view.covers(x)), None):
        return txn.save(replace(same, trust=Trust.CONFIRMED), "approve")
    return txn.save(_draft(txn, excerpt, validate_fields({"text": text})["text"]), "approve")


def reject(txn: WriteTransaction, excerpt: Excerpt) -> Memory:
    """Store the excerpt as a rejected candidate, which blocks its text in every excerpt."""
    if earlier := txn.rejection_of(excerpt):
        return earlier
    _withdraw_candidates(txn, excerpt)
    draft = replace(_draft(txn, excerpt, excerpt.text), score=VERDICT_SCORE)
    return txn.save(replace(draft, trust=Trust.PENDING, state=State.REJECTED), "reject")


def forget(txn: WriteTransaction, excerpt: Excerpt) -> Outcome:
    note = "It was forgotten already." if txn.rejection_of(excerpt) else None
    reject(txn, excerpt)
    return Outcome("forgotten", replace(excerpt, state=State.FORGOTTEN), note=note)


def restore(txn: WriteTransaction, excerpt: Excerpt) -> Outcome:
    if txn.caller.is_agent:
        raise Refused("Only the person can restore history. Ask them to run this command.")
    if (rejection := txn.rejection_of(excerpt)) is None:
        return Outcome("unchanged", excerpt, note="It is live already.")
    txn.save(replace(rejection, state=State.FORGOTTEN), "restore")
    return Outcome("restored", replace(excerpt, state=State.LIVE))


def _withdraw_candidates(txn: WriteTransaction, excerpt: Excerpt) -> None:
    """Withdraw the candidates with the same text, which need no second review."""
    for each in txn.tables.memories.candidates_from(excerpt.evidence):
        if each.state is State.LIVE and each.text == excerpt.text and not txn.caller.is_agent:
            txn.save(replace(each, state=State.FORGOTTEN), WITHDRAW)


def _draft(txn: WriteTransaction, excerpt: Excerpt, text: str) -> Memory:
    draft = txn.draft(text)
    return replace(
        draft,
        kind=KINDS[excerpt.kind],
        task=None,
        evidence=excerpt.evidence,
        expires=excerpt.expires,
        provenance=replace(draft.provenance, branch=excerpt.branch, folder=excerpt.folder),
    )
