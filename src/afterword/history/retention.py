"""Forgets, purges and prunes history, by session or by project."""

from contextlib import suppress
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
from afterword.store.revision_log import PRUNE, ChangeStamp
from afterword.store.visibility import Visibility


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


def forget_session(txn: WriteTransaction, reference: str) -> Removal:
    session = find_session(txn, reference)
    ids = txn.tables.messages.ids(txn.view.project, session=session, states=[State.LIVE])
    writes.forget_messages(txn, ids)
    return Removal(0, len(ids))


def harvest_before_purge(workspace: Workspace) -> None:
    """Harvest the project's logs ahead of a purge, so that their messages get tombstones.

    A tombstone blocks a message by id, which unlike a time cutoff works with a wrong clock.
    """
    runtime = workspace.runtime
    if harvest_permissions.allowed_since(runtime):
        harvest.harvest(runtime, only=workspace.locate(runtime.layers()))


def purge_session(txn: WriteTransaction, reference: str) -> Removal:
    session = find_session(txn, reference)
    tables, project = txn.tables, require_project(txn)
    messages = map(tables.messages.get, tables.messages.ids(project, session=session))
    quotations = quotations_of(
        tables, [*purge.stored_in_session(tables, project, session), *filter(None, messages)]
    )
    return Removal(*purge.purge_session(txn, project, session), still_quoting(tables, quotations))


def forget_project(txn: WriteTransaction) -> Removal:
    project = require_project(txn)
    ids = txn.tables.messages.ids(project, states=[State.LIVE])
    writes.forget_messages(txn, ids)
    txn.tables.excerpts.forget_commits(project, txn.tables.revision_log, txn.stamp)
    live = [
        memory
        for memory in txn.tables.memories.of_project(project)
        if memory.project and memory.state in (State.LIVE, State.HELD)
    ]
    # Read one by one, since forgetting a parent moves its children.
    for memory in filter(None, map(txn.tables.memories.get, (x.id for x in live))):
        txn.save(replace(memory, state=State.FORGOTTEN), "forget")
    return Removal(sum(x.is_active for x in live), len(ids))


def purge_project(txn: WriteTransaction) -> Removal:
    tables, project = txn.tables, require_project(txn)
    messages = tables.messages.exportable(Visibility(project), forgotten=True)
    quotations = quotations_of(tables, [*tables.memories.of_project(project), *messages])
    return Removal(*purge.purge_project(txn, project), still_quoting(tables, quotations))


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
            # The person set the limit, so the purge is attributed to them.
            caller, stamp = Caller(Author.PERSON, SYSTEM_HOST), ChangeStamp(Author.PERSON)
            with runtime.database.write() as tables:
                erased += _prune_project(
                    WriteTransaction(tables, Visibility(project), caller, settings, stamp)
                )
    if erased:
        # This runs in the background every day, and must not block the hosts' writes.
        runtime.database.erase_purged_bytes(rewrite=False)
    return erased


def _prune_project(txn: WriteTransaction) -> int:
    """Erase this project's history that is older than `history_days`."""
    project, days = txn.view.project, txn.settings.history_days
    if project is None or not days:
        return 0
    cutoff = txn.tables.clock.confirmed() - timedelta(days=days)
    txn.tables.ledger.record_time()
    ids = txn.tables.messages.ids(project, before=cutoff)
    purge.purge_messages(txn, ids, PRUNE)
    txn.tables.evidence.erase_older(project, cutoff)
    return len(ids)
