"""Erases records permanently, with everything that repeats their text."""

from collections.abc import Sequence
from dataclasses import replace

from afterword.errors import Refused
from afterword.memory import merge
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.memory.writes import revive_replaced
from afterword.records import Author, Excerpt, Memory, Part, Record, Scope, State, Trust, now
from afterword.store.batched_write import BatchedWrite
from afterword.store.history.excerpts import PURGED_COMMIT
from afterword.store.purge.blocklist import PurgedFact, redact_fields
from afterword.store.revision_log import PURGE
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.similarity import canonical
from afterword.text.value_matcher import Fingerprint, ValueMatcher

# A shorter text, such as "yes", occurs in messages that have nothing to do with the memory.
MIN_QUOTED_BYTES = 12


def purge(txn: WriteTransaction, record: Record) -> Record:
    """Erase a record and what repeats it, and return its tombstone."""
    txn.tables.outbox.erase_texts()
    if isinstance(record, Excerpt):
        return _purge_excerpt(txn, record)
    if record.state is not State.PURGED:
        if isinstance(record, Memory):
            _purge_quotations(txn, record)
            _purge_with_merges(txn, record)
            txn.tables.passages.erase_purged()
        else:
            purge_messages(txn, [record.id])
    return txn.get(record.id) or record


def _purge_excerpt(txn: WriteTransaction, excerpt: Excerpt) -> Excerpt:
    if not excerpt.evidence:
        raise Refused(
            "That is a commit message, which goes when Git no longer has it. "
            f"`afterword forget {txn.short_id(excerpt)}` stops it from being recalled."
        )
    purge_messages(txn, excerpt.evidence)
    return replace(excerpt, parts=(Part(excerpt.parts[0].role, ""),), state=State.PURGED)


def memories_containing(txn: ReadTransaction, text: str) -> list[Memory]:
    """Return the memories that contain `text` in any revision. Purging another one leaves them."""
    if len(text.encode()) < MIN_QUOTED_BYTES:
        return []
    return txn.tables.memories.containing(text, txn.whole_project)


def stored_in_session(tables: Tables, project: str, session: str) -> list[Memory]:
    """Return the memories that the person stored from within the session, as with `remember:`."""
    return [
        memory
        for memory in tables.memories.of_project(project, session=session)
        if memory.provenance.author is Author.PERSON
        and tables.revision_log.revisions(memory.id)[0].action != "approve"
    ]


def purge_session(txn: WriteTransaction, project: str, session: str) -> tuple[int, int]:
    """Purge a session, and return how many memories and messages it had."""
    ids = txn.tables.messages.ids(project, session=session)
    memories = stored_in_session(txn.tables, project, session)
    notes = txn.tables.memories.distilled_in(project, session)
    _purge_notes(txn, notes)
    purge_messages(txn, ids)
    # Re-read each one, since purging one memory can purge another.
    for memory in filter(None, map(txn.tables.memories.get, (x.id for x in memories))):
        purge(txn, memory)
    erase_session_data(txn.tables, project, session)
    txn.tables.purge_cutoffs.record(txn.tables.projects.members(project), session)
    return len(memories) + len(notes), len(ids)


def purge_project(write: BatchedWrite[WriteTransaction], project: str) -> tuple[int, int]:
    """Purge a project, and return how many memories and messages it had.

    The personal memories that were derived from it are included. The caller must then rewrite the
    file, since the terms are removed in bulk.
    """
    memories = messages = 0
    commits = None
    # Others can write between two batches, so the last pass has to be one transaction.
    while commits != write.commits:
        commits = write.commits
        memories += _purge_memories_of(write, project)
        ids = write.txn.tables.messages.ids(project)
        purge_in_batches(write, ids, PURGE)
        messages += len(ids)
    tables = write.txn.tables
    tables.purge_cutoffs.record(tables.projects.members(project), None)
    erase_project_data(tables, project)
    return memories, messages


def purge_in_batches(
    write: BatchedWrite[WriteTransaction], ids: Sequence[str], action: str
) -> None:
    """Purge many messages. Their terms stay on disk until the indexes are compacted."""
    for batch in write.batches(ids):
        tables = write.txn.tables
        with tables.messages.index.bulk_removal(), tables.excerpts.index.bulk_removal():
            purge_messages(write.txn, batch, action)


def _purge_memories_of(write: BatchedWrite[WriteTransaction], project: str) -> int:
    count = 0
    for batch in write.batches(write.txn.tables.memories.ids_of_project(project)):
        txn, tables = write.txn, write.txn.tables
        found = [x for x in map(tables.memories.get, batch) if x and x.state is not State.PURGED]
        with tables.memories.index.bulk_removal():
            for memory in found:
                if memory.project:
                    # Its children and copies are purged too, so there is no need to look for them.
                    tables.memory_writer.purge(memory, txn.stamp)
                else:
                    purge_memory(txn, memory)
        tables.usage.erase_records(batch)
        count += sum(x.trust is not Trust.PENDING for x in found)
    return count


def erase_session_data(tables: Tables, project: str, session: str) -> None:
    """Erase a session's data other than its messages."""
    tables.outbox.erase_texts()
    tables.evidence.erase(project, [session])
    tables.usage.erase(tables.projects.members(project), session)


def erase_project_data(tables: Tables, project: str) -> None:
    """Erase a project's data other than its memories and messages."""
    tables.outbox.erase_texts()
    tables.evidence.erase(project, None)
    tables.usage.erase(tables.projects.members(project), None)
    for source in tables.passages.sources(Visibility(project, only=Scope.PROJECT), watched=True):
        tables.passages.unbind(source)
    tables.tencentdb_bindings.erase(project)
    tables.excerpts.remove_commits(tables.projects.members(project))
    tables.passages.erase_purged()
    for edge in tables.graph.edges(project):
        tables.graph.remove_edge(project, edge)


def purge_messages(txn: WriteTransaction, ids: Sequence[str], action: str = PURGE) -> None:
    """Erase messages, with the candidates, notes, usage and raw evidence that came from them."""
    first = txn.tables.messages.get(ids[0]) if ids else None
    if first is None:
        return
    ids = list(dict.fromkeys([*ids, *txn.tables.messages.superseded_by(ids)]))
    for candidate in txn.tables.memories.candidates_from(ids):
        for each in (*_undone_merges(txn, candidate), candidate):
            txn.tables.memory_writer.purge(each, txn.stamp, action)
    # Notes are what is meant to outlast `history_days`.
    if action == PURGE:
        memories = txn.tables.memories
        _purge_notes(txn, [*memories.distilled_from(ids), *memories.hand_offs_of(ids)])
    sessions = txn.tables.messages.erase(ids, action, txn.stamp)
    txn.tables.usage.erase_records(ids)
    # Raw evidence is verbatim, so one message cannot be cut out of it.
    txn.tables.evidence.erase(first.project, sessions, kinds=["raw"])


def _purge_notes(txn: WriteTransaction, notes: Sequence[Memory]) -> None:
    # Re-read each one, since purging one can restore or purge another.
    for note in filter(None, map(txn.tables.memories.get, (x.id for x in notes))):
        if note.state is State.LIVE:
            revive_replaced(txn, note, "restore")
        if note.state is not State.PURGED:
            _purge_with_merges(txn, note)


def _purge_quotations(txn: WriteTransaction, memory: Memory) -> None:
    """Erase the history that quotes the memory. Other projects' messages are only redacted."""
    if memory.proposal:
        return
    tables = txn.tables
    texts = [x for x in tables.memories.texts_of(memory) if len(x.encode()) >= MIN_QUOTED_BYTES]
    for project in [memory.project] if memory.project else tables.projects.ids():
        ids = {x for text in texts for x in tables.messages.ids(project, containing=text)}
        is_other = project not in (memory.project, txn.view.project)
        to_redact = ids.difference(memory.evidence) if is_other else set()
        purge_messages(txn, sorted(ids - to_redact))
        _redact_messages(txn, sorted(to_redact), ValueMatcher(texts))
        for text in texts:
            for name in tables.excerpts.remove_commits(tables.projects.members(project), text):
                tables.flags.add(PURGED_COMMIT, name)
    # Blocklist the texts, for the session logs that have not been read yet.
    until = max(now(), memory.updated).timestamp()
    facts = [PurgedFact(Fingerprint.of(x), memory.project, until) for x in texts]
    tables.blocklist.block_facts(facts, txn.stamp)
    if tables.memories.is_from_excerpt(memory):
        # It quotes its evidence in pieces, which the search by text misses.
        purge_messages(txn, memory.evidence)
    # Raw evidence also has the call that stored it, and each injection, which names its id.
    matcher = ValueMatcher([*texts, txn.short_id(memory)])
    raw_evidence = (x for x in tables.evidence.raw() if memory.project in (None, x.project))
    for project, session in {
        (x.project, x.session) for x in raw_evidence if tables.evidence.contains(x, matcher)
    }:
        tables.evidence.erase(project, [session], kinds=["raw"])
        tables.purge_cutoffs.block_raw_copies([session])


def _redact_messages(txn: WriteTransaction, ids: Sequence[str], matcher: ValueMatcher) -> None:
    tables = txn.tables
    for message in filter(None, map(tables.messages.get, ids)):
        tables.messages.rewrite(redact_fields(message, matcher))
    for candidate in tables.memories.derived_from(ids):
        if matcher.matches(candidate.text) or matcher.matches(candidate.quoted_text):
            tables.memory_writer.purge(candidate, txn.stamp)


def _purge_with_merges(txn: WriteTransaction, memory: Memory) -> None:
    """Purge a memory with the merges and capsules that repeat it; revive their other originals."""
    memories = txn.tables.memories
    merges = [] if memory.trust is Trust.PENDING else memories.merges_in(memory.project)
    texts = {canonical(text) for text in memories.texts_of(memory)}
    long_texts = [text for text in texts if len(text.encode()) >= MIN_QUOTED_BYTES]

    def repeats(other: Memory) -> bool:
        theirs = map(canonical, memories.texts_of(other))
        return any(x in texts or any(text in x for text in long_texts) for x in theirs)

    to_purge, stack = {memory.id: memory}, [memory]
    while stack and merges:
        current = stack.pop()
        originals = (x for x in map(memories.get, current.merges) if x and not x.is_active)
        for other in (*(x for x in merges if current.id in x.merges), *originals):
            if other.id not in to_purge and repeats(other):
                to_purge[other.id] = other
                stack.append(other)
    for each in to_purge.values():
        if each.id != memory.id and each.state in (State.LIVE, State.SUPERSEDED):
            merge.revive_originals(txn, each, set(each.merges) - to_purge.keys(), "restore")
            # The proposals that were approved into it would otherwise be purged as its copies.
            for copy in memories.copies_of(each.id):
                if copy.trust is Trust.PENDING and not (copy.proposal or repeats(copy)):
                    txn.save(replace(copy, state=State.LIVE, superseded_by=None), "restore")
    for each in to_purge.values():
        purge_memory(txn, each)
    txn.waive_budget()


def purge_memory(txn: WriteTransaction, memory: Memory) -> None:
    """Purge a memory and its hidden copies, but not the history or the merges that repeat it."""
    memories = txn.tables.memories
    current = memories.get(memory.id)
    if current is None or current.state is State.PURGED:
        return
    # Forgetting it first reparents its children.
    txn.save(replace(current, state=State.FORGOTTEN), "forget")
    for copy in (*_copies(txn, current), current):
        txn.tables.memory_writer.purge(copy, txn.stamp)
        txn.tables.usage.erase_records([copy.id])


def _copies(txn: WriteTransaction, memory: Memory) -> list[Memory]:
    """Return the proposals, applied holds and retired duplicates that also contain its text."""
    memories = txn.tables.memories
    duplicates = [
        duplicate
        for duplicate in memories.with_text(memory.text)
        # A proposal repeats its target's text, but purging it must not purge the target.
        if duplicate.project == memory.project and not duplicate.is_active and not memory.proposal
    ]
    found: dict[str, Memory] = {}
    stack = [memory, *duplicates]
    while stack:
        if (copy := stack.pop()).id not in found:
            found[copy.id] = copy
            stack += [*memories.copies_of(copy.id), *_undone_merges(txn, copy)]
    return [copy for copy in found.values() if copy.id != memory.id]


def _undone_merges(txn: WriteTransaction, memory: Memory) -> list[Memory]:
    """Return the undone merges that it went into as a proposal. Their `merges` omit it."""
    tables = txn.tables
    past = (each.memory for each in tables.revisions.of(memory.id))
    targets = {x.superseded_by for x in past if x.state is State.APPLIED and x.superseded_by}

    def is_undone_merge(target: Memory) -> bool:
        entries = tables.revision_log.revisions(target.id)
        ends = entries[0].action, entries[-1].action
        return target.state is State.FORGOTTEN and ends == ("merge", "undo")

    return [x for x in map(tables.memories.get, targets) if x and is_undone_merge(x)]
