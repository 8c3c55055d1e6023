"""Imports graph edges from the hand-written relations table in dsh-memory's wiki."""

import re
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.items import ImportIssue, Item
from afterword.records import Author

FILE = "_meta/relations.md"
_MAX_BYTES = 4 * 1024 * 1024
_MAX_EDGES_PER_ROW = 400


def items(folder: Path) -> Iterator[Item]:
    wikis = [*parsing.env_path("DSH_WIKI_ROOT"), folder / "wiki", folder.parent / "wiki"]
    if path := next((x / FILE for x in wikis if (x / FILE).is_file()), None):
        yield from _read(path)


def _read(path: Path) -> Iterator[Item]:
    try:
        text = parsing.read_text(path, _MAX_BYTES)
    except InvalidInput as error:
        yield ImportIssue(path.name, str(error), "failed")
        return
    is_in_table = False
    lines = [*map(str.strip, text.splitlines()), ""]
    for number, (line, next_line) in enumerate(pairwise(lines), 1):
        is_in_table |= bool(re.match(r"##\s*关系边", line))
        is_header = bool(re.match(r"\|\s*:?-+:?\s*\|", next_line))
        if is_header or not (is_in_table and line.startswith("|")):
            continue
        position = f"{path.name} line {number}"
        cells = [x.strip().replace(r"\|", "|") for x in re.split(r"(?<!\\)\|", line.strip("|"))]
        if re.match(r"(?i)实体\s*A|:?-+:?$", cells[0]) or not any(cells):
            continue
        sources, targets = _names(cells[0]), _names(cells[2]) if len(cells) > 2 else []
        if not 0 < len(sources) * len(targets) <= _MAX_EDGES_PER_ROW:
            yield ImportIssue(
                position, "a row is | A | relation | B |, with a few names a cell", "failed"
            )
            continue
        for source, target in product(sources, targets):
            yield parsing.edge_item(position, source, cells[1], target, author=Author.PERSON)


def _names(cell: str) -> list[str]:
    return [name for each in cell.split("/") if (name := each.strip(" []*`"))]
