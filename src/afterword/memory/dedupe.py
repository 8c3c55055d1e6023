"""Deduplicates exact duplicates into capsules, and proposes merges of near-duplicates."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise

from afterword.errors import Refused
from afterword.memory import merge, undo
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.validation import MAX_LABELS
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.query import Query
from afterword.recall.search import similar_memories
from afterword.records import SYSTEM_HOST, Memory, State, Trust, now
from afterword.store.revision_log import CAPSULE, FOLD, SUGGEST, UNFOLD
from afterword.text.similarity import canonical
from afterword.text.statements.claims import is_strict_restatement

MIN_AGE = timedelta(days=7)
MAX_PROPOSED = 3
"""The most merge proposals that may wait for review in one scope."""

_SAMPLE_SIZE = 100
_MAX_COMPARED_CHARACTERS = 2000


def duplicate_groups(txn: ReadTransaction) -> list[list[str]]:
    """Return the ids of each group of exact duplicates that can become a capsule."""
    memories = txn.tables.memories
    groups = memories.confirmed_duplicates(txn.view.project, _age_cutoff())
    return [ids for ids in groups if _capsule_members(txn, ids)]


def make_capsule(txn: WriteTransaction, ids: Sequence[str]) -> int:
    """Replace the duplicates among `ids` by a capsule, and return how many there were."""
    if not (originals := _capsule_members(txn, ids)):
        return 0
    capsule = merge.draft_merge(txn, originals, originals[0].text)
    # The content is not new, so recall keeps showing the date of the newest original.
    txn.save(replace(capsule, updated=max(each.updated for each in originals)), CAPSULE)
    memories = txn.tables.memories
    # Reparent here, and not when the parents retire, so that each entry is logged as housekeeping.
    for child in (x for each in originals for x in memories.children(each.id)):
        if child.id not in capsule.merges:
            txn.save(replace(child, parent=capsule.id), CAPSULE)
    for each in sorted(originals, key=lambda x: len(txn.ancestry(x.id)), reverse=True):
        txn.save(replace(each, state=State.SUPERSEDED, superseded_by=capsule.id), FOLD)
    return len(originals)


def undo_capsules(txn: WriteTransaction) -> None:
    """Undo this project's capsules, unless they have changed. They may be deduplicated again."""
    for memory in reversed(txn.tables.memories.merges_in(txn.view.project)):
        if memory.is_active:
            with suppress(Refused), txn.tables.savepoint():
                undo.undo_dedupe(txn, memory.id)


def revive_after_unlink(txn: WriteTransaction, *projects: str) -> None:
    """After an unlink, revive the originals whose merge or capsule is in the other project."""
    memories = txn.tables.memories
    for merged in (x for project in projects for x in memories.merges_in(project)):
        if merged.state in (State.LIVE, State.SUPERSEDED):
            originals = filter(None, map(memories.get, merged.merges))
            separated = [each.id for each in originals if each.project != merged.project]
            merge.revive_originals(txn, merged, separated, UNFOLD)


def near_duplicates(txn: ReadTransaction) -> list[tuple[Memory, Memory]]:
    """Return pairs worth proposing. Each pass samples at random, so all are compared in time."""
    tables, pairs = txn.tables, list[tuple[Memory, Memory]]()
    proposals = pending_merges(txn)
    excluded = tables.memories.contested().union(*(each.merges for each in proposals))
    known = {_texts(txn, x.merges) for x in tables.memories.merges_in(txn.view.project)}
    sample = tables.memories.sample_confirmed(txn.view.project, _age_cutoff(), _SAMPLE_SIZE)
    for memory in sample:
        if len(proposals) + len(pairs) >= MAX_PROPOSED:
            break
        if memory.id in excluded or len(memory.text) > _MAX_COMPARED_CHARACTERS:
            continue
        for found in similar_memories(tables, txn.view, Query.of(memory.text, None)):
            other = found.record
            if (
                not isinstance(other, Memory)
                or other.id in excluded
                or not _is_near_duplicate(memory, other)
            ):
                continue
            # Keyed by text, so that a verdict survives deduplication or a reimport of either one.
            if (texts := _texts(txn, (memory.id, other.id))) not in known:
                pairs.append((memory, other))
                excluded |= {memory.id, other.id}
                known.add(texts)
                break
    return pairs


def propose(txn: WriteTransaction, pair: tuple[Memory, Memory]) -> bool:
    """Propose a merge with the longer text, unless another process has got there first."""
    proposals = pending_merges(txn)
    is_taken = any(each.id in proposal.merges for each in pair for proposal in proposals)
    has_changed = any(txn.tables.memories.get(each.id) != each for each in pair)
    if is_taken or has_changed or len(proposals) >= MAX_PROPOSED:
        return False
    longest_first = sorted(pair, key=lambda each: (len(each.text), each.updated), reverse=True)
    merged = merge.draft_merge(txn, longest_first, longest_first[0].text)
    txn.save(replace(merged, trust=Trust.PENDING), SUGGEST)
    return True


def withdraw_outdated(txn: WriteTransaction) -> None:
    """Withdraw the automatic merge proposals whose originals have changed."""
    for proposal in pending_merges(txn):
        if merge.is_outdated(txn, proposal):
            txn.save(replace(proposal, state=State.FORGOTTEN), SUGGEST)


def pending_merges(txn: ReadTransaction) -> list[Memory]:
    """Return the automatic merge proposals that wait for review."""
    return [
        each
        for each in txn.tables.memories.merges_in(txn.view.project, Trust.PENDING)
        if each.state is State.LIVE and each.provenance.host == SYSTEM_HOST
    ]


def _capsule_members(txn: ReadTransaction, ids: Sequence[str]) -> list[Memory]:
    """Return two or more memories that fit one capsule, or none.

    A memory with an open proposal about it is skipped until that is decided.
    """
    memories = txn.tables.memories
    excluded = memories.contested().union(*(each.merges for each in pending_merges(txn)))
    groups: dict[object, list[Memory]] = defaultdict(list)
    for each in filter(None, map(memories.get, ids)):
        if _is_eligible(each) and each.id not in excluded and not _was_separated(txn, each):
            groups[_group_key(each), canonical(each.text)].append(each)
    largest = max(groups.values(), key=len, default=[])
    # An earlier capsule comes first, so that its ref and parent stay.
    found = sorted(largest, key=lambda each: (not each.merges, each.created))
    # No list field may grow past the limit that an import accepts.
    found = found[:MAX_LABELS]
    while len(found) > 1 and not _labels_fit(found):
        found.pop()
    return found if len(found) > 1 else []


def _labels_fit(memories: Sequence[Memory]) -> bool:
    return all(
        len({label for each in memories for label in getattr(each, name)}) <= MAX_LABELS
        for name in ("tags", "triggers", "anchors")
    )


def _was_separated(txn: ReadTransaction, memory: Memory) -> bool:
    """Whether the person undid its deduplication, or restored it."""
    actions = (version.action for version in txn.tables.revisions.of(memory.id))
    return any(first == FOLD and then in ("undo", "restore") for first, then in pairwise(actions))


def _is_near_duplicate(memory: Memory, other: Memory) -> bool:
    return (
        _is_eligible(other)
        and _group_key(memory) == _group_key(other)
        and canonical(memory.text) != canonical(other.text)
        and _labels_fit([memory, other])
        and is_strict_restatement(memory.text, other.text)
    )


def _is_eligible(memory: Memory) -> bool:
    """Whether it is live, confirmed, unpinned, and unchanged for long enough to deduplicate."""
    is_live = memory.state is State.LIVE and not memory.is_expired
    is_old = memory.updated <= _age_cutoff()
    return is_live and is_old and memory.trust is Trust.CONFIRMED and not memory.pinned


def _group_key(memory: Memory) -> object:
    return memory.project, memory.task, memory.kind


def _texts(txn: ReadTransaction, ids: Sequence[str]) -> frozenset[str]:
    return frozenset(canonical(x.text) for x in map(txn.tables.memories.get, ids) if x)


def _age_cutoff() -> datetime:
    return now() - MIN_AGE
