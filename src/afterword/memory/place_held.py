"""Places a held memory: updates, merges with or attaches to a similar one, or keeps it distinct."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from afterword.errors import InvalidInput, Refused
from afterword.memory import writes
from afterword.memory.edit import apply_fields
from afterword.memory.holds import join_original_change
from afterword.memory.permissions import affects_every_session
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
    """Place a held memory: update, merge with or attach to `targets`, or keep it distinct."""
    if held.state is not State.HELD:
        return _already_placed(txn, held)
    if placement is not Placement.DISTINCT and not targets:
        raise InvalidInput(f"To {placement}, give the id of the similar memory as the target.")
    if placement in (Placement.UPDATE, Placement.ATTACH) and len(targets) > 1:
        raise InvalidInput(f"To {placement}, give one target.")
    txn = join_original_change(txn, held)
    if placement is Placement.ATTACH:
        fields = {**fields, "parent": targets[0]}
    if held.trust is Trust.CONFIRMED and txn.caller.is_agent:
        return _place_confirmed(txn, held, placement, targets, fields)
    if placement is Placement.UPDATE:
        # The other fields apply only to the target: the applied hold must not get a wider scope.
        text_fields = {name: fields[name] for name in fields.keys() & {"text", "title"}}
        return _update_target(txn, apply_fields(txn, held, text_fields), targets[0], fields)
    if placement is Placement.MERGE:
        if "text" not in fields:
            raise InvalidInput("To merge, give the text that combines the memories.")
        fields = {**fields, "merges": targets}
    trust = held.trust if txn.caller.is_agent else Trust.CONFIRMED
    placed = replace(apply_fields(txn, held, fields), state=State.LIVE, trust=trust)
    outcome = writes.store(txn, placed, "place")
    if outcome.id != held.id:
        # An identical proposal already exists, so the hold is not needed.
        txn.save(replace(held, state=State.APPLIED, superseded_by=outcome.id), "place")
    return outcome


def place_if_repeated(txn: WriteTransaction, fields: Mapping[str, Any]) -> Outcome | None:
    """Place a held memory whose text is remembered again. None if that does not apply.

    A person's repeat always places it, and an agent's only if it gives `parent` or `supersedes`.
    """
    held = writes.duplicate_of(txn, fields)
    if held is None or held.state is not State.HELD:
        return None
    if txn.caller.is_agent and not any(map(fields.get, ("parent", "supersedes"))):
        return None
    return place(txn, held, Placement.DISTINCT, (), fields)


def _already_placed(txn: WriteTransaction, memory: Memory) -> Outcome:
    if memory.state is State.APPLIED and memory.superseded_by:
        memory = txn.find_memory(memory.superseded_by)
    if not memory.is_active:
        raise txn.inactive_error(memory)
    return Outcome("unchanged", memory, note="It is no longer held: it has been stored as shown.")


def _update_target(
    txn: WriteTransaction, held: Memory, target_id: str, fields: Mapping[str, Any]
) -> Outcome:
    target = txn.find_active(target_id)
    if target.id == held.id:
        raise Refused("The target must be the older memory, not the held one.")
    outcome = writes.update(txn, target, {**fields, "text": held.text, "title": held.title})
    txn.save(replace(held, state=State.APPLIED, superseded_by=target.id), "place")
    return outcome


def _place_confirmed(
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
    requested = apply_fields(txn, held, fields)
    steers = affects_every_session(requested)
    confirmed = writes.confirm_quote(
        held, replace(requested, kind=held.kind) if steers else requested
    )
    outcome = writes.store(txn, replace(confirmed, state=State.LIVE), "place")
    if steers and isinstance(outcome.record, Memory):
        scope_fields = {
            name: fields[name] for name in fields.keys() & {"kind", "personal", "pinned"}
        }
        proposal = writes.update(txn, outcome.record, scope_fields)
        return replace(outcome, note=f"Its wider reach is only proposed. {proposal.note}")
    return outcome
