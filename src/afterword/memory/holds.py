"""Holds: when a new memory is parked until the agent places it, and when it is released."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from afterword.memory.permissions import NeedsApproval
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Hit, Memory, State


def must_hold(txn: WriteTransaction, memory: Memory, similar: Sequence[Hit]) -> bool:
    """Whether an agent's new memory resembles others, without saying that it replaces one."""
    return txn.caller.is_agent and bool(similar) and not memory.replaces


def release(txn: WriteTransaction) -> None:
    """Make the held memories of the caller's session live, unchanged."""
    for held in held_in_session(txn):
        # If `strict` was turned on meanwhile, the hold expires and then waits for review.
        with suppress(NeedsApproval):
            join_original_change(txn, held).save(replace(held, state=State.LIVE), "place")


def held_in_session(txn: ReadTransaction) -> list[Memory]:
    """Return the held memories of the caller's session."""
    held = txn.tables.memories.held()
    return [each for each in held if each.provenance.session == txn.caller.session]


def join_original_change(txn: WriteTransaction, held: Memory) -> WriteTransaction:
    """Return `txn` under the id of the change that made the hold, so one `undo` reverts both."""
    *_, first = txn.tables.revision_log.undoable_entries(held.id)
    return replace(txn, stamp=replace(txn.stamp, change=first.change))
