"""A person's verdict on proposals and on agents' notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from afterword.errors import Refused
from afterword.memory import merge, writes
from afterword.memory.edit import edited
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.skills import skill_name
from afterword.memory.supersede import consequences, inheriting, title_after
from afterword.memory.topics import TOPICS
from afterword.memory.validation import checked
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.query import Query
from afterword.recall.search import search_memories
from afterword.records import Kind, Memory, Outcome, Proposal, State, Trust
from afterword.text.display import quoted, shortened, title_for
from afterword.text.secrets import redact
from afterword.text.statements import may_conflict, same_statement
from afterword.text.statements.contradictions import contradiction
from afterword.text.statements.reversals import objection

MAX_RIVALS = 3
_QUOTE_LENGTH = 200
_TITLE_LENGTH = 60


def approve(txn: WriteTransaction, prefix: str) -> Memory:
    """Confirm the revision that is waiting, and return the memory that it affected."""
    waiting = reviewable(txn, prefix)
    if waiting.proposal is not None:
        result = _carry_out(txn, waiting, waiting.proposal)
        txn.save(replace(waiting, state=State.APPLIED, superseded_by=result.id), "approve")
        return result
    waiting = merge.up_to_date(txn, waiting)
    confirmed = replace(waiting, trust=Trust.CONFIRMED, state=State.LIVE, score=None)
    if waiting.trust is Trust.AGENT:
        return txn.save(confirmed, "approve")
    confirmed = _over_twin(txn, confirmed)
    return txn.save_replacing(inheriting(confirmed, txn.replaced_by(confirmed)), "approve")


def approve_into(txn: WriteTransaction, prefix: str, into: str, text: str | None) -> Memory:
    """Approve a new memory as the next revision of an existing one, with `text` or its own."""
    waiting, target = reviewable(txn, prefix), txn.find_active(into)
    if waiting.proposal is not None or target.id == waiting.id:
        raise Refused("Only a new memory can be merged, and only into another one.")
    if waiting.project is None and target.project:
        raise Refused(
            "This is meant for all projects, and that memory is this project's alone. Give both "
            "the same scope first, or approve it by itself."
        )
    merged = edited(txn, target, {"text": text or waiting.text, "evidence": waiting.evidence})
    merged = inheriting(merged, [waiting])
    txn.save(replace(waiting, state=State.APPLIED, superseded_by=target.id), "approve")
    return txn.save(replace(merged, trust=Trust.CONFIRMED), "update")


def mergeable(txn: ReadTransaction, prefixes: Iterable[str]) -> list[Memory]:
    """The proposals or notes named. Raises InvalidInput or Refused unless they can merge."""
    originals = [reviewable(txn, prefix) for prefix in prefixes]
    for each in originals:
        if each.proposal or each.skill or (each.trust is Trust.PENDING and each.replaces):
            raise Refused(
                f"{quoted(shortened(redact(each.title), _TITLE_LENGTH))} does more than add a "
                "memory, so it cannot be merged. Decide it by itself."
            )
    return merge.mergeable(originals)


def approve_as_one(txn: WriteTransaction, prefixes: Iterable[str], text: str | None) -> Memory:
    """Confirm one new memory in the place of several, with `text` or all of theirs."""
    originals = mergeable(txn, prefixes)
    text = checked({"text": merge.joined(originals) if text is None else text})["text"]
    # A proposal never was a memory, so it is not among those that the new one stands for.
    notes = tuple(each.id for each in originals if each.is_active)
    merged = replace(merge.combined(txn, originals, text), merges=notes)
    merged = _over_twin(txn, merged)
    merged = txn.save_replacing(inheriting(merged, txn.replaced_by(merged)), "merge")
    for each in originals:
        if not each.is_active:
            txn.save(replace(each, state=State.APPLIED, superseded_by=merged.id), "approve")
    return merged


def amend(
    txn: WriteTransaction, prefix: str, fields: Mapping[str, Any], more_tags: Sequence[str]
) -> Memory:
    """A proposal goes on waiting. A note is confirmed, as by any edit of a person's."""
    memory = reviewable(txn, prefix)
    if memory.proposal and memory.proposal.action != "update":
        raise Refused(
            f"A proposal to {memory.proposal.action} a memory has nothing to edit. "
            "Approve or reject it."
        )
    if memory.trust is Trust.AGENT:
        memory = approve(txn, prefix)
    tags = list(dict.fromkeys([*fields.get("tags", memory.tags), *more_tags]))
    writes.update(txn, memory, {**fields, **checked({"tags": tags if more_tags else None})})
    return txn.find_memory(memory.id)


def suggest(txn: WriteTransaction, fields: Mapping[str, Any], *, skill: bool) -> Outcome:
    """Queue a new memory that the caller could perhaps have stored without asking."""
    if not skill and (existing := writes.duplicate_of(txn, fields)):
        return Outcome("duplicate", existing)
    memory = edited(txn, txn.draft(fields["text"]), fields)
    if skill:
        memory = replace(memory, kind=Kind.PROCEDURE, skill=skill_name(memory))
    return txn.propose(memory, "it was only suggested")


def rivals(txn: ReadTransaction, waiting: Memory) -> list[Memory]:
    """The live memories on the same subject, first those that it contradicts."""
    found = search_memories(txn.tables, txn.view, Query.of(waiting.text, None))
    related = [
        memory
        for memory in (each.record for each in found)
        if isinstance(memory, Memory)
        and memory.id not in (waiting.id, *waiting.merges)
        and (may_conflict(memory.text, waiting.text) or same_statement(memory.text, waiting.text))
    ]
    return sorted(related, key=lambda x: not conflicts_with(waiting, x.text))[:MAX_RIVALS]


def conflicts_with(waiting: Memory, text: str) -> bool:
    return bool(contradiction(text, waiting.text) or objection(waiting.text, text))


def consequences_of(txn: ReadTransaction, waiting: Memory) -> list[str]:
    """What approving does besides adding it."""
    if waiting.trust is not Trust.PENDING:
        return []
    heir = waiting if waiting.proposal else _over_twin(txn, waiting)
    return consequences(heir, txn.replaced_by(heir))


def reject(txn: WriteTransaction, prefix: str) -> Memory:
    return txn.turn_down(reviewable(txn, prefix), State.REJECTED, "reject")[0]


def revisions_concerned(txn: ReadTransaction, waiting: Memory) -> dict[str, str]:
    """Its own revision, and those of the memories here that approving it would change."""
    ids = [waiting.proposal.target] if waiting.proposal else []
    others = map(txn.tables.memories.get, [*ids, *waiting.replaces])
    concerned = [waiting, *(x for x in others if x and txn.whole_project.covers(x))]
    return {each.id: each.revision for each in concerned}


def effect(txn: ReadTransaction, waiting: Memory) -> str:
    """What approving would do, with all that the person needs to judge it."""
    proposal = waiting.proposal
    if proposal is None:
        reach = f"{'pinned ' * waiting.pinned}{waiting.scope} {waiting.kind}"
        steps = [f"Adds a {reach}", *[f"writes the skill {waiting.skill}"] * bool(waiting.skill)]
    elif proposal.action == "update":
        changes = (_change_text(txn, name, waiting) for name in proposal.fields)
        steps = [f"Changes {_named(txn, proposal.target)}", *filter(None, changes)]
    else:
        # The proposal shows the text that its target had then.
        target = txn.tables.memories.get(proposal.target)
        is_reworded = target is not None and target.text != waiting.text
        name = _named(txn, proposal.target) if is_reworded else None
        steps = [f"{proposal.action.capitalize()}s {name or txn.tables.short_id(proposal.target)}"]
    line = "; ".join(steps + [f"replaces {_named(txn, old)}" for old in waiting.replaces])
    return f"{line}. {' '.join(told)}" if (told := consequences_of(txn, waiting)) else line


def _named(txn: ReadTransaction, memory_id: str) -> str:
    if memory_id in TOPICS:
        return memory_id
    memory = txn.tables.memories.get(memory_id)
    text = quoted(shortened(redact(memory.text), _QUOTE_LENGTH)) if memory else ""
    return f"{txn.tables.short_id(memory_id)} {text}".strip()


def _change_text(txn: ReadTransaction, name: str, waiting: Memory) -> str | None:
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
        return f"puts it under {_named(txn, value)}"
    shown = ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return f"sets {name} to {quoted(shown)}"


def reviewable(txn: ReadTransaction, prefix: str) -> Memory:
    memory = txn.find_memory(prefix)
    if memory.state not in (State.LIVE, State.HELD):
        raise txn.not_active(memory)
    if memory.trust is Trust.CONFIRMED:
        raise Refused(
            f"{txn.short_id(memory)} is confirmed already. `afterword forget` removes it."
        )
    return memory


def _over_twin(txn: ReadTransaction, memory: Memory) -> Memory:
    """It takes the place of a live memory that has the very same text."""
    for twin in txn.tables.memories.with_text(memory.text):
        is_other = twin.is_active and twin.id not in memory.merges
        if is_other and twin.project == memory.project and not memory.supersedes:
            return replace(memory, supersedes=twin.id)
    return memory


def _carry_out(txn: WriteTransaction, waiting: Memory, proposal: Proposal) -> Memory:
    # A proposal to make a memory personal is reviewed from any project.
    target = txn.tables.memories.get(proposal.target)
    if target is None:
        raise Refused("The memory that this is about is not in the library. Reject the proposal.")
    if proposal.action == "forget":
        return txn.save(replace(target, state=State.FORGOTTEN), "forget")
    if proposal.action == "restore":
        return txn.save(_confirmed(writes.revived(target), waiting), "restore")
    if not target.is_active:
        raise Refused(f"{txn.not_active(target)} Or reject this proposal.")
    # Only the proposed fields change, so the person's other edits since then survive.
    values = {name: getattr(waiting, name) for name in proposal.fields}
    if "project" in values:
        values["derived_from"] = waiting.derived_from
    if "text" in values:
        values = {"title": title_after(target, waiting.text), **values, "updated": waiting.updated}
    wanted = _confirmed(replace(target, **values), waiting)
    if wanted.replaces == target.replaces:
        return txn.save(wanted, "update")
    return txn.save_replacing(inheriting(wanted, txn.replaced_by(wanted)), "update")


def _confirmed(memory: Memory, reviewed: Memory) -> Memory:
    """An agent can reword its note while a proposal about it waits. Nobody has read those words."""
    is_reworded = (memory.title, memory.text) != (reviewed.title, reviewed.text)
    if is_reworded and memory.trust is not Trust.CONFIRMED:
        raise Refused("The note was reworded after this was proposed. Reject the proposal.")
    return replace(memory, trust=Trust.CONFIRMED)
