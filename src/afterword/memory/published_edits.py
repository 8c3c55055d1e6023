"""Corrects or revokes a teammate's published memory, by a memory that stands in for it."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Literal

from afterword.errors import Refused
from afterword.memory.edit import apply_fields
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.sources.portable_versions import own_version
from afterword.records import (
    Correction,
    Memory,
    Outcome,
    Proposal,
    PublishedMemory,
    Record,
    State,
    Trust,
)

_CONTENT_FIELDS = ("title", "text", "kind", "tags", "triggers", "anchors", "expires")
_OWN_FIELDS = ("pinned", "importance", "parent", "ref", "supersedes", "merges")


def correct(
    txn: WriteTransaction, published: PublishedMemory, fields: Mapping[str, Any]
) -> Outcome:
    """Store the published memory with `fields` changed, or for an agent propose that."""
    if fields.get("personal"):
        raise Refused("A team's memory cannot be made personal. Remember its text with --personal.")
    copy = _copy(txn, published)
    edited = apply_fields(txn, copy, fields)
    names = (*_CONTENT_FIELDS, *_OWN_FIELDS)
    if not (changed := tuple(x for x in names if getattr(edited, x) != getattr(copy, x))):
        return Outcome("unchanged", published)
    if txn.caller.is_agent:
        return _propose(txn, edited, Proposal("update", published.id, changed))
    return Outcome("updated", _save(txn, edited, "update", changed), note=_note(published))


def revoke(txn: WriteTransaction, published: PublishedMemory) -> Outcome:
    """Stop recalling the published memory, or for an agent propose that."""
    copy = _copy(txn, published)
    if txn.caller.is_agent:
        return _propose(txn, copy, Proposal("forget", published.id))
    return Outcome("forgotten", _save(txn, copy, "forget"), note=_note(published))


def approve(txn: WriteTransaction, pending: Memory, proposal: Proposal) -> Memory:
    """Apply an agent's proposal about a published memory. Raises Refused if that has changed."""
    assert pending.corrects
    lineages = txn.tables.published.lineages_of(pending.corrects.name, txn.view)
    if lineages and all({*x.heads} != {*pending.corrects.revisions} for x in lineages):
        raise Refused("The team changed that memory after this was proposed. Reject the proposal.")
    memory = replace(pending, id=txn.draft(pending.text).id, proposal=None)
    action: Literal["update", "forget"] = "forget" if proposal.action == "forget" else "update"
    return _save(txn, memory, action, proposal.fields)


def before_proposal(pending: Memory, target: Record | None) -> Memory | None:
    """Return a proposal's target as a memory, to compare the two."""
    if isinstance(target, PublishedMemory):
        return replace(pending, **{name: getattr(target, name) for name in _CONTENT_FIELDS})
    return target if isinstance(target, Memory) else None


def with_warning(txn: WriteTransaction, outcome: Outcome) -> Outcome:
    """Add a note to the edit of a memory that a teammate has changed since it was published."""
    if not isinstance(outcome.record, Memory) or txn.view.is_current(outcome.record):
        return outcome
    settle = f"afterword portable settle {txn.short_id(outcome.record)}"
    return replace(outcome, note=f"A teammate has changed it too. `{settle}` shows both versions.")


def _copy(txn: WriteTransaction, published: PublishedMemory) -> Memory:
    if txn.view.project is None:
        raise Refused("A team's memory can only be changed from within a project.")
    return replace(
        txn.draft(published.text),
        **{name: getattr(published, name) for name in _CONTENT_FIELDS},
        task=None,
        updated=published.time,
        corrects=Correction(published.name, txn.tables.published.heads_of(published.id)),
    )


def _propose(txn: WriteTransaction, memory: Memory, proposal: Proposal) -> Outcome:
    reason = "it would change a memory that the team published"
    return txn.propose(replace(memory, proposal=proposal), reason)


def _save(
    txn: WriteTransaction,
    memory: Memory,
    action: Literal["update", "forget"],
    changed: tuple[str, ...] = (),
) -> Memory:
    """Save it as the next revision of the project's outdated version, if it has one."""
    assert memory.corrects
    own = own_version(txn.tables, memory.project, memory.corrects.name)
    shared_id = _correction_id(memory.corrects.name)
    if own and own.project == memory.project and own.state is not State.PURGED:
        names = (*_CONTENT_FIELDS, *changed, "updated", "corrects")
        memory = replace(own, **{x: getattr(memory, x) for x in names}, superseded_by=None)
    elif txn.tables.memories.get(shared_id) is None:
        memory = replace(memory, id=shared_id)
    state = State.FORGOTTEN if action == "forget" else State.LIVE
    save = txn.save_replacing if {"supersedes", "merges"} & {*changed} else txn.save
    return save(replace(memory, trust=Trust.CONFIRMED, state=state), action)


def _correction_id(name: str) -> str:
    """The same on all devices, so that sync makes two corrections a conflict of one memory."""
    return hashlib.sha256(f"correction of {name}".encode()).hexdigest()[:32]


def _note(published: PublishedMemory) -> str:
    folder = PurePath(published.ref).parents[2]
    return (
        "This was the team's memory. The change holds for you now, and for the team once you "
        f"commit what `afterword portable publish` writes to {folder}."
    )
