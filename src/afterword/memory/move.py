"""Moves memories and sessions from one project to another."""

from collections.abc import Collection
from dataclasses import replace

from afterword.memory import dedupe
from afterword.memory.write_transaction import WriteTransaction, system_transaction
from afterword.records import Memory, State
from afterword.settings import Settings
from afterword.store.history import session_moves
from afterword.store.projects.record_origins import RecordSet
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility


def move_checkout(tables: Tables, checkout: str, project: str, destination: str) -> RecordSet:
    """Move a checkout's records from `project`, a leader, to `destination`, and return them."""
    records = tables.origins.records(checkout, project)
    move_records(tables, records, project, destination)
    tables.origins.move_bindings(
        checkout, project, destination, tables.projects.leader(destination)
    )
    return records


def move_records(tables: Tables, records: RecordSet, project: str, destination: str) -> None:
    """Move records from `project`, a leader, to `destination`. `undo` skips this change."""
    txn, leader = (
        system_transaction(tables, project, Settings()),
        tables.projects.leader(destination),
    )
    session_moves.move(tables, records.sessions, project, destination, txn.stamp)
    if records.memories:
        dedupe.undo_capsules(txn)
        for memory in _with_proposals(tables, set(records.memories), project):
            tables.memory_writer.move(memory, destination, txn.stamp)
        repair_references(txn, project, leader)
    # Each checkout's commits are read again, for the project that it is in now.
    tables.excerpts.clear_commits(tables.projects.members(project))


def repair_references(txn: WriteTransaction, *projects: str) -> None:
    """After a split, remove references to a merge or a parent in the other project."""
    dedupe.revive_after_unlink(txn, *projects)
    for project in projects:
        view = Visibility(project, all_tasks=True)
        for memory in txn.tables.memories.with_parents(view):
            if memory.parent and not txn.is_valid_parent(memory.parent, memory):
                txn.save(replace(memory, parent=None), "attach")


def _with_proposals(tables: Tables, ids: Collection[str], project: str) -> list[Memory]:
    """Return the memories with `ids`, and the proposals to change them, which move with them."""
    return [
        memory
        for memory in tables.memories.with_proposals(ids)
        if memory.project == project and memory.state is not State.PURGED
    ]
