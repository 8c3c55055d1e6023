"""Importer for the JSON array that Respire's `rsrs export` writes."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from afterword.importers import parsing
from afterword.importers.items import Format, ImportIssue, Item, ManualExport
from afterword.importers.parsing import Fields, as_text, split_list

_KINDS = {
    "context": "fact",
    "knowledge": "fact",
    "decision": "decision",
    "preference": "preference",
    "task": "next",
    "skill": "procedure",
}


def _recognizes(path: Path) -> bool:
    start = parsing.read_head(path)
    return (
        start.startswith("[")
        and "content" in (keys := parsing.json_keys(start))
        and ("role" not in keys)
    )


def _read(path: Path) -> Iterator[Item]:
    parsed = list(parsing.json_records(parsing.read_json(path), "record"))
    records = [each for each in parsed if not isinstance(each, ImportIssue)]
    yield from (each for each in parsed if isinstance(each, ImportIssue))
    by_id = {
        as_text(record["id"]): (position, record) for position, record in records if "id" in record
    }
    is_multi_project = parsing.spans_projects(record.get("project") for _, record in records)

    def project_of(record: Fields) -> str | None:
        return as_text(record.get("project")) or None if is_multi_project else None

    successors = {as_text(record.get("supersedes")): record for _, record in records}

    def scoped_to(project: str | None, record: Fields) -> Fields:
        """Return the record without supersession links that leave `project`.

        Links cannot cross projects, but a superseded record must not become live again.
        """
        successor = successors.get(as_text(record["id"])) if "id" in record else None
        _, predecessor = by_id.get(as_text(record.get("supersedes")), (None, record))
        is_linked = project_of(record) == project_of(predecessor) == project
        # If the successor was not exported, only `superseded_by` shows the supersession.
        is_superseded = project_of(successor) != project if successor else "supersededby" in record
        supersedes = record.get("supersedes") if is_linked else None
        return {
            **record,
            "supersedes": supersedes,
            "state": "superseded" if is_superseded else None,
        }

    copied: set[tuple[str | None, str]] = set()
    for position, record in records:
        project = project_of(record)
        yield from _memory(position, scoped_to(project, record), project)
        for other in split_list(record.get("seealso")):
            ends = (record.get("title"), by_id[other][1].get("title") if other in by_id else None)
            if all(ends):
                yield parsing.edge_item(position, ends[0], "see also", ends[1], project)
            else:
                yield ImportIssue(
                    position, "a see_also was dropped: it names no titled record", "altered"
                )
        # Respire has one tree for all projects, so copy a record's ancestors into its project.
        while (parent_id := as_text(record.get("parentid"))) in by_id and (
            project,
            parent_id,
        ) not in copied:
            copied.add((project, parent_id))
            position, record = by_id[parent_id]
            if project_of(record) != project:
                yield from _memory(position, scoped_to(project, record), project)


def _memory(position: str, record: Fields, project: str | None) -> Iterator[Item]:
    def key(name: str) -> str | None:
        return f"respire:{project or ''}:{as_text(record[name])}" if record.get(name) else None

    kind = as_text(record.get("kind") or record.get("type")).lower()
    importance = as_text(record.get("importance")).lower()
    # A trivial record is a diary entry: it describes finished work.
    is_done = (kind, importance) == ("task", "trivial")
    row = {
        "id": key("id"),
        "ref": as_text(record.get("id")),
        "text": record.get("content"),
        # Agents write these, and Respire has no review.
        "trust": "agent",
        "kind": "progress" if is_done else _KINDS.get(kind),
        "importance": importance if importance == "important" else None,
        "parent": key("parentid"),
        "supersedes": key("supersedes"),
        "state": record["state"],
        "created": record.get("createdat"),
        "updated": record.get("updatedat"),
        "expires": record.get("validuntil"),
    }
    tags = split_list(record.get("tags")) + ([kind] if kind and kind not in _KINDS else [])
    return parsing.memory_items(
        position, row, title=record.get("title"), tags=tags, project=project
    )


def _is_installed() -> bool:
    return (Path.home() / ".rsrs").is_dir() or shutil.which("rsrs") is not None


FORMAT = Format(
    "Respire export", _recognizes, lambda path, _: _read(path), name="respire", order=80
)
MANUAL_EXPORT = ManualExport(
    "Respire", "run `rsrs export respire.json`", "respire.json", _is_installed, order=10
)
