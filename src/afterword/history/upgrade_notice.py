"""One-time notice, for a library migrated from format 1, that capture now keeps more by default."""

from contextlib import suppress

from afterword.errors import AfterwordError
from afterword.runtime.workspace import Workspace

NOTICE = (
    "Afterword now also keeps the agent's shell commands, their error lines and the paths that it "
    "edits, with secrets redacted. To keep only the conversation: "
    "afterword config set capture conversation"
)


def is_notice_due(workspace: Workspace) -> bool:
    with suppress(AfterwordError), workspace.read_unchecked() as txn:
        is_default = txn.settings.captures and txn.settings.capture == "work"
        return is_default and txn.tables.project_settings.former_default() == "untold"
    return False


def record_shown(workspace: Workspace) -> None:
    """Record that the notice was shown. If this fails, it is shown again."""
    with suppress(AfterwordError), workspace.runtime.database.write() as tables:
        tables.project_settings.record_default_notice()
