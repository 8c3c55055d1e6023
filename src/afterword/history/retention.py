"""Forgets, purges and prunes history, by session or by project."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from afterword.errors import AmbiguousId, NotFound
from afterword.history import harvest, harvest_permissions
from afterword.memory import purge, writes
from afterword.memory.purge_quotes import Quote, quotations_of, still_quoting
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import SYSTEM_HOST, Author, Caller, Message, State
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.settings import Settings
from afterword.store.batched_write import BatchedWrite, yield_lock
from afterword.store.database import Database
from afterword.store.revision_log import PRUNE, ChangeStamp
from afterword.store.search_index import compact
from afterword.store.visibility import Visibility
from afterword.text.quotations import QuotationIndex

ProjectPurge = Callable[[BatchedWrite[WriteTransaction], str], tuple[int, int]]
"""Purges a project, and returns how many memories and messages it had."""

# For no more than this, securely deleting each term is quicker than compacting the indexes.
_MAX_PRUNED_SINGLY = 200


@dataclass(frozen=True)
class Removal:
    """How many memories and messages were forgotten or purged."""

    memories: int
    messages: int
    quotes: tuple[Quote, ...] = field(default=(), compare=False)
    """After a purge, the records that still quote the purged text."""


def find_session(txn: ReadTransaction, reference: str) -> str:
    """Resolve a session id, a prefix of one, or a message id to the session's id."""
    tables, project = txn.tables, txn.view.project
    names = set(tables.sessions.numbers(project).values())
    if project:
        # A session that was not captured may still be in the usage audit.
        names |= tables.usage.sessions(tables.projects.members(project))
    found = {reference} & names or {
        name for name in names if reference and name.startswith(reference)
    }
    if len(found) > 1:
        raise AmbiguousId(f"{reference} begins more than one session's id. Give more of it.")
    if found:
        return found.pop()
    with suppress(NotFound):
        if isinstance(record := txn.find(reference), Message):
            return record.session
    raise NotFound(
        f"This project has no session {reference[:60]!r}. `afterword sessions` lists them."
    )


def forget_session(write: BatchedWrite[WriteTransaction], reference: str) -> Removal:
    session = find_session(write.txn, reference)
    found = write.txn.tables.memories.distilled_in(require_project(write.txn), session)
    notes = [each.id for each in found if each.state is State.LIVE]
    messages = _forget_messages(write, session)
    # Those whose messages have been pruned.
    for txn, note in write.each(notes):
        writes.withdraw(txn, note, "forget")
    return Removal(len(notes), messages)


def forget_project(write: BatchedWrite[WriteTransaction]) -> Removal:
    project = require_project(write.txn)
    messages = _forget_messages(write, None)
    tables, memories = write.txn.tables, 0
    tables.excerpts.forget_commits(project, tables.revision_log, write.txn.stamp)
    for txn, memory_id in write.each(tables.memories.ids_of_project(project)):
        # Read only now, since forgetting a parent moves its children.
        memory = txn.tables.memories.get(memory_id)
        if memory and memory.project and memory.state in (State.LIVE, State.HELD):
            txn.save(replace(memory, state=State.FORGOTTEN), "forget")
            memories += memory.is_active
    return Removal(memories, messages)


def _forget_messages(write: BatchedWrite[WriteTransaction], session: str | None) -> int:
    txn, count = write.txn, 0
    ids = txn.tables.messages.ids(txn.view.project, session=session, states=[State.LIVE])
    for batch in write.batches(ids):
        # Another process may have purged one since.
        known = write.txn.tables.messages.known(batch)
        live = [x for x in batch if x in known and known[x][0] is State.LIVE]
        writes.forget_messages(write.txn, live)
        count += len(live)
    return count


def purge_session(workspace: Workspace, reference: str) -> Removal:
    _harvest_before_purge(workspace)
    with workspace.write() as txn:
        session = find_session(txn, reference)
        tables, project = txn.tables, require_project(txn)
        messages = map(tables.messages.get, tables.messages.ids(project, session=session))
        memories = purge.stored_in_session(tables, project, session)
        quotations = quotations_of(tables, [*memories, *filter(None, messages)])
        counts = purge.purge_session(txn, project, session)
    return _finish_purge(workspace, counts, quotations)


def purge_project(workspace: Workspace, erase: ProjectPurge = purge.purge_project) -> Removal:
    _harvest_before_purge(workspace)
    with workspace.read_unchecked() as txn:
        tables, project = txn.tables, require_project(txn)
        messages = tables.messages.exportable(Visibility(project), forgotten=True)
        quotations = quotations_of(tables, [*tables.memories.of_project(project), *messages])
    with workspace.write_in_batches() as write:
        counts = erase(write, require_project(write.txn))
    return _finish_purge(workspace, counts, quotations)


def _harvest_before_purge(workspace: Workspace) -> None:
    """Harvest the project's logs ahead of a purge, so that their messages get tombstones.

    A tombstone blocks a message by id, which unlike a time cutoff works with a wrong clock.
    """
    runtime = workspace.runtime
    if harvest_permissions.allowed_since(runtime):
        harvest.harvest(runtime, only=workspace.locate(runtime.layers()))


def _finish_purge(workspace: Workspace, counts: tuple[int, int], purged: QuotationIndex) -> Removal:
    database = workspace.runtime.database
    database.erase_purged_bytes()
    with database.read() as tables:
        return Removal(*counts, still_quoting(tables, purged))


def require_project(txn: ReadTransaction) -> str:
    """Return the caller's project id. Raises NotFound if the library does not have the project."""
    if txn.view.project is None:
        raise NotFound("The library holds nothing of this project.")
    return txn.view.project


def prune(runtime: Runtime) -> int:
    """Apply `history_days` in every project, and return how many messages that erased."""
    layers = runtime.layers()
    with runtime.database.read() as tables:
        projects = {x: layers.resolve(tables.project_settings.of(x)) for x in tables.projects.ids()}
    erased = 0
    for project, settings in projects.items():
        if settings.history_days:
            erased += _prune_project(runtime.database, project, settings)
    if erased:
        # This runs in the background every day, and must not block the hosts' writes.
        runtime.database.erase_purged_bytes(rewrite=False)
    return erased


def _prune_project(database: Database, project: str, settings: Settings) -> int:
    """Erase this project's history that is older than `history_days`."""
    # The person set the limit, so the purge is attributed to them.
    caller, stamp = Caller(Author.PERSON, SYSTEM_HOST), ChangeStamp(Author.PERSON)

    @contextmanager
    def begin() -> Iterator[WriteTransaction]:
        with database.write() as tables:
            yield WriteTransaction(tables, Visibility(project), caller, settings, stamp)

    with BatchedWrite(begin) as write:
        tables = write.txn.tables
        cutoff = tables.clock.confirmed() - timedelta(days=settings.history_days)
        tables.ledger.record_time()
        tables.evidence.erase_older(project, cutoff)
        ids = tables.messages.ids(project, before=cutoff)
        if len(ids) <= _MAX_PRUNED_SINGLY:
            purge.purge_messages(write.txn, ids, PRUNE)
            return len(ids)
        purge.purge_in_batches(write, ids, PRUNE)
    for corpus in ("message", "excerpt"):
        yield_lock()
        with database.write() as tables:
            compact(tables.connection, corpus)
    return len(ids)
