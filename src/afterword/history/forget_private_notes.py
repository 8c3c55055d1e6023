"""Forgets the notes that an agent saved in a turn that was only later found to be private."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.writes import revive_replaced
from afterword.records import Memory, State, Trust, now
from afterword.runtime.workspace import Workspace


def forget_notes(
    workspace: Workspace,
    start: float,
    end: float | None = None,
    is_logged: Callable[[str], bool] = lambda _: False,
) -> None:
    """Forget the session's notes created in [start, end), and restore those that they replaced.

    Notes saved through an MCP server carry another session's name, so they are recognized by their
    id appearing in the session log (`is_logged`).
    """

    def notes(read_txn: ReadTransaction) -> list[Memory]:
        memories, caller = read_txn.tables.memories, read_txn.caller
        since = datetime.fromtimestamp(start, UTC)
        until = datetime.fromtimestamp(end, UTC) if end else now()
        return [
            x
            for x in memories.by_docs(memories.written_between(since, now())).values()
            if since <= x.created < until
            and x.state in (State.LIVE, State.HELD)
            and x.trust is not Trust.CONFIRMED
            and x.score is None
            and x.provenance.host == caller.host
            and (x.provenance.session == caller.session or is_logged(read_txn.short_id(x)))
        ]

    with workspace.read_unchecked() as read_txn:
        if read_txn.settings.mode != "on" or not notes(read_txn):
            return
    with workspace.write() as write_txn:
        for note in notes(write_txn):
            write_txn.save(replace(note, state=State.FORGOTTEN), "forget")
            revive_replaced(write_txn, note, "restore")
