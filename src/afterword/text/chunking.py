"""Splits a Markdown page into chunks that can be ranked and cited on their own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_CHARACTERS = 1500
MAX_HEADING_CHARACTERS = 200


@dataclass(frozen=True)
class MarkdownChunk:
    """A chunk of a page, with its heading path and line number."""

    heading: str
    """The headings above the text, as "A > B". Empty before the first."""
    text: str
    line: int
    """The line of the page on which `text` begins, counted from 1."""


def chunk_markdown(markdown: str, *, bare: bool = False) -> list[MarkdownChunk]:
    """Split the text under each heading into chunks of at most `MAX_CHARACTERS`.

    With `bare`, a heading with nothing at all under it also makes a chunk, with no text.
    """
    lines = re.split(r"\r\n?|\n", markdown.removeprefix("\ufeff"))
    skipped = front_matter_length(lines)
    lines[:skipped] = [""] * skipped
    tokens = _parser(inline=False).parse("\n".join(lines))

    found: list[MarkdownChunk] = []
    path: dict[int, str] = {}
    block_starts = [0]

    def close(end: int, next_depth: int = 0) -> None:
        heading, before = " > ".join(filter(None, path.values())), len(found)
        for line, text in _merge_parts(lines, [*block_starts, end]):
            if text.strip():
                found.append(MarkdownChunk(heading, text.rstrip(), line + 1))
        if bare and heading and len(found) == before and next_depth <= max(path):
            found.append(MarkdownChunk(heading, "", block_starts[0]))

    for index, token in enumerate(tokens):
        # A heading inside a quotation or a list does not divide the page.
        if token.level or token.map is None:
            continue
        if token.type == "heading_open":
            depth = int(token.tag[1])
            close(token.map[0], depth)
            path = {above: title for above, title in path.items() if above < depth}
            path[depth] = _heading_text(tokens[index + 1].content)
            block_starts = [token.map[1]]
        else:
            block_starts.append(token.map[0])
    close(len(lines))
    return found


def front_matter_length(lines: list[str]) -> int:
    """Return the number of lines of YAML front matter, or 0."""
    if lines[0].rstrip() != "---":
        return 0
    for number, line in enumerate(lines[1:], 1):
        if line.rstrip() in ("---", "..."):
            # A page may also open with a horizontal rule, and have another further down.
            first = next((one for one in lines[1:number] if one.strip() and one[0] != "#"), "")
            return number + 1 if re.match(r"[^:]+:(\s|$)", first) else 0
    return 0


def _merge_parts(lines: list[str], bounds: list[int]) -> Iterator[tuple[int, str]]:
    """Merge adjacent parts into chunks for as long as they fit."""
    start, text = 0, ""
    for line, part in _split_blocks(lines, bounds):
        if text and len(text) + len(part.rstrip()) > MAX_CHARACTERS:
            yield start, text
            text = ""
        if text:
            text += part
        elif part.strip():
            start, text = line, part
    yield start, text


def _split_blocks(lines: list[str], bounds: list[int]) -> Iterator[tuple[int, str]]:
    """Yield whole blocks, so that a code fence stays together, or else lines or parts of one."""
    for start, end in pairwise(bounds):
        while start < end and not lines[start].strip():
            yield start, "\n"
            start += 1
        block = "".join(line + "\n" for line in lines[start:end])
        if len(block.rstrip()) <= MAX_CHARACTERS:
            yield start, block
        else:
            for number in range(start, end):
                yield from ((number, part) for part in _split_line(lines[number]))


def _split_line(line: str) -> Iterator[str]:
    position = 0
    while len(line) - position > MAX_CHARACTERS:
        earliest, limit = position + MAX_CHARACTERS // 2, position + MAX_CHARACTERS
        end = max(line.rfind(separator, earliest, limit) for separator in " 。；，") + 1 or limit
        yield line[position:end]
        position = end
    yield line[position:] + "\n"


def _heading_text(heading: str) -> str:
    """Return a heading's text without its markup."""
    inline = _parser(inline=True).parseInline(heading[:MAX_CHARACTERS].replace("\n", " "))[0]
    words = (token.content for token in inline.children or () if token.type != "html_inline")
    return " ".join("".join(words).split())[:MAX_HEADING_CHARACTERS]


@cache
def _parser(*, inline: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt  # Takes tens of milliseconds.

    parser = MarkdownIt("commonmark").enable("table")
    return parser if inline else parser.disable("inline")
