"""Importer for Afterword's own Markdown export, with the person's edits to it."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.items import Format, ImportIssue, Item, ParsedRow
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Memory
from afterword.runtime.workspace import Workspace
from afterword.text.escaping import replace_invalid_characters
from afterword.text.jsonl import parse_object

PROJECT_FILE = "MEMORY.md"
PERSONAL_FILE = "USER.md"
HEADER = "<!-- Exported by Afterword"
_METADATA_LINE = r"\*[^*]*\* <!-- afterword (\{.*\}) -->\s*"
_NOT_AN_EXPORT = "the file is not UTF-8, or has lost the export's first line"


def checksum(text: str) -> str:
    """Return a checksum that ignores whitespace, since editors change line endings."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]


def is_export(path: Path) -> bool:
    return parsing.read_head(path).startswith(HEADER)


def _candidate_files(path: Path) -> list[Path]:
    others = sorted(path.glob(f"projects/*/{PROJECT_FILE}"))
    return list(filter(Path.is_file, (path, path / PROJECT_FILE, path / PERSONAL_FILE, *others)))


def _read(path: Path, workspace: Workspace) -> Iterator[Item]:
    for file in _candidate_files(path):
        name = file.relative_to(path.parent if file == path else path).as_posix()
        if not is_export(file):
            yield ImportIssue(name, _NOT_AN_EXPORT, "failed")
            continue
        lines = parsing.read_whole(file).split("\n")
        starts = [n for n, line in enumerate(lines) if line.startswith("## ")]
        found: list[ParsedRow] = []
        for start, end in pairwise([*starts, len(lines)]):
            position = f"{name} line {start + 1}"
            try:
                found.append(ParsedRow(position, _parse_section(lines[start:end], workspace)))
            except InvalidInput:
                yield ImportIssue(position, "the comment under the title is damaged", "failed")
        # A section added by hand gets the project of the other sections in its file.
        project = next(filter(None, (each.row.get("project") for each in found)), None)
        scope = {"personal": file.name == PERSONAL_FILE, "project": project}
        yield from (replace(each, row={**each.row, **scope}) for each in found)


def _parse_section(lines: list[str], workspace: Workspace) -> parsing.Fields:
    """Parse one `## ` section into a row of the native format."""
    first, _, rest = (body := "\n".join(lines[1:]).strip()).partition("\n")
    match = re.fullmatch(_METADATA_LINE, first)
    row = parse_object(match[1].encode()) if match else {"id": "added"}
    text = re.sub(r"(?m)^\\(\\*## )", r"\1", rest if match else body)
    if match and row.pop("digest", None) != checksum(text):
        # The person edited the text, so it becomes their memory and supersedes the original.
        row |= dict.fromkeys(("trust", "updated", "anchors", "created"))
        with workspace.read_unchecked() as txn:
            original = txn.tables.memories.get(replace_invalid_characters(str(row.get("id"))))
            # An earlier import of an edit may have superseded the original already.
            while original and (successor := _successor(txn, original)):
                original = successor
        if original is not None and checksum(original.text) != checksum(text):
            row |= {"id": f"edited:{original.id}", "supersedes": original.id}
    return row | {"title": lines[0].removeprefix("## "), "text": text}


def _successor(txn: ReadTransaction, memory: Memory) -> Memory | None:
    successor = txn.tables.memories.get(memory.superseded_by or "")
    return successor if successor and successor.created > memory.created else None


FORMAT = Format(
    "Afterword Markdown export",
    lambda path: any(map(is_export, _candidate_files(path))),
    _read,
    name="native-markdown",
    # Its files are named like dsh-memory's, but start with a unique header.
    order=10,
)
