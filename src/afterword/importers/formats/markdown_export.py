"""Writes and imports the Markdown export: a folder with MEMORY.md and USER.md."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from afterword import files
from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.items import Format, ImportIssue, Item, ParsedRow
from afterword.importers.native import jsonl, project_refs
from afterword.importers.report import ExportReport
from afterword.memory.read_transaction import ReadTransaction
from afterword.projects.manage import display_name
from afterword.records import Memory, Scope, local_day
from afterword.runtime.workspace import Workspace
from afterword.store.visibility import Visibility
from afterword.text.display import replace_invalid_characters
from afterword.text.jsonl import parse_object

_PROJECT_FILE = "MEMORY.md"
_PERSONAL_FILE = "USER.md"
_HEADER = "<!-- Exported by Afterword"
_METADATA_LINE = r"\*[^*]*\* <!-- afterword (\{.*\}) -->\s*"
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
    folder = jsonl.validate_target(workspace, folder / _PROJECT_FILE).parent
    pages: dict[Path, bytes] = {}
    project_name = display_name(workspace)
    with workspace.read() as txn:
        projects, project = txn.tables.projects, txn.view.project
        parts = [(_PROJECT_FILE, project_name, Visibility(project, only=Scope.PROJECT))]
        parts.append((_PERSONAL_FILE, "Personal memory", Visibility(None, only=Scope.PERSONAL)))
        for other in projects.listing() if everything else ():
            if other.id != project and other.memories:
                name = re.sub(r"[^\w]+", "-", other.name)[:40]
                view = Visibility(other.id, only=Scope.PROJECT)
                parts.append((f"projects/{name}-{other.id[:8]}/{_PROJECT_FILE}", other.name, view))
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
        metadata["digest"] = _digest(row["text"])
        labels = [memory.kind, memory.trust, local_day(memory.updated), "pinned" * memory.pinned]
        comment = jsonl.as_json(metadata).replace(">", r"\u003e")
        blocks.append(f"## {row['title']}")
        blocks.append(f"*{', '.join(filter(None, labels))}* <!-- afterword {comment} -->")
        # Escape `## ` in the text, so that only a memory's title starts a section.
        blocks.append(re.sub(r"(?:^|(?<=[\r\n]))(\\*## )", r"\\\1", row["text"]))
    return "\n\n".join(blocks) + "\n"


def _with_checksum(page: str) -> bytes:
    """Prefix the page with a header that contains its checksum, for detecting edits."""
    return f"{_HEADER} ({_digest(page)}) -->\n{page}".encode()


def _digest(text: str) -> str:
    """Return a checksum that ignores whitespace, since editors change line endings."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]


def _require_overwritable(path: Path) -> None:
    """Raise InvalidInput if `path` exists and is not an unedited export."""
    if not (path.exists() or path.is_symlink()):
        return
    if path.is_symlink() or not _is_export(path):
        raise InvalidInput(
            f"{path} is not from an export. Nothing was written. Name another folder."
        )
    header, _, page = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")
    if _digest(page) not in header:
        raise InvalidInput(
            f"{path} was edited since it was exported. Nothing was written. Import it to keep "
            "the edits, and then delete it, or name another folder."
        )


def _is_export(path: Path) -> bool:
    return parsing.read_head(path).startswith(_HEADER)


def _export_files(path: Path) -> list[Path]:
    others = sorted(path.glob(f"projects/*/{_PROJECT_FILE}"))
    return list(filter(_is_export, (path, path / _PROJECT_FILE, path / _PERSONAL_FILE, *others)))


def _read(path: Path, workspace: Workspace) -> Iterator[Item]:
    for file in _export_files(path):
        lines = parsing.read_whole(file).split("\n")
        starts = [n for n, line in enumerate(lines) if line.startswith("## ")]
        name = file.relative_to(path.parent if file == path else path).as_posix()
        found: list[ParsedRow] = []
        for start, end in pairwise([*starts, len(lines)]):
            position = f"{name} line {start + 1}"
            try:
                found.append(ParsedRow(position, _parse_section(lines[start:end], workspace)))
            except InvalidInput:
                yield ImportIssue(position, "the comment under the title is damaged", "failed")
        # A section added by hand gets the project of the other sections in its file.
        project = next(filter(None, (each.row.get("project") for each in found)), None)
        scope = {"personal": file.name == _PERSONAL_FILE, "project": project}
        yield from (replace(each, row={**each.row, **scope}) for each in found)


def _parse_section(lines: list[str], workspace: Workspace) -> parsing.Fields:
    """Parse one `## ` section into a row of the native format."""
    first, _, rest = (body := "\n".join(lines[1:]).strip()).partition("\n")
    match = re.fullmatch(_METADATA_LINE, first)
    row = parse_object(match[1].encode()) if match else {"id": "added"}
    text = re.sub(r"(?m)^\\(\\*## )", r"\1", rest if match else body)
    if match and row.pop("digest", None) != _digest(text):
        # The person edited the text, so it becomes their memory and supersedes the original.
        row |= dict.fromkeys(("trust", "updated", "anchors", "created"))
        with workspace.read_unchecked() as txn:
            original = txn.tables.memories.get(replace_invalid_characters(str(row.get("id"))))
            # An earlier import of an edit may have superseded the original already.
            while original and (successor := _successor(txn, original)):
                original = successor
        if original is not None and _digest(original.text) != _digest(text):
            row |= {"id": f"edited:{original.id}", "supersedes": original.id}
    return row | {"title": lines[0].removeprefix("## "), "text": text}


def _successor(txn: ReadTransaction, memory: Memory) -> Memory | None:
    successor = txn.tables.memories.get(memory.superseded_by or "")
    return successor if successor and successor.created > memory.created else None


FORMAT = Format(
    "Afterword Markdown export",
    lambda path: bool(_export_files(path)),
    _read,
    name="native-markdown",
)
