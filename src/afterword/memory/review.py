"""A person's verdict on proposals and on agents' notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from afterword.errors import Refused
from afterword.memory import merge, writes
from afterword.memory.edit import edited
from afterword.memory.read_transaction import Access
from afterword.memory.skills import skill_name
from afterword.memory.supersede import consequences, inheriting, title_after
from afterword.memory.topics import TOPICS
from afterword.memory.validation import checked
from afterword.memory.write_transaction import Change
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


def approve(change: Change, prefix: str) -> Memory:
    """Confirm the revision that is waiting, and return the memory that it affected."""
    waiting = reviewable(change, prefix)
    if waiting.proposal is not None:
        result = _carry_out(change, waiting, waiting.proposal)
        change.save(replace(waiting, state=State.APPLIED, superseded_by=result.id), "approve")
        return result
    waiting = merge.up_to_date(change, waiting)
    confirmed = replace(waiting, trust=Trust.CONFIRMED, state=State.LIVE, score=None)
    if waiting.trust is Trust.AGENT:
        return change.save(confirmed, "approve")
    confirmed = _over_twin(change, confirmed)
    return change.save_replacing(inheriting(confirmed, change.replaced_by(confirmed)), "approve")


def approve_into(change: Change, prefix: str, into: str, text: str | None) -> Memory:
    """Approve a new memory as the next revision of an existing one, with `text` or its own."""
    waiting, target = reviewable(change, prefix), change.find_active(into)
    if waiting.proposal is not None or target.id == waiting.id:
        raise Refused("Only a new memory can be merged, and only into another one.")
    if waiting.project is None and target.project:
        raise Refused(
            "This is meant for all projects, and that memory is this project's alone. Give both "
            "the same scope first, or approve it by itself."
        )
    merged = edited(change, target, {"text": text or waiting.text, "evidence": waiting.evidence})
    merged = inheriting(merged, [waiting])
    change.save(replace(waiting, state=State.APPLIED, superseded_by=target.id), "approve")
    return change.save(replace(merged, trust=Trust.CONFIRMED), "update")


def mergeable(access: Access, prefixes: Iterable[str]) -> list[Memory]:
    """The proposals or notes named. Raises InvalidInput or Refused unless they can merge."""
    originals = [reviewable(access, prefix) for prefix in prefixes]
    for each in originals:
        if each.proposal or each.skill or (each.trust is Trust.PENDING and each.replaces):
            raise Refused(
                f"{quoted(shortened(redact(each.title), _TITLE_LENGTH))} does more than add a "
                "memory, so it cannot be merged. Decide it by itself."
            )
    return merge.mergeable(originals)


def approve_as_one(change: Change, prefixes: Iterable[str], text: str | None) -> Memory:
    """Confirm one new memory in the place of several, with `text` or all of theirs."""
    originals = mergeable(change, prefixes)
    text = checked({"text": merge.joined(originals) if text is None else text})["text"]
    # A proposal never was a memory, so it is not among those that the new one stands for.
    notes = tuple(each.id for each in originals if each.is_active)
    merged = replace(merge.combined(change, originals, text), merges=notes)
    merged = _over_twin(change, merged)
    merged = change.save_replacing(inheriting(merged, change.replaced_by(merged)), "merge")
    for each in originals:
        if not each.is_active:
            change.save(replace(each, state=State.APPLIED, superseded_by=merged.id), "approve")
    return merged


def amend(
    change: Change, prefix: str, fields: Mapping[str, Any], more_tags: Sequence[str]
) -> Memory:
    """A proposal goes on waiting. A note is confirmed, as by any edit of a person's."""
    memory = reviewable(change, prefix)
    if memory.proposal and memory.proposal.action != "update":
        raise Refused(
            f"A proposal to {memory.proposal.action} a memory has nothing to edit. "
            "Approve or reject it."
        )
    if memory.trust is Trust.AGENT:
        memory = approve(change, prefix)
    tags = list(dict.fromkeys([*fields.get("tags", memory.tags), *more_tags]))
    writes.update(change, memory, {**fields, **checked({"tags": tags if more_tags else None})})
    return change.find_memory(memory.id)


def suggest(change: Change, fields: Mapping[str, Any], *, skill: bool) -> Outcome:
    """Queue a new memory that the caller could perhaps have stored without asking."""
    if not skill and (existing := writes.duplicate_of(change, fields)):
        return Outcome("duplicate", existing)
    memory = edited(change, change.draft(fields["text"]), fields)
    if skill:
        memory = replace(memory, kind=Kind.PROCEDURE, skill=skill_name(memory))
    return change.propose(memory, "it was only suggested")


def rivals(access: Access, waiting: Memory) -> list[Memory]:
    """The live memories on the same subject, first those that it contradicts."""
    found = search_memories(access.tables, access.view, Query.of(waiting.text, None))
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


def consequences_of(access: Access, waiting: Memory) -> list[str]:
    """What approving does besides adding it."""
    if waiting.trust is not Trust.PENDING:
        return []
    heir = waiting if waiting.proposal else _over_twin(access, waiting)
    return consequences(heir, access.replaced_by(heir))


def reject(change: Change, prefix: str) -> Memory:
    return change.turn_down(reviewable(change, prefix), State.REJECTED, "reject")[0]


def revisions_concerned(access: Access, waiting: Memory) -> dict[str, str]:
    """Its own revision, and those of the memories here that approving it would change."""
    ids = [waiting.proposal.target] if waiting.proposal else []
    others = map(access.tables.memories.get, [*ids, *waiting.replaces])
    concerned = [waiting, *(x for x in others if x and access.whole_project.covers(x))]
    return {each.id: each.revision for each in concerned}


def effect(access: Access, waiting: Memory) -> str:
    """What approving would do, with all that the person needs to judge it."""
    proposal = waiting.proposal
    if proposal is None:
        reach = f"{'pinned ' * waiting.pinned}{waiting.scope} {waiting.kind}"
        steps = [f"Adds a {reach}", *[f"writes the skill {waiting.skill}"] * bool(waiting.skill)]
    elif proposal.action == "update":
        changes = (_change_text(access, name, waiting) for name in proposal.fields)
        steps = [f"Changes {_named(access, proposal.target)}", *filter(None, changes)]
    else:
        # The proposal shows the text that its target had then.
        target = access.tables.memories.get(proposal.target)
        is_reworded = target is not None and target.text != waiting.text
        name = _named(access, proposal.target) if is_reworded else None
        steps = [
            f"{proposal.action.capitalize()}s {name or access.tables.short_id(proposal.target)}"
        ]
    line = "; ".join(steps + [f"replaces {_named(access, old)}" for old in waiting.replaces])
    return f"{line}. {' '.join(told)}" if (told := consequences_of(access, waiting)) else line


def _named(access: Access, memory_id: str) -> str:
    if memory_id in TOPICS:
        return memory_id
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
    shown = ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return f"sets {name} to {quoted(shown)}"


def reviewable(change: Access, prefix: str) -> Memory:
    memory = change.find_memory(prefix)
    if memory.state not in (State.LIVE, State.HELD):
        raise change.not_active(memory)
    if memory.trust is Trust.CONFIRMED:
        raise Refused(
            f"{change.short_id(memory)} is confirmed already. `afterword forget` removes it."
        )
    return memory


def _over_twin(change: Access, memory: Memory) -> Memory:
    """It takes the place of a live memory that has the very same text."""
    for twin in change.tables.memories.with_text(memory.text):
        is_other = twin.is_active and twin.id not in memory.merges
        if is_other and twin.project == memory.project and not memory.supersedes:
            return replace(memory, supersedes=twin.id)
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
    if "project" in values:
        values["derived_from"] = waiting.derived_from
    if "text" in values:
        values = {"title": title_after(target, waiting.text), **values, "updated": waiting.updated}
    wanted = _confirmed(replace(target, **values), waiting)
    if wanted.replaces == target.replaces:
        return change.save(wanted, "update")
    return change.save_replacing(inheriting(wanted, change.replaced_by(wanted)), "update")


def _confirmed(memory: Memory, reviewed: Memory) -> Memory:
    """An agent can reword its note while a proposal about it waits. Nobody has read those words."""
    is_reworded = (memory.title, memory.text) != (reviewed.title, reviewed.text)
    if is_reworded and memory.trust is not Trust.CONFIRMED:
        raise Refused("The note was reworded after this was proposed. Reject the proposal.")
    return replace(memory, trust=Trust.CONFIRMED)
