"""Folds exact duplicates into capsules, and proposes merges of near-duplicates."""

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
from afterword.records import HOUSEKEEPER, Memory, State, Trust, now
from afterword.store.revision_log import CAPSULE, FOLD, SUGGEST, UNFOLD
from afterword.text.similarity import canonical
from afterword.text.statements.claims import restates

SETTLING_TIME = timedelta(days=7)
MAX_PROPOSED = 3
"""How many merges wait for review in one scope at a time."""

_COMPARED_PER_PASS = 100
_COMPARED_CHARACTERS = 2000


def duplicates(txn: ReadTransaction) -> list[list[str]]:
    """The ids of each set of exact duplicates that can be folded."""
    memories = txn.tables.memories
    sets = memories.settled_duplicates(txn.view.project, _settled_before())
    return [ids for ids in sets if _foldable(txn, ids)]


def fold(txn: WriteTransaction, ids: Sequence[str]) -> int:
    """Replace the duplicates among `ids` by a capsule, and return how many there were."""
    if not (originals := _foldable(txn, ids)):
        return 0
    capsule = merge.combined(txn, originals, originals[0].text)
    # Folding is no news, so recall keeps showing the date of the words.
    txn.save(replace(capsule, updated=max(each.updated for each in originals)), CAPSULE)
    memories = txn.tables.memories
    # Moved here and not on retiring their parents, so that every entry reads as housekeeping.
    for child in (x for each in originals for x in memories.children(each.id)):
        if child.id not in capsule.merges:
            txn.save(replace(child, parent=capsule.id), CAPSULE)
    for each in sorted(originals, key=lambda x: len(txn.line_of(x.id)), reverse=True):
        txn.save(replace(each, state=State.SUPERSEDED, superseded_by=capsule.id), FOLD)
    return len(originals)


def unfold_all(txn: WriteTransaction) -> None:
    """Open this project's capsules, unless they have changed. They may fold again."""
    for memory in reversed(txn.tables.memories.merges_in(txn.view.project)):
        if memory.is_active:
            with suppress(Refused), txn.tables.savepoint():
                undo.unfold(txn, memory.id)


def part(txn: WriteTransaction, *projects: str) -> None:
    """After an unlink, revive the originals whose merge or capsule is in the other project."""
    memories = txn.tables.memories
    for merged in (x for project in projects for x in memories.merges_in(project)):
        if merged.state in (State.LIVE, State.SUPERSEDED):
            originals = filter(None, map(memories.get, merged.merges))
            parted = [each.id for each in originals if each.project != merged.project]
            merge.revive_originals(txn, merged, parted, UNFOLD)


def near_duplicates(txn: ReadTransaction) -> list[tuple[Memory, Memory]]:
    """Pairs worth proposing. A pass looks at a random sample, so all get their turn in time."""
    tables, pairs = txn.tables, list[tuple[Memory, Memory]]()
    waiting = waiting_merges(txn)
    taken = tables.memories.contested().union(*(each.merges for each in waiting))
    known = {_texts(txn, x.merges) for x in tables.memories.merges_in(txn.view.project)}
    sample = tables.memories.settled(txn.view.project, _settled_before(), _COMPARED_PER_PASS)
    for memory in sample:
        if len(waiting) + len(pairs) >= MAX_PROPOSED:
            break
        if memory.id in taken or len(memory.text) > _COMPARED_CHARACTERS:
            continue
        for found in similar_memories(tables, txn.view, Query.of(memory.text, None)):
            other = found.record
            if not isinstance(other, Memory) or other.id in taken or not _is_near(memory, other):
                continue
            # By text, so that a verdict outlasts the folding or a new import of either memory.
            if (texts := _texts(txn, (memory.id, other.id))) not in known:
                pairs.append((memory, other))
                taken |= {memory.id, other.id}
                known.add(texts)
                break
    return pairs


def propose(txn: WriteTransaction, pair: tuple[Memory, Memory]) -> bool:
    """Queue a merge with the fuller text, unless another process has got there first."""
    waiting = waiting_merges(txn)
    is_taken = any(each.id in proposal.merges for each in pair for proposal in waiting)
    has_changed = any(txn.tables.memories.get(each.id) != each for each in pair)
    if is_taken or has_changed or len(waiting) >= MAX_PROPOSED:
        return False
    fuller = sorted(pair, key=lambda each: (len(each.text), each.updated), reverse=True)
    merged = merge.combined(txn, fuller, fuller[0].text)
    txn.save(replace(merged, trust=Trust.PENDING), SUGGEST)
    return True


def withdraw_outdated(txn: WriteTransaction) -> None:
    for proposal in waiting_merges(txn):
        if merge.is_outdated(txn, proposal):
            txn.save(replace(proposal, state=State.FORGOTTEN), SUGGEST)


def waiting_merges(txn: ReadTransaction) -> list[Memory]:
    return [
        each
        for each in txn.tables.memories.merges_in(txn.view.project, Trust.PENDING)
        if each.state is State.LIVE and each.provenance.host == HOUSEKEEPER
    ]


def _foldable(txn: ReadTransaction, ids: Sequence[str]) -> list[Memory]:
    """Two or more that fit one capsule, or none. Those with a proposal about them wait for it."""
    memories = txn.tables.memories
    taken = memories.contested().union(*(each.merges for each in waiting_merges(txn)))
    alike: dict[object, list[Memory]] = defaultdict(list)
    for each in filter(None, map(memories.get, ids)):
        if _is_settled(each) and each.id not in taken and not _was_taken_out(txn, each):
            alike[_place(each), canonical(each.text)].append(each)
    largest = max(alike.values(), key=len, default=[])
    # An earlier capsule comes first, so that its ref and parent stay.
    found = sorted(largest, key=lambda each: (not each.merges, each.created))
    # No list of a memory may outgrow what an import accepts.
    found = found[:MAX_LABELS]
    while len(found) > 1 and not _labels_fit(found):
        found.pop()
    return found if len(found) > 1 else []


def _labels_fit(memories: Sequence[Memory]) -> bool:
    return all(
        len({label for each in memories for label in getattr(each, name)}) <= MAX_LABELS
        for name in ("tags", "triggers", "anchors")
    )


def _was_taken_out(txn: ReadTransaction, memory: Memory) -> bool:
    """Whether the person undid its folding, or restored it."""
    actions = (version.action for version in txn.tables.past.of(memory.id))
    return any(first == FOLD and then in ("undo", "restore") for first, then in pairwise(actions))


def _is_near(memory: Memory, other: Memory) -> bool:
    return (
        _is_settled(other)
        and _place(memory) == _place(other)
        and canonical(memory.text) != canonical(other.text)
        and _labels_fit([memory, other])
        and restates(memory.text, other.text)
    )


def _is_settled(memory: Memory) -> bool:
    is_live = memory.state is State.LIVE and not memory.is_expired
    is_old = memory.updated <= _settled_before()
    return is_live and is_old and memory.trust is Trust.CONFIRMED and not memory.pinned


def _place(memory: Memory) -> object:
    return memory.project, memory.task, memory.kind


def _texts(txn: ReadTransaction, ids: Sequence[str]) -> frozenset[str]:
    return frozenset(canonical(x.text) for x in map(txn.tables.memories.get, ids) if x)


def _settled_before() -> datetime:
    return now() - SETTLING_TIME
