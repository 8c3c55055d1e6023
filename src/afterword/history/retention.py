"""Forgets, purges and prunes history by the session or the project."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from afterword.errors import AmbiguousId, NotFound
from afterword.history import harvest
from afterword.memory import purge, writes
from afterword.memory.purge_quotes import Quote, quotations_of, still_quoting
from afterword.memory.read_transaction import Access
from afterword.memory.write_transaction import Change
from afterword.records import HOUSEKEEPER, Author, Caller, Message, State
from afterword.runtime import Runtime, Workspace
from afterword.store.revision_log import Stamp
from afterword.store.visibility import View


@dataclass(frozen=True)
class Removal:
    memories: int
    messages: int
    quotes: tuple[Quote, ...] = field(default=(), compare=False)
    """After a purge, what still repeats its text."""


def find_session(access: Access, wanted: str) -> str:
    """The session that has this id or the start of it, or that holds the message with this id."""
    tables, project = access.tables, access.view.project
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
        if isinstance(record := access.find(wanted), Message):
            return record.session
    raise NotFound(f"This project has no session {wanted[:60]!r}. `afterword sessions` lists them.")


def forget_session(change: Change, wanted: str) -> Removal:
    session = find_session(change, wanted)
    ids = change.tables.messages.ids(change.view.project, session=session, states=[State.LIVE])
    writes.forget_messages(change, ids)
    return Removal(0, len(ids))


def read_before_purging(workspace: Workspace) -> None:
    """What has been read stays out by its id, which unlike its time needs no right clock."""
    runtime = workspace.runtime
    if harvest.allowed(runtime):
        harvest.harvest(runtime, only=workspace.place(runtime.layers()))


def purge_session(change: Change, wanted: str) -> Removal:
    session = find_session(change, wanted)
    tables, project = change.tables, known_project(change)
    messages = map(tables.messages.get, tables.messages.ids(project, session=session))
    words = quotations_of(
        tables, [*purge.typed_in(tables, project, session), *filter(None, messages)]
    )
    return Removal(*purge.purge_session(change, project, session), still_quoting(tables, words))


def forget_project(change: Change) -> Removal:
    project = known_project(change)
    ids = change.tables.messages.ids(project, states=[State.LIVE])
    writes.forget_messages(change, ids)
    change.tables.excerpts.forget_commits(project, change.tables.log, change.stamp)
    live = [
        memory
        for memory in change.tables.memories.of_project(project)
        if memory.project and memory.state in (State.LIVE, State.HELD)
    ]
    # Read one by one, since forgetting a parent moves its children.
    for memory in filter(None, map(change.tables.memories.get, (x.id for x in live))):
        change.save(replace(memory, state=State.FORGOTTEN), "forget")
    return Removal(sum(x.is_active for x in live), len(ids))


def purge_project(change: Change) -> Removal:
    tables, project = change.tables, known_project(change)
    messages = tables.messages.exportable(View(project), forgotten=True)
    words = quotations_of(tables, [*tables.memories.of_project(project), *messages])
    return Removal(*purge.purge_project(change, project), still_quoting(tables, words))


def known_project(access: Access) -> str:
    if access.view.project is None:
        raise NotFound("The library holds nothing of this project.")
    return access.view.project


def prune(runtime: Runtime) -> int:
    """Apply `history_days` in every project, and return how many messages that erased."""
    layers = runtime.layers()
    with runtime.database.reading() as tables:
        projects = {x: layers.resolve(tables.switches.of(x)) for x in tables.projects.ids()}
    erased = 0
    for project, settings in projects.items():
        if settings.history_days:
            # The person set the limit, so the erasing is theirs.
            caller, stamp = Caller(Author.PERSON, HOUSEKEEPER), Stamp(Author.PERSON)
            with runtime.database.writing() as tables:
                erased += purge.prune(Change(tables, View(project), caller, settings, stamp))
    if erased:
        # This runs unasked every day, and must not keep the hosts from writing.
        runtime.database.erase_leftovers(rewrite=False)
    return erased
