"""Importer for mem0: the JSON result of `get_all()`, and its editor plugin's Markdown export."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.items import Format, Item, LeftOut
from afterword.importers.markdown_files import keyed_lines
from afterword.importers.parsing import Fields, fields, word, words
from afterword.records import Kind

_KINDS = {
    **{kind.value: kind.value for kind in Kind},
    **dict.fromkeys(("anti_pattern", "bug_fix"), "failure"),
    **dict.fromkeys(("user_preference", "convention"), "preference"),
    "session_state": "progress",
}
_KEY_LINE = r"(?i)\s*(id|created_?at|type|confidence|branch|files|categories)\s*:|\s*$"


def _is_json(path: Path) -> bool:
    start = parsing.head(path)
    has_prefix = re.match(r'(?i)\[|\{\s*"(results|memories|count|relations)"', start)
    return bool(has_prefix) and bool(parsing.json_keys(start) & {"memory", "results"})


def _read_json(path: Path) -> Iterator[Item]:
    document = parsing.read_json(path)
    top = fields(document)
    records = list(parsing.records(top.get("results", top.get("memories", document)), "record"))
    is_multi_project = parsing.spans_projects(
        _project(x[1]) for x in records if not isinstance(x, LeftOut)
    )
    for each in records:
        if isinstance(each, LeftOut):
            yield each
            continue
        position, record = each
        project = _project(record) if is_multi_project else None
        yield from _memory(position, fields(record.get("metadata")) | record, project)
    for each in parsing.records(top.get("relations", []), "relation"):
        if isinstance(each, LeftOut):
            yield each
            continue
        position, link = each
        target = link.get("target") or link.get("destination")
        yield parsing.edge(position, link.get("source"), link.get("relationship"), target)


def _project(record: Fields) -> str | None:
    return word(record.get("appid") or fields(record.get("metadata")).get("projectid")) or None


def _is_markdown(path: Path) -> bool:
    blocks = _blocks(parsing.head(path))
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
        if is_keyed and is_disjoint and "id" in keyed_lines(lines[start + 1 : end]):
            headers.append((start, end))
    for number, (start, end) in enumerate(headers, 1):
        stop = headers[number][0] if number < len(headers) else len(lines)
        body = "\n".join(lines[end + 1 : stop]).strip()
        yield start + 1, keyed_lines(lines[start + 1 : end]) | {"memory": body}


def _memory(position: str, record: Fields, project: str | None) -> Iterator[Item]:
    external_id, kind = word(record.get("id")), word(record.get("type")).lower()
    row = {
        "id": f"mem0:{external_id}",
        "ref": external_id,
        "text": parsing.with_files(word(record.get("memory")), words(record.get("files"))),
        "trust": "agent",
        "kind": _KINDS.get(kind),
        "created": record.get("createdat"),
        "updated": record.get("updatedat"),
        "expires": record.get("expirationdate"),
    }
    return parsing.memory(position, row, tags=words(record.get("categories")), project=project)


JSON = Format("mem0 export", _is_json, lambda path, _: _read_json(path), name="mem0")
MARKDOWN = Format(
    "mem0 plugin export", _is_markdown, lambda path, _: _read_markdown(path), name="mem0-markdown"
)
