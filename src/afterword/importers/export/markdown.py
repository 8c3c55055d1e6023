"""Exports the live memories as Markdown: a folder with MEMORY.md and USER.md."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from afterword import files
from afterword.errors import InvalidInput
from afterword.importers.export import jsonl
from afterword.importers.formats.native_markdown import (
    HEADER,
    PERSONAL_FILE,
    PROJECT_FILE,
    checksum,
    is_export,
)
from afterword.importers.native import project_refs
from afterword.importers.report import ExportReport
from afterword.memory.read_transaction import ReadTransaction
from afterword.projects.manage import display_name
from afterword.records import Memory, Scope, local_day
from afterword.runtime.workspace import Workspace
from afterword.store.visibility import Visibility

_COMMENT_FIELDS = (
    "id",
    "kind",
    "trust",
    "importance",
    "pinned",
    "tags",
    "triggers",
    "task",
    "parent",
)
_MORE_COMMENT_FIELDS = ("created", "updated", "expires", "ref", "anchors", "project")


def export_folder(workspace: Workspace, folder: Path, *, everything: bool) -> ExportReport:
    """Export the live memories as Markdown files.

    Writes nothing if it would overwrite any file other than an unedited earlier export.
    """
    folder = jsonl.validate_target(workspace, folder / PROJECT_FILE).parent
    pages: dict[Path, bytes] = {}
    project_name = display_name(workspace)
    with workspace.read() as txn:
        projects, project = txn.tables.projects, txn.view.project
        parts = [(PROJECT_FILE, project_name, Visibility(project, only=Scope.PROJECT))]
        parts.append((PERSONAL_FILE, "Personal memory", Visibility(None, only=Scope.PERSONAL)))
        for other in projects.listing() if everything else ():
            if other.id != project and other.memories:
                name = re.sub(r"[^\w]+", "-", other.name)[:40]
                view = Visibility(other.id, only=Scope.PROJECT)
                parts.append((f"projects/{name}-{other.id[:8]}/{PROJECT_FILE}", other.name, view))
        count, refs = 0, project_refs.export_refs(txn.tables) if everything else {}
        for name, title, view in parts:
            memories = txn.tables.memories.live(replace(view, all_tasks=True))
            pages[folder / name] = _with_checksum(_render_page(txn, refs, title, memories))
            count += len(memories)
        elsewhere = 0 if everything else txn.tables.memories.count_elsewhere(txn.view)
    try:
        for path in pages:
            _require_overwritable(path)
        for path, content in pages.items():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            files.write_private(path, content)
    except OSError as error:
        raise InvalidInput(f"{folder} cannot be written: {error.strerror}.") from error
    return ExportReport(str(folder), count, elsewhere)


def _render_page(
    txn: ReadTransaction, refs: jsonl.Refs, title: str, memories: Iterable[Memory]
) -> str:
    blocks = [f"# {' '.join(title.split())}"]
    for memory in memories:
        row = jsonl.to_row(txn, refs, memory)
        metadata = {
            name: row[name] for name in _COMMENT_FIELDS + _MORE_COMMENT_FIELDS if name in row
        }
        metadata["digest"] = checksum(row["text"])
        pinned = "pinned" if memory.pinned else ""
        labels = [memory.kind, memory.trust, local_day(memory.updated), pinned]
        comment = jsonl.as_json(metadata).replace(">", r"\u003e")
        blocks.append(f"## {row['title']}")
        blocks.append(f"*{', '.join(filter(None, labels))}* <!-- afterword {comment} -->")
        # Escape `## ` in the text, so that only a memory's title starts a section.
        blocks.append(re.sub(r"(?:^|(?<=[\r\n]))(\\*## )", r"\\\1", row["text"]))
    return "\n\n".join(blocks) + "\n"


def _with_checksum(page: str) -> bytes:
    """Prefix the page with a header that contains its checksum, for detecting edits."""
    return f"{HEADER} ({checksum(page)}) -->\n{page}".encode()


def _require_overwritable(path: Path) -> None:
    """Raise InvalidInput if `path` exists and is not an unedited export."""
    if not (path.exists() or path.is_symlink()):
        return
    if path.is_symlink() or not is_export(path):
        raise InvalidInput(
            f"{path} is not from an export. Nothing was written. Name another folder."
        )
    header, _, page = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
    if checksum(page) not in header:
        raise InvalidInput(
            f"{path} was edited since it was exported. Nothing was written. Import it to keep "
            "the edits, and then delete it, or name another folder."
        )
