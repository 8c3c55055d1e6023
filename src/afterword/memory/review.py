"""A person's verdict on proposals and on agents' notes."""

from dataclasses import replace

from afterword.errors import Refused
from afterword.memory import writes
from afterword.memory.change import Change
from afterword.memory.lookup import Access
from afterword.records import Memory, Proposal, State, Trust
from afterword.text.display import quoted, shortened, title_for
from afterword.text.secrets import redact

_QUOTE_LENGTH = 200


def approve(change: Change, prefix: str) -> Memory:
    """Confirm the revision that is waiting, and return the memory that it affected."""
    waiting = _reviewable(change, prefix)
    if waiting.proposal is not None:
        result = _carry_out(change, waiting, waiting.proposal)
        change.save(replace(waiting, state=State.APPLIED, superseded_by=result.id), "approve")
        return result
    confirmed = replace(waiting, trust=Trust.CONFIRMED, state=State.LIVE)
    if waiting.trust is Trust.AGENT:
        return change.save(confirmed, "approve")
    for twin in change.tables.memories.with_text(waiting.text):
        if twin.is_active and twin.project == waiting.project and not confirmed.supersedes:
            confirmed = replace(confirmed, supersedes=twin.id)
    return change.save_replacing(confirmed, "approve")


def reject(change: Change, prefix: str) -> Memory:
    return change.save(replace(_reviewable(change, prefix), state=State.REJECTED), "reject")


def effect(access: Access, waiting: Memory) -> str:
    """What approving would do, with all that the person needs to judge it."""
    proposal = waiting.proposal
    if proposal is None:
        reach = f"{'pinned ' * waiting.pinned}{waiting.scope} {waiting.kind}"
        steps = [f"Adds a {reach}"]
    elif proposal.action == "update":
        changes = (_change_text(access, name, waiting) for name in proposal.fields)
        steps = [f"Changes {_named(access, proposal.target)}", *filter(None, changes)]
    else:
        steps = [f"{proposal.action.capitalize()}s {access.tables.short_id(proposal.target)}"]
    return "; ".join(steps + [f"replaces {_named(access, old)}" for old in waiting.replaces])


def _named(access: Access, memory_id: str) -> str:
    memory = access.tables.memories.get(memory_id)
    text = quoted(shortened(redact(memory.text), _QUOTE_LENGTH)) if memory else ""
    return f"{access.tables.short_id(memory_id)} {text}".strip()


def _change_text(access: Access, name: str, waiting: Memory) -> str | None:
    value = getattr(waiting, name)
    if name in ("supersedes", "merges", "task") or (
        name == "title" and value == title_for(waiting.text)
    ):
        return None
    if name == "project":
        return f"makes it {waiting.scope}"
    if name == "text":
        return "gives it this text"
    if name == "parent" and value:
        return f"puts it under {_named(access, value)}"
    return f"sets {name} to {quoted(', '.join(value) if isinstance(value, tuple) else str(value))}"


def _reviewable(change: Change, prefix: str) -> Memory:
    memory = change.find_memory(prefix)
    if memory.state not in (State.LIVE, State.HELD):
        raise change.not_active(memory)
    if memory.trust is Trust.CONFIRMED:
        raise Refused(
            f"{change.short_id(memory)} is confirmed already. `afterword forget` removes it."
        )
    return memory


def _carry_out(change: Change, waiting: Memory, proposal: Proposal) -> Memory:
    # A proposal to make a memory personal is reviewed from any project.
    target = change.tables.memories.get(proposal.target)
    if target is None:
        raise Refused("The memory that this is about is not in the library. Reject the proposal.")
    if proposal.action == "forget":
        return change.save(replace(target, state=State.FORGOTTEN), "forget")
    if proposal.action == "restore":
        return change.save(_confirmed(writes.revived(target), waiting), "restore")
    if not target.is_active:
        raise Refused(f"{change.not_active(target)} Or reject this proposal.")
    # Only the proposed fields change, so the person's other edits since then survive.
    values = {name: getattr(waiting, name) for name in proposal.fields}
    if "text" in values:
        values["updated"] = waiting.updated
    wanted = _confirmed(replace(target, **values), waiting)
    save = change.save_replacing if wanted.replaces != target.replaces else change.save
    return save(wanted, "update")


def _confirmed(memory: Memory, reviewed: Memory) -> Memory:
    """An agent can reword its note while a proposal about it waits. Nobody has read those words."""
    is_reworded = (memory.title, memory.text) != (reviewed.title, reviewed.text)
    if is_reworded and memory.trust is not Trust.CONFIRMED:
        raise Refused("The note was reworded after this was proposed. Reject the proposal.")
    return replace(memory, trust=Trust.CONFIRMED)
