"""Review: approving, amending and rejecting proposals and agents' notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from afterword.errors import Refused
from afterword.memory import merge, published_edits, writes
from afterword.memory.edit import apply_fields
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.skills import skill_name
from afterword.memory.supersede import describe_side_effects, inherit, title_after_edit
from afterword.memory.topics import TOPICS
from afterword.memory.validation import validate_fields
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.query import Query
from afterword.recall.rank_memories import CorpusSearch
from afterword.records import Kind, Memory, Outcome, Proposal, PublishedMemory, State, Trust
from afterword.text.escaping import quoted
from afterword.text.secrets import redact
from afterword.text.statements import may_conflict, same_statement
from afterword.text.statements.contradictions import contradiction
from afterword.text.statements.reversals import find_contradicting_span
from afterword.text.titles import title_for, truncate

MAX_RELATED = 3
_COMPARED = 10
_POSTINGS = 2000
_QUOTE_LENGTH = 200
_TITLE_LENGTH = 60


def count_waiting(txn: ReadTransaction) -> int:
    """Count the proposals and all candidates, of which a short queue has only the best."""
    return txn.tables.memories.count_awaiting_review(txn.whole_project)


def approve(txn: WriteTransaction, prefix: str) -> Memory:
    """Confirm the revision that is waiting, and return the memory that it affected."""
    pending = find_reviewable(txn, prefix)
    if pending.proposal is not None:
        result = _apply_proposal(txn, pending, pending.proposal)
        txn.save(replace(pending, state=State.APPLIED, superseded_by=result.id), "approve")
        return result
    pending = merge.refresh_proposal(txn, pending)
    confirmed = replace(pending, trust=Trust.CONFIRMED, state=State.LIVE, score=None)
    if pending.trust is Trust.AGENT:
        return txn.save(confirmed, "approve")
    confirmed = _supersede_duplicate(txn, confirmed)
    return txn.save_replacing(inherit(confirmed, txn.replaced_by(confirmed)), "approve")


def approve_into(txn: WriteTransaction, prefix: str, into: str, text: str | None) -> Memory:
    """Approve a new memory as the next revision of an existing one, with `text` or its own."""
    pending, target = find_reviewable(txn, prefix), txn.find_active(into)
    if pending.proposal is not None or target.id == pending.id:
        raise Refused("Only a new memory can be merged, and only into another one.")
    if pending.project is None and target.project:
        raise Refused(
            "This is meant for all projects, and that memory is this project's alone. Give both "
            "the same scope first, or approve it by itself."
        )
    merged = apply_fields(txn, target, {"text": text or pending.text, "evidence": pending.evidence})
    merged = inherit(merged, [pending])
    txn.save(replace(pending, state=State.APPLIED, superseded_by=target.id), "approve")
    return txn.save(replace(merged, trust=Trust.CONFIRMED), "update")


def find_mergeable(txn: ReadTransaction, prefixes: Iterable[str]) -> list[Memory]:
    """Return the named proposals or notes. Raises InvalidInput or Refused unless they can merge."""
    originals = [find_reviewable(txn, prefix) for prefix in prefixes]
    for each in originals:
        if each.proposal or each.skill or (each.trust is Trust.PENDING and each.replaces):
            raise Refused(
                f"{quoted(truncate(redact(each.title), _TITLE_LENGTH))} does more than add a "
                "memory, so it cannot be merged. Decide it by itself."
            )
    return merge.validate_originals(originals)


def approve_as_one(txn: WriteTransaction, prefixes: Iterable[str], text: str | None) -> Memory:
    """Approve several as one new confirmed memory, with `text` or their joined texts."""
    originals = find_mergeable(txn, prefixes)
    text = validate_fields({"text": merge.join_texts(originals) if text is None else text})["text"]
    # A proposal was never a memory, so it is not listed among the originals.
    notes = tuple(each.id for each in originals if each.is_active)
    merged = replace(merge.draft_merge(txn, originals, text), merges=notes)
    merged = _supersede_duplicate(txn, merged)
    merged = txn.save_replacing(inherit(merged, txn.replaced_by(merged)), "merge")
    for each in originals:
        if not each.is_active:
            txn.save(replace(each, state=State.APPLIED, superseded_by=merged.id), "approve")
    return merged


def amend(
    txn: WriteTransaction, prefix: str, fields: Mapping[str, Any], more_tags: Sequence[str]
) -> Memory:
    """Edit a proposal, which stays pending, or a note, which a person's edit confirms."""
    memory = find_reviewable(txn, prefix)
    if memory.proposal and memory.proposal.action != "update":
        raise Refused(
            f"A proposal to {memory.proposal.action} a memory has nothing to edit. "
            "Approve or reject it."
        )
    if memory.trust is Trust.AGENT:
        memory = approve(txn, prefix)
    tags = list(dict.fromkeys([*fields.get("tags", memory.tags), *more_tags]))
    writes.update(txn, memory, {**fields, **validate_fields({"tags": tags if more_tags else None})})
    return txn.find_memory(memory.id)


def suggest(txn: WriteTransaction, fields: Mapping[str, Any], *, skill: bool) -> Outcome:
    """Propose a new memory, even if the caller could have stored it without approval."""
    if not skill and (existing := writes.duplicate_of(txn, fields)):
        return Outcome("duplicate", existing)
    memory = apply_fields(txn, txn.draft(fields["text"]), fields)
    if skill:
        memory = replace(memory, kind=Kind.PROCEDURE, skill=skill_name(memory))
    return txn.propose(memory, "it was only suggested")


def related_memories(txn: ReadTransaction, pending: Memory) -> list[Memory]:
    """Return the live memories on the same subject, first those that it contradicts."""
    sizes, query = txn.tables.memories.sizes(txn.view), Query.of(pending.text, None)
    # One on the same subject shares the rare terms, and their posting lists are short.
    found = CorpusSearch(txn.tables, "memory", sizes, query, postings=_POSTINGS).ranked(_COMPARED)
    related = [
        memory
        for memory in (each.record for each in found)
        if isinstance(memory, Memory)
        and memory.id not in (pending.id, *pending.merges)
        and (may_conflict(memory.text, pending.text) or same_statement(memory.text, pending.text))
    ]
    return sorted(related, key=lambda x: not conflicts_with(pending, x.text))[:MAX_RELATED]


def conflicts_with(pending: Memory, text: str) -> bool:
    return bool(contradiction(text, pending.text) or find_contradicting_span(pending.text, text))


def approval_side_effects(txn: ReadTransaction, pending: Memory) -> list[str]:
    """Describe the side effects of approving it, such as an inherited pin."""
    if pending.trust is not Trust.PENDING:
        return []
    successor = pending if pending.proposal else _supersede_duplicate(txn, pending)
    return describe_side_effects(successor, txn.replaced_by(successor))


def reject(txn: WriteTransaction, prefix: str) -> Memory:
    return txn.retire(find_reviewable(txn, prefix), State.REJECTED, "reject")[0]


def affected_revisions(txn: ReadTransaction, pending: Memory) -> dict[str, str]:
    """Map id to revision for it, and for the visible memories that approving it would change."""
    ids = [pending.proposal.target] if pending.proposal else []
    others = map(txn.tables.memories.get, [*ids, *pending.replaces])
    concerned = [pending, *(x for x in others if x and txn.whole_project.covers(x))]
    return {each.id: each.revision for each in concerned}


def describe_effect(txn: ReadTransaction, pending: Memory) -> str:
    """Describe in one line what approving would do, with enough detail to judge it."""
    proposal = pending.proposal
    if proposal is None:
        pinned = "pinned " if pending.pinned else ""
        steps = [f"Adds a {pinned}{pending.scope} {pending.kind}"]
        if pending.skill:
            steps.append(f"writes the skill {pending.skill}")
    elif proposal.action == "update":
        changes = (_describe_change(txn, name, pending) for name in proposal.fields)
        steps = [f"Changes {_describe_memory(txn, proposal.target)}", *filter(None, changes)]
    else:
        # The proposal shows the text that its target had then.
        target = txn.tables.memories.get(proposal.target)
        is_reworded = target is not None and target.text != pending.text
        name = _describe_memory(txn, proposal.target) if is_reworded else None
        steps = [f"{proposal.action.capitalize()}s {name or txn.tables.short_id(proposal.target)}"]
    line = "; ".join(steps + [f"replaces {_describe_memory(txn, old)}" for old in pending.replaces])
    return (
        f"{line}. {' '.join(side_effects)}"
        if (side_effects := approval_side_effects(txn, pending))
        else line
    )


def _describe_memory(txn: ReadTransaction, memory_id: str) -> str:
    if memory_id in TOPICS:
        return memory_id
    memory = txn.get(memory_id)
    text = quoted(truncate(redact(memory.text), _QUOTE_LENGTH)) if memory else ""
    owner = "the team's " if isinstance(memory, PublishedMemory) else ""
    return f"{owner}{txn.tables.short_id(memory_id)} {text}".strip()


def _describe_change(txn: ReadTransaction, name: str, pending: Memory) -> str | None:
    value = getattr(pending, name)
    if name in ("supersedes", "merges", "task") or (
        name == "title" and value == title_for(pending.text)
    ):
        return None
    if name == "project":
        return f"makes it {pending.scope}"
    if name == "text":
        return "gives it this text"
    if name == "parent" and value:
        return f"puts it under {_describe_memory(txn, value)}"
    shown = ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return f"sets {name} to {quoted(shown)}"


def find_reviewable(txn: ReadTransaction, prefix: str) -> Memory:
    """Find a proposal or an unreviewed note. Raises Refused for any other record."""
    memory = txn.find_memory(prefix)
    if memory.state not in (State.LIVE, State.HELD):
        raise txn.inactive_error(memory)
    if memory.trust is Trust.CONFIRMED:
        raise Refused(
            f"{txn.short_id(memory)} is confirmed already. `afterword forget` removes it."
        )
    return memory


def _supersede_duplicate(txn: ReadTransaction, memory: Memory) -> Memory:
    """Return `memory` set to supersede an active memory with identical text, if there is one."""
    for duplicate in txn.tables.memories.with_text(memory.text):
        is_other = duplicate.is_active and duplicate.id not in memory.merges
        if is_other and duplicate.project == memory.project and not memory.supersedes:
            return replace(memory, supersedes=duplicate.id)
    return memory


def _apply_proposal(txn: WriteTransaction, pending: Memory, proposal: Proposal) -> Memory:
    # A proposal to make a memory personal is reviewed from any project.
    target = txn.tables.memories.get(proposal.target)
    if target is None and pending.corrects:
        # The person may have corrected it since, and that edit must survive.
        target = txn.current_version(pending.corrects.name)
        if target is None:
            return published_edits.approve(txn, pending, proposal)
    if target is None:
        raise Refused("The memory that this is about is not in the library. Reject the proposal.")
    if proposal.action == "forget":
        return txn.save(replace(target, state=State.FORGOTTEN), "forget")
    if proposal.action == "restore":
        return txn.save(_confirm(writes.revived(target), pending), "restore")
    if not target.is_active:
        raise Refused(f"{txn.inactive_error(target)} Or reject this proposal.")
    # Only the proposed fields change, so the person's other edits since then survive.
    values = {name: getattr(pending, name) for name in proposal.fields}
    if "project" in values:
        values["derived_from"] = pending.derived_from
    if "text" in values:
        values = {
            "title": title_after_edit(target, pending.text),
            **values,
            "updated": pending.updated,
        }
    updated = _confirm(replace(target, **values), pending)
    if updated.replaces == target.replaces:
        return txn.save(updated, "update")
    return txn.save_replacing(inherit(updated, txn.replaced_by(updated)), "update")


def _confirm(memory: Memory, reviewed: Memory) -> Memory:
    """Return `memory` as confirmed. Raises Refused if its text is not the one that was reviewed.

    An agent can reword its note while a proposal about it is pending.
    """
    is_reworded = (memory.title, memory.text) != (reviewed.title, reviewed.text)
    if is_reworded and memory.trust is not Trust.CONFIRMED:
        raise Refused("The note was reworded after this was proposed. Reject the proposal.")
    return replace(memory, trust=Trust.CONFIRMED)
