"""Importer for basic-memory: one memory for each note, with its observations as children."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from afterword.importers import parsing
from afterword.importers.items import Format, ImportIssue, Item
from afterword.importers.markdown_files import (
    MarkdownPage,
    find_pages,
    read_pages,
    split_front_matter,
)
from afterword.importers.parsing import as_text, split_list
from afterword.memory.validation import MAX_TEXT_BYTES
from afterword.text.chunking import chunk_markdown

_SAMPLED_PAGES = 50
_RELATION_WORDS = 2
# Neither a checkbox nor a link.
_OBSERVATION = r"\s*[-*+]\s+\[(?![ xX-]\])([^\[\]]{1,60})\]\s+(\S.*)"
_RELATION = r"\s*[-*+]\s+([^\[\]\s][^\[\]]{0,60})?\[\[([^\[\]]+)\]\]\s*(\(.*\))?"
_TAG = r"(?<!\S)#([^\W\d][\w/-]*)"


def _recognizes(path: Path) -> bool:
    for file in islice(find_pages(path), _SAMPLED_PAGES):
        front, body = split_front_matter(parsing.read_head(file))
        # Static site generators have permalinks too.
        if {"permalink", "type"} <= front.keys() and "layout" not in front:
            return True
        has_signature = "permalink" in front or path.name == "basic-memory"
        has_signature |= bool(re.search(r"(?im)^#+ observations\b", body)) or "[[" in body
        if has_signature and any(re.fullmatch(_OBSERVATION, x) for x in body.split("\n")):
            return True
    return False


def _read(path: Path) -> Iterator[Item]:
    for page in read_pages(path):
        yield from [page] if isinstance(page, ImportIssue) else _note_items(page)


def _note_items(page: MarkdownPage) -> Iterator[Item]:
    """Yield a note's memory, followed by its observations and relations."""
    title = as_text(page.front_matter.get("title")) or page.path.stem
    ref = as_text(page.front_matter.get("permalink")) or page.path.name
    # The trust is `agent`: notes record no author, and basic-memory is built for models to write.
    common = {"trust": "agent", "ref": ref, **page.dates}
    note_id, child = f"basic-memory:{page.name}", {"id": "basic-memory", **common}
    memory = partial(parsing.memory_items, title=title, file=page.file)
    prose: list[str] = []
    items: list[Item] = []
    is_code = False
    for number, line in enumerate(map(str.rstrip, page.body.split("\n")), 1):
        is_code ^= line.lstrip().startswith(("```", "~~~"))
        if not is_code and (link := re.fullmatch(_RELATION, line)):
            relation, target = (link[1] or "links_to").strip(' "'), link[2].partition("|")[0]
            items.append(parsing.edge_item(page.position(number), title, relation, target))
            # Keep the line as text too if it has a parenthetical, which an edge cannot store, or is
            # a sentence that ends in a link, which must stay searchable.
            if link[3] or len(relation.split()) > _RELATION_WORDS:
                prose.append(line)
        elif not is_code and (fact := re.fullmatch(_OBSERVATION, line)):
            category = fact[1].strip().lower()
            # Tags stay in the text, since a `#word` can be part of the sentence, or a colour.
            row = {
                **child,
                "text": fact[2],
                "kind": parsing.parse_kind(category),
                "parent": note_id,
            }
            tags = re.findall(_TAG, fact[2]) + ([category] if row["kind"] is None else [])
            items += memory(page.position(number), row, tags=tags)
        else:
            prose.append(line)
    # Headings with no remaining text are dropped.
    parts = [(x.heading.rpartition(" > ")[2], x.text) for x in chunk_markdown("\n".join(prose))]
    pieces = [text if heading in ("", title) else f"{heading}\n{text}" for heading, text in parts]
    full_text = "\n\n".join(pieces) or title
    first, *rest = [full_text] if len(full_text.encode()) <= MAX_TEXT_BYTES else pieces
    row = {
        **common,
        "id": note_id,
        "text": first,
        "kind": parsing.parse_kind(page.front_matter.get("type")),
    }
    yield from memory(page.name, row, tags=split_list(page.front_matter.get("tags")))
    for text in rest:
        yield from memory(page.name, {**child, "text": text, "parent": note_id})
    yield from items


FORMAT = Format(
    "basic-memory notes",
    _recognizes,
    lambda path, _: _read(path),
    lambda: [Path.home() / "basic-memory"],
    name="basic-memory",
    order=210,
    session_logs="instead",
)
