"""Importer for plain Markdown notes: one memory per section, or per item of a bare list."""

import re
from collections.abc import Iterator
from pathlib import Path

from afterword.importers.items import Format, ImportIssue, Item
from afterword.importers.markdown_files import MarkdownPage, find_pages, read_pages
from afterword.importers.parsing import as_text, memory_items, parse_kind, split_list
from afterword.text.chunking import MarkdownChunk, chunk_markdown

_YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_BULLET = r"[-*+][ \t]"


def split_entries(page: MarkdownPage, *, bare: bool = False) -> Iterator[MarkdownChunk]:
    """Split a file into sections, and each section that is only a list into its items."""
    for section in chunk_markdown(page.body, bare=bare):
        if not section.text:
            yield section
        lines = section.text.split("\n")
        is_list = all(re.match(rf"{_BULLET}|\s|$", line) for line in lines)
        starts = [n for n, line in enumerate(lines) if re.match(_BULLET, line)]
        if is_list and starts[:1] == [0]:
            parts = zip(starts, [*starts[1:], len(lines)], strict=True)
            chunks = [(start, "\n".join(lines[start:end])[2:]) for start, end in parts]
        else:
            chunks = [(0, section.text)]
        for offset, text in chunks:
            text = "\n".join(line.rstrip() for line in text.split("\n")).strip()
            # Skip horizontal rules and empty bullets.
            if text.strip("-*_ \n"):
                yield MarkdownChunk(section.heading, text, section.line + offset)


def _read(path: Path) -> Iterator[Item]:
    for page in read_pages(path):
        if isinstance(page, ImportIssue):
            yield page
            continue
        page_entries, front = list(split_entries(page, bare=True)), page.front_matter
        if not any(entry.text for entry in page_entries):
            yield ImportIssue(page.name, "the file has no text besides headings")
            continue
        pinned = as_text(front.get("pinned")).lower()
        for entry in page_entries:
            if not entry.text:
                yield ImportIssue(page.position(entry.line), "the heading has no text under it")
                continue
            row = {
                "id": f"notes:{page.path.name}",
                "ref": page.path.name,
                "text": entry.text,
                "kind": parse_kind(front.get("kind") or front.get("type")),
                "pinned": _YAML_BOOLEANS.get(pinned, pinned),
                "expires": as_text(front.get("expires")),
                **page.dates,
            }
            title = entry.heading or front.get("title")
            yield from memory_items(
                page.position(entry.line),
                row,
                title=title,
                tags=split_list(front.get("tags")),
                file=page.file,
            )


FORMAT = Format(
    "Markdown notes",
    lambda path: any(find_pages(path)),
    lambda path, _: _read(path),
    name="markdown",
    order=220,
    session_logs="instead",
)
