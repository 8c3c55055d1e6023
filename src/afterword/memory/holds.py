"""Settles held memories."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from afterword.errors import InvalidInput, Refused
from afterword.memory import writes
from afterword.memory.edit import edited
from afterword.memory.permissions import NeedsApproval, steers_every_session
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory, Outcome, Placement, State, Trust
from afterword.text.similarity import canonical


def place(
    txn: WriteTransaction,
    held: Memory,
    placement: Placement,
    targets: Sequence[str],
    fields: Mapping[str, Any],
) -> Outcome:
    if held.state is not State.HELD:
        return _settled_already(txn, held)
    if placement is not Placement.DISTINCT and not targets:
        raise InvalidInput(f"To {placement}, give the id of the similar memory as the target.")
    if placement in (Placement.UPDATE, Placement.ATTACH) and len(targets) > 1:
        raise InvalidInput(f"To {placement}, give one target.")
    txn = _continuing(txn, held)
    if placement is Placement.ATTACH:
        fields = {**fields, "parent": targets[0]}
    if held.trust is Trust.CONFIRMED and txn.caller.is_agent:
        return _place_persons_words(txn, held, placement, targets, fields)
    if placement is Placement.UPDATE:
        # The other fields are for the target alone: the spent hold must not gain a wider reach.
        words = {name: fields[name] for name in fields.keys() & {"text", "title"}}
        return _pour_into(txn, edited(txn, held, words), targets[0], fields)
    if placement is Placement.MERGE:
        if "text" not in fields:
            raise InvalidInput("To merge, give the text that combines the memories.")
        fields = {**fields, "merges": targets}
    trust = held.trust if txn.caller.is_agent else Trust.CONFIRMED
    placed = replace(edited(txn, held, fields), state=State.LIVE, trust=trust)
    outcome = writes.store(txn, placed, "place")
    if outcome.id != held.id:
        # The same had been proposed before, so the hold is not needed.
        txn.save(replace(held, state=State.APPLIED, superseded_by=outcome.id), "place")
    return outcome


def release(txn: WriteTransaction) -> None:
    """Store the holds of the caller's session as they are."""
    for held in of_session(txn):
        # If `strict` came on meanwhile, the hold runs out by itself and then waits for review.
        with suppress(NeedsApproval):
            _continuing(txn, held).save(replace(held, state=State.LIVE), "place")


def of_session(txn: ReadTransaction) -> list[Memory]:
    held = txn.tables.memories.held()
    return [each for each in held if each.provenance.session == txn.caller.session]


def settle_by_repeating(txn: WriteTransaction, fields: Mapping[str, Any]) -> Outcome | None:
    """Saying a held text again settles it: for a person always, for an agent if it adds a place."""
    held = writes.duplicate_of(txn, fields)
    if held is None or held.state is not State.HELD:
        return None
    if txn.caller.is_agent and not any(map(fields.get, ("parent", "supersedes"))):
        return None
    return place(txn, held, Placement.DISTINCT, (), fields)


def _continuing(txn: WriteTransaction, held: Memory) -> WriteTransaction:
    """Settling belongs to the change that made the hold, so one `undo` takes back both."""
    *_, first = txn.tables.log.standing_entries(held.id)
    return replace(txn, stamp=replace(txn.stamp, change=first.change))


def _settled_already(txn: WriteTransaction, memory: Memory) -> Outcome:
    if memory.state is State.APPLIED and memory.superseded_by:
        memory = txn.find_memory(memory.superseded_by)
    if not memory.is_active:
        raise txn.not_active(memory)
    return Outcome("unchanged", memory, note="It is no longer held: it has been stored as shown.")


def _pour_into(
    txn: WriteTransaction, held: Memory, target_id: str, fields: Mapping[str, Any]
) -> Outcome:
    target = txn.find_active(target_id)
    if target.id == held.id:
        raise Refused("The target must be the older memory, not the held one.")
    outcome = writes.update(txn, target, {**fields, "text": held.text, "title": held.title})
    txn.save(replace(held, state=State.APPLIED, superseded_by=target.id), "place")
    return outcome


def _place_persons_words(
    txn: WriteTransaction,
    held: Memory,
    placement: Placement,
    targets: Sequence[str],
    fields: Mapping[str, Any],
) -> Outcome:
    rewords = canonical(fields.get("text", held.text)) != canonical(held.text)
    if rewords or placement is Placement.MERGE:
        raise Refused(
            "These are the person's own words and stay as they are. Place them without a text, "
            "by update, attach or distinct."
        )
    if placement is Placement.UPDATE:
        fields = {**fields, "supersedes": targets[0]}
    wanted = edited(txn, held, fields)
    steers = steers_every_session(wanted)
    words = writes.as_said(held, replace(wanted, kind=held.kind) if steers else wanted)
    outcome = writes.store(txn, replace(words, state=State.LIVE), "place")
    if steers and isinstance(outcome.record, Memory):
        reach = {name: fields[name] for name in fields.keys() & {"kind", "personal", "pinned"}}
        proposal = writes.update(txn, outcome.record, reach)
        return replace(outcome, note=f"Its wider reach is only proposed. {proposal.note}")
    return outcome
