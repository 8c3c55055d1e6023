"""Plain Markdown notes: a memory for each section, or for each item of a bare list."""

import re
from collections.abc import Iterator
from pathlib import Path

from afterword.importers.items import Format, Item, LeftOut
from afterword.importers.markdown_files import Page, find_pages, read_pages
from afterword.importers.parsing import kind, memory, word, words
from afterword.text.chunking import Section, sections

_YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_BULLET = r"[-*+][ \t]"


def entries(page: Page, *, bare: bool = False) -> Iterator[Section]:
    for section in sections(page.body, bare=bare):
        if not section.text:
            yield section
        lines = section.text.split("\n")
        is_list = all(re.match(rf"{_BULLET}|\s|$", line) for line in lines)
        starts = [n for n, line in enumerate(lines) if re.match(_BULLET, line)]
        if is_list and starts[:1] == [0]:
            parts = zip(starts, [*starts[1:], len(lines)], strict=True)
            found = [(start, "\n".join(lines[start:end])[2:]) for start, end in parts]
        else:
            found = [(0, section.text)]
        for offset, text in found:
            text = "\n".join(line.rstrip() for line in text.split("\n")).strip()
            # Not a mere rule or bullet.
            if text.strip("-*_ \n"):
                yield Section(section.heading, text, section.line + offset)


def _read(path: Path) -> Iterator[Item]:
    for page in read_pages(path):
        if isinstance(page, LeftOut):
            yield page
            continue
        found, front = list(entries(page, bare=True)), page.front
        if not any(entry.text for entry in found):
            yield LeftOut(page.name, "the file has no text besides headings")
            continue
        pinned = word(front.get("pinned")).lower()
        for entry in found:
            if not entry.text:
                yield LeftOut(page.place(entry.line), "the heading has no text under it")
                continue
            row = {
                "id": f"notes:{page.path.name}",
                "ref": page.path.name,
                "text": entry.text,
                "kind": kind(front.get("kind") or front.get("type")),
                "pinned": _YAML_BOOLEANS.get(pinned, pinned),
                "expires": word(front.get("expires")),
                **page.dates,
            }
            title = entry.heading or front.get("title")
            yield from memory(
                page.place(entry.line),
                row,
                title=title,
                tags=words(front.get("tags")),
                file=page.file,
            )


FORMAT = Format(
    "Markdown notes",
    lambda path: any(find_pages(path)),
    lambda path, _: _read(path),
    name="markdown",
)
