"""Takes back what an agent saved in a turn that became private midway, or was not marked."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from afterword.memory.read_transaction import Access
from afterword.records import Memory, State, Trust, now
from afterword.runtime import Workspace


def forget_notes(
    workspace: Workspace,
    start: float,
    end: float | None = None,
    is_logged: Callable[[str], bool] = lambda _: False,
) -> None:
    """An MCP server's have another session's name, so they are known by their id in the log."""

    def notes(access: Access) -> list[Memory]:
        memories, caller = access.tables.memories, access.caller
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
            and (x.provenance.session == caller.session or is_logged(access.short_id(x)))
        ]

    with workspace.inspecting() as access:
        if access.settings.mode != "on" or not notes(access):
            return
    with workspace.changing() as change:
        for note in notes(change):
            change.save(replace(note, state=State.FORGOTTEN), "forget")
            for old in filter(None, map(change.tables.memories.get, note.replaces)):
                if old.superseded_by == note.id and old.trust is not Trust.CONFIRMED:
                    change.save(replace(old, state=State.LIVE, superseded_by=None), "restore")
