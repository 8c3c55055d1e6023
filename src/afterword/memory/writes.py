"""The basic writes: remember, update, forget and restore."""

from collections.abc import Mapping, Sequence
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from typing import Any

from afterword.errors import Refused
from afterword.memory.edit import apply_fields
from afterword.memory.holds import must_hold
from afterword.memory.permissions import NeedsApproval, affects_every_session, quotes_person
from afterword.memory.supersede import describe_side_effects, inherit
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.hits import build_hits
from afterword.recall.query import Query
from afterword.recall.search import similar_memories
from afterword.records import (
    DERIVED_FIELDS,
    Importance,
    Kind,
    Memory,
    Message,
    Outcome,
    State,
    Trust,
)

MAX_SIMILAR = 3
_STILL_UNREVIEWED = "It is unreviewed, and takes effect only when you keep it."
_DERIVED = (*DERIVED_FIELDS, "updated", "trust", "derived_from", "quote")


def remember(
    txn: WriteTransaction, fields: Mapping[str, Any], query: Query, *, hold: bool = False
) -> Outcome:
    """Store a new memory. With `hold`, it is held until the assistant places it."""
    if existing := duplicate_of(txn, fields):
        return _handle_duplicate(txn, existing, fields)
    memory = apply_fields(txn, txn.draft(fields["text"]), fields)
    is_quote = txn.caller.is_agent and quotes_person(txn, memory.text)
    if is_quote and not affects_every_session(memory):
        memory = confirm_quote(txn.draft(memory.text), memory)
    side_effects: list[str] = []
    if not txn.caller.is_agent:
        memory, side_effects = _inherit_from_replaced(txn, memory, fields)
    nearby = similar_memories(txn.tables, txn.view, query)
    linked_ids = (memory.parent, *memory.replaces)
    similar = build_hits(txn.tables, [each for each in nearby if each.record.id not in linked_ids])
    if hold or must_hold(txn, memory, similar):
        memory = replace(memory, state=State.HELD)
    outcome = store(txn, memory, "remember")
    note = outcome.note or " ".join(side_effects) or None
    return replace(outcome, similar=tuple(similar[:MAX_SIMILAR]), note=note)


def _inherit_from_replaced(
    txn: WriteTransaction, memory: Memory, fields: Mapping[str, Any]
) -> tuple[Memory, list[str]]:
    """Inherit from the replaced memories, except for explicit fields, and describe the effects."""
    explicit = {name: fields[name] for name in fields.keys() & {"kind", "pinned"}}
    replaced = [replace(each, **explicit) for each in txn.replaced_by(memory)]
    return inherit(memory, replaced), describe_side_effects(memory, replaced)


def confirm_quote(quote: Memory, requested: Memory) -> Memory:
    """Return the person's `quote` as confirmed, with only its classification from `requested`."""
    return replace(
        quote,
        trust=Trust.CONFIRMED,
        kind=requested.kind,
        importance=requested.importance,
        parent=requested.parent,
        supersedes=requested.supersedes,
    )


def store(txn: WriteTransaction, memory: Memory, action: str) -> Outcome:
    """Save a new or held memory, or as much of that as the caller may, and propose the rest."""
    try:
        with txn.tables.savepoint():
            saved = txn.save_replacing(memory, action)
    except NeedsApproval as reason:
        if memory.trust is not Trust.CONFIRMED:
            return txn.propose(memory, str(reason))
        # The person's text is stored in any case. Only superseding the older memory needs approval.
        saved = txn.save(replace(memory, supersedes=None), action)
        proposal = txn.propose_change("update", memory, str(reason), ("supersedes",))
        return Outcome("stored", saved, note=f"The older memory stays for now. {proposal.note}")
    return Outcome("held" if saved.state is State.HELD else "stored", saved)


def update(txn: WriteTransaction, memory: Memory, fields: Mapping[str, Any]) -> Outcome:
    if memory.state not in (State.LIVE, State.HELD):
        raise txn.inactive_error(memory)
    return revise(txn, memory, apply_fields(txn, memory, fields), "update")


def revise(txn: WriteTransaction, memory: Memory, updated: Memory, action: str) -> Outcome:
    """Save `updated` as the next revision of `memory`, or propose it if the caller may not."""
    changed = tuple(
        each.name
        for each in dataclass_fields(Memory)
        if each.name not in _DERIVED and getattr(updated, each.name) != getattr(memory, each.name)
    )
    if not changed:
        return Outcome("unchanged", memory)
    if memory.trust is Trust.PENDING:
        # A person may edit a proposal. It takes effect only when they approve it.
        if proposal := memory.proposal:
            all_changed = tuple(dict.fromkeys(proposal.fields + changed))
            updated = replace(updated, proposal=replace(proposal, fields=all_changed))
        return Outcome("updated", txn.save(updated, action), note=_STILL_UNREVIEWED)
    if not txn.caller.is_agent:
        updated = replace(updated, trust=Trust.CONFIRMED)
    # Only newly named memories are replaced: an earlier one may have been restored since.
    save = txn.save_replacing if updated.replaces != memory.replaces else txn.save
    try:
        with txn.tables.savepoint():
            return Outcome("updated", save(updated, action))
    except NeedsApproval as reason:
        return txn.propose_change("update", updated, str(reason), changed)


def forget(txn: WriteTransaction, prefix: str) -> Outcome:
    record = txn.find(prefix)
    if record.state is State.FORGOTTEN:
        return Outcome("forgotten", record, note="It was forgotten already.")
    if record.state not in (State.LIVE, State.HELD, State.SUPERSEDED):
        raise txn.inactive_error(record)
    if isinstance(record, Message):
        forget_messages(txn, [record.id])
        return Outcome("forgotten", replace(record, state=State.FORGOTTEN))
    try:
        with txn.tables.savepoint():
            forgotten, duplicates = txn.retire(record, State.FORGOTTEN, "forget")
            note = "Unreviewed copies of it were forgotten too." if duplicates else None
            if record.asks_removal:
                note = "That was only a request to remove a memory. The memory itself stays."
            return Outcome("forgotten", forgotten, note=note)
    except NeedsApproval as reason:
        return txn.propose_change("forget", record, str(reason))


def forget_messages(txn: WriteTransaction, ids: Sequence[str]) -> None:
    """Forget the messages, and withdraw the candidates and notes that have no other evidence."""
    txn.tables.messages.set_state(ids, State.FORGOTTEN, "forget", txn.stamp)
    for candidate in txn.tables.memories.derived_from(ids):
        if not txn.evidence(candidate):
            withdraw(txn, candidate.id, "forget")
    for hand_off in txn.tables.memories.hand_offs_of(ids):
        withdraw(txn, hand_off.id, "forget")


def withdraw(txn: WriteTransaction, memory_id: str, action: str) -> bool:
    """Forget a live note whose source has gone, and return whether it was live."""
    note = txn.tables.memories.get(memory_id)
    if note is None or note.state is not State.LIVE:
        return False
    txn.save(replace(note, state=State.FORGOTTEN), action)
    revive_replaced(txn, note, action)
    return True


def revive_replaced(txn: WriteTransaction, note: Memory, action: str) -> None:
    """Restore the agents' notes that a withdrawn one replaced, unless their source has gone too."""
    for old in filter(None, map(txn.tables.memories.get, note.replaces)):
        states = {state for state, _ in txn.tables.messages.known(old.evidence).values()}
        is_replaced = old.state is State.SUPERSEDED and old.superseded_by == note.id
        has_source = not (old.is_distilled and State.FORGOTTEN in states)
        if is_replaced and has_source and old.trust is not Trust.CONFIRMED and not old.is_hand_off:
            txn.save(replace(old, state=State.LIVE, superseded_by=None), action)


def restore(txn: WriteTransaction, prefix: str) -> Outcome:
    record = txn.find(prefix)
    if record.state in (State.PURGED, State.APPLIED):
        raise txn.inactive_error(record)
    if isinstance(record, Message):
        if txn.caller.is_agent:
            raise Refused("Only the person can restore history. Ask them to run this command.")
        if record.state is State.LIVE:
            return Outcome("unchanged", record, note="It is live already.")
        return Outcome("restored", txn.set_message_state([record], State.LIVE, "restore")[0])
    if record.state in (State.LIVE, State.HELD) and not record.is_expired:
        return Outcome("unchanged", record, note="It is live already.")
    try:
        with txn.tables.savepoint():
            note = _STILL_UNREVIEWED if record.trust is Trust.PENDING else None
            return Outcome("restored", txn.save(revived(record), "restore"), note=note)
    except NeedsApproval as reason:
        return txn.propose_change("restore", record, str(reason))


def revived(memory: Memory) -> Memory:
    """Return `memory` as live again, without its expiry if that has passed."""
    expires = None if memory.is_expired else memory.expires
    return replace(memory, state=State.LIVE, superseded_by=None, expires=expires)


def duplicate_of(txn: WriteTransaction, fields: Mapping[str, Any]) -> Memory | None:
    """Return the active memory with exactly this text, in the scope of the new one."""
    for memory in txn.tables.memories.with_text(fields["text"]):
        applies = memory.project is None if fields.get("personal") else txn.view.covers(memory)
        is_hidden = txn.caller.is_agent and txn.view.strict and memory.trust is Trust.AGENT
        if applies and memory.is_active and not memory.is_expired and not is_hidden:
            return memory
    return None


def _handle_duplicate(
    txn: WriteTransaction, existing: Memory, fields: Mapping[str, Any]
) -> Outcome:
    """Handle a duplicate write. It adds no memory, but may confirm the old one or add fields."""
    requested = fields
    if txn.caller.is_agent:
        fields = {name: fields[name] for name in fields.keys() & {"supersedes", "merges"}}
    else:
        fields = _additive_fields(existing, fields)
        if existing.trust is not Trust.CONFIRMED:
            confirmed = replace(existing, trust=Trust.CONFIRMED, state=State.LIVE)
            existing = txn.save(confirmed, "approve")
    result = update(txn, existing, fields)
    if result.status == "pending":
        return result
    if result.record.state is State.HELD and txn.caller.is_agent:
        nearby = similar_memories(txn.tables, txn.view, Query.of(existing.text, None))
        return Outcome("held", result.record, tuple(build_hits(txn.tables, nearby[:MAX_SIMILAR])))
    assert isinstance(result.record, Memory)
    note = None if txn.caller.is_agent else _duplicate_note(existing, result.record, requested)
    return Outcome("duplicate", result.record, note=note)


def _additive_fields(existing: Memory, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that only add to `existing`, since a form also sends its defaults."""
    added = {name: x for name, x in fields.items() if x and name not in ("text", "personal")}
    for name in added.keys() & {"tags", "triggers"}:
        added[name] = tuple(dict.fromkeys(getattr(existing, name) + added[name]))
    if existing.kind is not Kind.FACT and added.get("kind") is not Kind.RULE:
        added.pop("kind", None)
    if added.get("importance") is Importance.NORMAL:
        del added["importance"]
    if existing.project is None and not fields.get("personal"):
        # A write for one project must not change a personal memory, which all projects share.
        return {name: added[name] for name in added.keys() & {"supersedes", "merges"}}
    return added


def _duplicate_note(before: Memory, after: Memory, requested: Mapping[str, Any]) -> str | None:
    changed = [f"Its kind is now {after.kind}."] if after.kind is not before.kind else []
    if after.pinned != before.pinned:
        changed.append("It is now pinned.")
    if after.tags != before.tags:
        changed.append(f"Its tags are now {', '.join(after.tags)}.")
    is_as_requested = (
        requested.get("kind", after.kind) is after.kind
        and requested.get("pinned", after.pinned) == after.pinned
        and set(requested.get("tags", ())) <= set(after.tags)
    )
    pinned = "pinned " if after.pinned else ""
    unchanged_note = f"It stays a {pinned}{after.scope} {after.kind}. Edit it to change that."
    return " ".join(changed if is_as_requested else [*changed, unchanged_note]) or None
