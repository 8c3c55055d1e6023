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
        with workspace.runtime.database.reading() as tables:
            project = tables.projects.find(workspace.place(workspace.runtime.layers()))
            members = tables.projects.members(project) if project else []
            marks = (_mark(each, name) for each in (members if by_project else [""]))
            if any(map(tables.sessions.stamp, marks)):
                return False
        has_changed = action(workspace)
        place = workspace.place(workspace.runtime.layers())
        with workspace.runtime.database.writing(create=True) as tables:
            project = tables.projects.ensure(place, workspace.caller.author) if by_project else ""
            tables.sessions.mark_read(_mark(project, name), _CARRIED)
        return has_changed

    return run


def _mark(project: str, name: tuple[str, ...]) -> str:
    """It stands in for a path among the files that were read, and is hashed like one."""
    return json.dumps([_CARRIED, project, *name])
