"""Importer for mem0: the JSON result of `get_all()`, and its editor plugin's Markdown export."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.items import Format, ImportIssue, Item, ManualExport
from afterword.importers.markdown_files import parse_key_values
from afterword.importers.parsing import Fields, as_text, normalize_fields, split_list
from afterword.records import Kind

_KINDS = {
    **{kind.value: kind.value for kind in Kind},
    **dict.fromkeys(("anti_pattern", "bug_fix"), "failure"),
    **dict.fromkeys(("user_preference", "convention"), "preference"),
    "session_state": "progress",
}
_KEY_LINE = r"(?i)\s*(id|created_?at|type|confidence|branch|files|categories)\s*:|\s*$"


def _is_json(path: Path) -> bool:
    start = parsing.read_head(path)
    has_prefix = re.match(r'(?i)\[|\{\s*"(results|memories|count|relations)"', start)
    return bool(has_prefix) and bool(parsing.json_keys(start) & {"memory", "results"})


def _read_json(path: Path) -> Iterator[Item]:
    document = parsing.read_json(path)
    top = normalize_fields(document)
    records = list(
        parsing.json_records(top.get("results", top.get("memories", document)), "record")
    )
    is_multi_project = parsing.spans_projects(
        _project(x[1]) for x in records if not isinstance(x, ImportIssue)
    )
    for each in records:
        if isinstance(each, ImportIssue):
            yield each
            continue
        position, record = each
        project = _project(record) if is_multi_project else None
        yield from _memory(position, normalize_fields(record.get("metadata")) | record, project)
    for each in parsing.json_records(top.get("relations", []), "relation"):
        if isinstance(each, ImportIssue):
            yield each
            continue
        position, link = each
        target = link.get("target") or link.get("destination")
        yield parsing.edge_item(position, link.get("source"), link.get("relationship"), target)


def _project(record: Fields) -> str | None:
    return (
        as_text(record.get("appid") or normalize_fields(record.get("metadata")).get("projectid"))
        or None
    )


def _is_markdown(path: Path) -> bool:
    blocks = _blocks(parsing.read_head(path))
    return any({"id", "createdat"} <= header.keys() and len(header) > 2 for _, header in blocks)


def _read_markdown(path: Path) -> Iterator[Item]:
    blocks = list(_blocks(parsing.read_whole(path)))
    if not blocks:
        raise InvalidInput(f"{path} has no block that opens with `---` and an id. Export it again.")
    for line, record in blocks:
        yield from _memory(f"line {line}", record, None)


def _blocks(text: str) -> Iterator[tuple[int, Fields]]:
    """Yield the line number and fields of each memory in the Markdown export.

    A `---` opens a header only if known keys follow it, so a memory's text may contain one.
    """
    lines = text.split("\n")
    delimiters = [n for n, line in enumerate(lines) if line.strip() == "---"]
    headers: list[tuple[int, int]] = []
    for start, end in pairwise(delimiters):
        is_keyed = all(re.match(_KEY_LINE, line) for line in lines[start + 1 : end])
        is_disjoint = not headers or headers[-1][1] < start
        if is_keyed and is_disjoint and "id" in parse_key_values(lines[start + 1 : end]):
            headers.append((start, end))
    for number, (start, end) in enumerate(headers, 1):
        stop = headers[number][0] if number < len(headers) else len(lines)
        body = "\n".join(lines[end + 1 : stop]).strip()
        yield start + 1, parse_key_values(lines[start + 1 : end]) | {"memory": body}


def _memory(position: str, record: Fields, project: str | None) -> Iterator[Item]:
    external_id, kind = as_text(record.get("id")), as_text(record.get("type")).lower()
    row = {
        "id": f"mem0:{external_id}",
        "ref": external_id,
        "text": parsing.with_files(as_text(record.get("memory")), split_list(record.get("files"))),
        "trust": "agent",
        "kind": _KINDS.get(kind),
        "created": record.get("createdat"),
        "updated": record.get("updatedat"),
        "expires": record.get("expirationdate"),
    }
    return parsing.memory_items(
        position, row, tags=split_list(record.get("categories")), project=project
    )


def _is_installed() -> bool:
    return any(map(Path.is_dir, [*parsing.env_path("MEM0_DIR"), Path.home() / ".mem0"]))


JSON = Format("mem0 export", _is_json, lambda path, _: _read_json(path), name="mem0", order=70)
MARKDOWN = Format(
    "mem0 plugin export",
    _is_markdown,
    lambda path, _: _read_markdown(path),
    name="mem0-markdown",
    order=90,
)
MANUAL_EXPORT = ManualExport(
    "mem0",
    "run /mem0:export in its editor plugin, or save what `get_all()` returns as JSON, with a "
    "`top_k` that covers all memories",
    "FILE",
    _is_installed,
    order=20,
)
