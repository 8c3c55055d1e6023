"""Combines memories into a new one. The originals are kept, superseded by it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from afterword.errors import InvalidInput, Refused
from afterword.memory import writes
from afterword.memory.edit import apply_fields
from afterword.memory.validation import validate_fields
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import SYSTEM_HOST, Importance, Kind, Memory, Outcome, State
from afterword.text.similarity import canonical

_Item = TypeVar("_Item")


def merge(txn: WriteTransaction, prefixes: Sequence[str], fields: Mapping[str, Any]) -> Outcome:
    """Merge the memories. Without a `text`, the originals' texts are joined line by line."""
    originals = validate_originals(map(txn.find_active, prefixes))
    fields = {**validate_fields({"text": fields.get("text") or join_texts(originals)}), **fields}
    draft = draft_merge(txn, originals, fields["text"])
    if "parent" in fields:
        draft = replace(draft, parent=None)
    # `merges` is passed as an edit, so that the rule that an agent's merge needs a parent applies.
    memory = apply_fields(txn, replace(draft, merges=()), {**fields, "merges": draft.merges})
    return writes.store(txn, memory, "merge")


def validate_originals(memories: Iterable[Memory]) -> list[Memory]:
    """Return the distinct memories. Raises InvalidInput or Refused unless they can be merged."""
    originals = list({each.id: each for each in memories}.values())
    if len(originals) < 2:
        raise InvalidInput("A merge needs two different memories. Give their ids.")
    if len({(each.project, each.task) for each in originals}) > 1:
        raise Refused(
            "These memories apply in different places. Only those of one scope and task can be "
            "merged; `afterword update --personal` or `--project` moves one."
        )
    return originals


def join_texts(originals: Iterable[Memory]) -> str:
    """Join the distinct texts with newlines."""
    return "\n".join({canonical(each.text): each.text for each in originals}.values())


def draft_merge(txn: WriteTransaction, originals: Sequence[Memory], text: str) -> Memory:
    """Draft a memory with `text` that replaces `originals`, which share their scope and task."""
    first, draft = originals[0], txn.draft(text)
    same_text = (each for each in originals if canonical(each.text) == canonical(text))
    kinds = [each.kind for each in originals]
    return replace(
        draft,
        **_inherited_fields(txn, originals),
        title=next((x.title for x in same_text if x.title != draft.title), draft.title),
        project=first.project,
        task=first.task,
        kind=Kind.RULE if Kind.RULE in kinds else first.kind,
        merges=tuple(each.id for each in originals),
    )


def is_outdated(txn: WriteTransaction, proposal: Memory) -> bool:
    """Whether the originals of an automatic merge proposal have changed since it was made."""
    return any(
        each is None
        or not each.is_active
        or each.updated > proposal.created
        or (each.project, each.task, each.kind) != (proposal.project, proposal.task, proposal.kind)
        for each in map(txn.tables.memories.get, proposal.merges)
    )


def refresh_proposal(txn: WriteTransaction, proposal: Memory) -> Memory:
    """Return an automatic merge proposal with the fields that its originals have gained since."""
    if not proposal.merges or proposal.provenance.host != SYSTEM_HOST:
        return proposal
    if is_outdated(txn, proposal):
        raise Refused("One of these memories has changed since. Reject the proposal.")
    originals = [*filter(None, map(txn.tables.memories.get, proposal.merges))]
    return replace(proposal, **_inherited_fields(txn, [proposal, *originals]))


def revive_originals(
    txn: WriteTransaction, merged: Memory, original_ids: Iterable[str], action: str
) -> None:
    """Make live again those of `original_ids` that `merged` superseded."""
    for each in map(txn.tables.memories.get, original_ids):
        if each and each.state is State.SUPERSEDED and each.superseded_by == merged.id:
            txn.save(replace(each, state=State.LIVE, superseded_by=None), action)


def _inherited_fields(txn: WriteTransaction, originals: Sequence[Memory]) -> dict[str, Any]:
    ids = {each.id for each in originals}
    refs = _union((each.ref, *each.refs) for each in originals)
    parents = _union([each.parent] for each in originals)
    expiries = [each.expires for each in originals]
    is_important = any(each.importance is Importance.IMPORTANT for each in originals)
    lists = ("tags", "triggers", "anchors", "evidence", "settled", "overrides")
    return {
        **{name: _union(getattr(each, name) for each in originals) for name in lists},
        "ref": next(iter(refs), None),
        "refs": refs[1:],
        "parent": next((x for x in parents if ids.isdisjoint(txn.ancestry(x))), None),
        "pinned": any(each.pinned for each in originals),
        "importance": Importance.IMPORTANT if is_important else Importance.NORMAL,
        "expires": None if None in expiries else max(filter(None, expiries)),
        "derived_from": next(filter(None, (each.derived_from for each in originals)), None),
    }


def _union(groups: Iterable[Iterable[_Item | None]]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group if item))
