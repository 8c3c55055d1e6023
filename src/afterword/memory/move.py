"""Moves memories and sessions from one project to another."""

from collections.abc import Collection
from dataclasses import replace

from afterword.memory import dedupe, purge
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Memory
from afterword.settings import Settings
from afterword.store.history import session_moves
from afterword.store.projects.origins import Records
from afterword.store.tables import Tables


def move_checkout(tables: Tables, checkout: str, project: str, home: str) -> Records:
    """Move all that came from the checkout out of `project`, a leader, and return it."""
    records = tables.origins.records(checkout, project)
    move_records(tables, records, project, home)
    tables.origins.move_bindings(checkout, project, home, tables.projects.leader(home))
    return records


def move_records(tables: Tables, records: Records, project: str, home: str) -> None:
    """From `project`, a leader, to `home`. `undo` passes over it."""
    change, leader = purge.unattended(tables, project, Settings()), tables.projects.leader(home)
    session_moves.move(tables, records.sessions, project, home, change.stamp)
    if records.memories:
        dedupe.unfold_all(change)
        for memory in _with_proposals(tables, set(records.memories), project):
            tables.heads.move(memory, home, change.stamp)
        mend_references(change, project, leader)
    # Each checkout's are read again, for the project that it is in now.
    tables.excerpts.clear_commits(tables.projects.members(project))


def mend_references(txn: WriteTransaction, *projects: str) -> None:
    """Once they are apart, no memory may depend on a merge or a parent in the other project."""
    dedupe.part(txn, *projects)
    for project in projects:
        for memory in txn.tables.memories.of_project(project):
            if memory.is_active and memory.parent and not txn.can_hold(memory.parent, memory):
                txn.save(replace(memory, parent=None), "attach")


def _with_proposals(tables: Tables, ids: Collection[str], project: str) -> list[Memory]:
    """A proposal to change a memory goes where that memory is."""
    return [
        memory
        for memory in tables.memories.of_project(project)
        if memory.project and (memory.proposal.target if memory.proposal else memory.id) in ids
    ]
