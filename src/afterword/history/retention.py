"""Forgets, purges and prunes history by the session or the project."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from afterword.errors import AmbiguousId, NotFound
from afterword.history import harvest
from afterword.memory import purge, writes
from afterword.memory.purge_quotes import Quote, quotations_of, still_quoting
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import HOUSEKEEPER, Author, Caller, Message, State
from afterword.runtime import Runtime, Workspace
from afterword.store.revision_log import Stamp
from afterword.store.visibility import Visibility


@dataclass(frozen=True)
class Removal:
    memories: int
    messages: int
    quotes: tuple[Quote, ...] = field(default=(), compare=False)
    """After a purge, what still repeats its text."""


def find_session(txn: ReadTransaction, wanted: str) -> str:
    """The session that has this id or the start of it, or that holds the message with this id."""
    tables, project = txn.tables, txn.view.project
    names = set(tables.sessions.numbers(project).values())
    if project:
        # One that was not captured may still be in the audit.
        names |= tables.uses.sessions(tables.projects.members(project))
    found = {wanted} & names or {name for name in names if wanted and name.startswith(wanted)}
    if len(found) > 1:
        raise AmbiguousId(f"{wanted} begins more than one session's id. Give more of it.")
    if found:
        return found.pop()
    with suppress(NotFound):
        if isinstance(record := txn.find(wanted), Message):
            return record.session
    raise NotFound(f"This project has no session {wanted[:60]!r}. `afterword sessions` lists them.")


def forget_session(txn: WriteTransaction, wanted: str) -> Removal:
    session = find_session(txn, wanted)
    ids = txn.tables.messages.ids(txn.view.project, session=session, states=[State.LIVE])
    writes.forget_messages(txn, ids)
    return Removal(0, len(ids))


def read_before_purging(workspace: Workspace) -> None:
    """What has been read stays out by its id, which unlike its time needs no right clock."""
    runtime = workspace.runtime
    if harvest.allowed(runtime):
        harvest.harvest(runtime, only=workspace.place(runtime.layers()))


def purge_session(txn: WriteTransaction, wanted: str) -> Removal:
    session = find_session(txn, wanted)
    tables, project = txn.tables, known_project(txn)
    messages = map(tables.messages.get, tables.messages.ids(project, session=session))
    words = quotations_of(
        tables, [*purge.typed_in(tables, project, session), *filter(None, messages)]
    )
    return Removal(*purge.purge_session(txn, project, session), still_quoting(tables, words))


def forget_project(txn: WriteTransaction) -> Removal:
    project = known_project(txn)
    ids = txn.tables.messages.ids(project, states=[State.LIVE])
    writes.forget_messages(txn, ids)
    txn.tables.excerpts.forget_commits(project, txn.tables.log, txn.stamp)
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
    tables, project = txn.tables, known_project(txn)
    messages = tables.messages.exportable(Visibility(project), forgotten=True)
    words = quotations_of(tables, [*tables.memories.of_project(project), *messages])
    return Removal(*purge.purge_project(txn, project), still_quoting(tables, words))


def known_project(txn: ReadTransaction) -> str:
    if txn.view.project is None:
        raise NotFound("The library holds nothing of this project.")
    return txn.view.project


def prune(runtime: Runtime) -> int:
    """Apply `history_days` in every project, and return how many messages that erased."""
    layers = runtime.layers()
    with runtime.database.read() as tables:
        projects = {x: layers.resolve(tables.switches.of(x)) for x in tables.projects.ids()}
    erased = 0
    for project, settings in projects.items():
        if settings.history_days:
            # The person set the limit, so the erasing is theirs.
            caller, stamp = Caller(Author.PERSON, HOUSEKEEPER), Stamp(Author.PERSON)
            with runtime.database.write() as tables:
                erased += purge.prune(
                    WriteTransaction(tables, Visibility(project), caller, settings, stamp)
                )
    if erased:
        # This runs unasked every day, and must not keep the hosts from writing.
        runtime.database.erase_leftovers(rewrite=False)
    return erased
