"""Tells the owner of a library from format 1, once, that capture now keeps more by default."""

from contextlib import suppress

from afterword.errors import AfterwordError
from afterword.runtime import Workspace

NOTICE = (
    "Afterword now also keeps the agent's shell commands, their error lines and the paths that it "
    "edits, with secrets redacted. To keep only the conversation: "
    "afterword config set capture conversation"
)


def is_notice_due(workspace: Workspace) -> bool:
    with suppress(AfterwordError), workspace.inspecting() as access:
        is_in_force = access.settings.captures and access.settings.capture == "work"
        return is_in_force and access.tables.switches.former_default() == "untold"
    return False


def mark_told(workspace: Workspace) -> None:
    """If that fails, they are told again."""
    with suppress(AfterwordError), workspace.runtime.database.writing() as tables:
        tables.switches.mark_told_of_default()
