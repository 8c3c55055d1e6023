"""Binds the sources of a legacy TencentDB database to projects."""

from collections.abc import Sequence
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.runtime import Workspace, require_person
from afterword.text.display import well_formed


def bind(workspace: Workspace, path: Path, session_keys: Sequence[str]) -> bool:
    """Let this project search those sources of the file, which need not be there now.

    False if it had them all. Raises Refused for an agent, and InvalidInput for a link.
    """
    require_person(workspace.caller, "bind a source")
    workspace.require_project()
    path = path.expanduser().absolute()
    if path.is_symlink() or path.parent.is_symlink():
        raise InvalidInput(f"{path} is reached through a link. Name the file itself.")
    if any(well_formed(x) != x for x in (str(path), *session_keys)):
        raise InvalidInput("The path or a session key is not text. Copy it from the list.")
    if not session_keys:
        return False
    place = workspace.place(workspace.runtime.layers())
    with workspace.runtime.database.writing(create=True) as tables:
        project = tables.projects.ensure(place, workspace.caller.author)
        return tables.legacy.bind(project, str(path.resolve()), session_keys)
