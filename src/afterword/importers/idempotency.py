"""What a second import may add: deterministic ids, run-once steps and undone records."""

import hashlib
import json
from collections.abc import Callable

from afterword.memory.permissions import require_person
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Message, Record, State
from afterword.runtime.workspace import Workspace
from afterword.store.tables import Tables

_DONE_FLAG = "carried"


def stable_id(*parts: str) -> str:
    """Return a deterministic id in the library's format. It is unaffected by project links."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def run_once(
    action: Callable[[Workspace], bool], *name: str, by_project: bool = True
) -> Callable[[Workspace], bool]:
    """Wrap a step so that it runs only once, and only for the person.

    The run is recorded, so a re-import does not restore what the person has since removed.
    """

    def run(workspace: Workspace) -> bool:
        require_person(workspace.caller, "import vault entries, project links or bindings")
        with workspace.runtime.database.read() as tables:
            project = tables.resolver.find(workspace.locate(workspace.runtime.layers()))
            members = tables.projects.members(project) if project else []
            if any(
                tables.flags.has(_DONE_FLAG, x, *name) for x in (members if by_project else [""])
            ):
                return False
        has_changed = action(workspace)
        with workspace.write_settings(has_project=by_project) as (tables, project):
            tables.flags.add(_DONE_FLAG, project, *name)
        return has_changed

    return run


def was_undone(tables: Tables, record: Record) -> bool:
    """Whether `undo` reverted the record's creation, so that the person may import it again."""
    if record.state is not State.FORGOTTEN:
        return False
    if isinstance(record, Message):
        version = tables.revision_log.version()
        return record.id not in tables.cache.get("changed", version, tables.messages.changed_ids)
    return not any(tables.revision_log.undoable_entries(record.id))


def can_reimport(txn: WriteTransaction, record: Record) -> bool:
    return not txn.caller.is_agent and was_undone(txn.tables, record)
