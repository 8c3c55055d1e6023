"""What the predecessors' readers share: lasting ids, and steps that are taken only once."""

import hashlib
import json
from collections.abc import Callable

from afterword.runtime import Workspace, require_person

_CARRIED = "carried"


def id_for(*parts: str) -> str:
    """An id in the library's own form, by which a record is known again after a project link."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def once(
    action: Callable[[Workspace], bool], *name: str, by_project: bool = True
) -> Callable[[Workspace], bool]:
    """A step of the person's that is put on record, so that what they take back stays so."""

    def run(workspace: Workspace) -> bool:
        require_person(workspace.caller, "import vault entries, project links or bindings")
        with workspace.runtime.database.read() as tables:
            project = tables.resolver.find(workspace.place(workspace.runtime.layers()))
            members = tables.projects.members(project) if project else []
            if any(tables.marks.has(_CARRIED, x, *name) for x in (members if by_project else [""])):
                return False
        has_changed = action(workspace)
        with workspace.write_settings(has_project=by_project) as (tables, project):
            tables.marks.add(_CARRIED, project, *name)
        return has_changed

    return run
