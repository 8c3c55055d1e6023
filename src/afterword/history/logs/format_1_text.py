"""Reproduces the text that library format 1 extracted from a row, which its stored id hashes."""

import re
from collections.abc import Iterable

from afterword.history.logs.fields import replace_surrogates
from afterword.text.host_text import APPENDED_TAGS, HOST_OPENING, LINE_TAGS

_OPENING_TAG = rf"<({'|'.join(APPENDED_TAGS + LINE_TAGS)})(?: [^<>]{{0,200}})?>"


def text_in_format_1(blocks: Iterable[str]) -> str:
    """Return the message text that format 1 extracted from these blocks."""
    stripped = (_without_elements(text).strip() for text in blocks)
    kept = (re.sub(HOST_OPENING, "", x) if x.startswith(("<", "[")) else x for x in stripped)
    return replace_surrogates("\n\n".join(filter(None, kept)))


def _without_elements(text: str) -> str:
    """Remove the host's XML elements wherever they occur, as format 1 did."""
    if "<" not in text:
        return text
    kept: list[str] = []
    unclosed: set[str] = set()
    position = 0
    for match in re.finditer(_OPENING_TAG, text):
        if match.start() < position or match[1] in unclosed:
            continue
        if (end := text.find(f"</{match[1]}>", match.end())) < 0:
            unclosed.add(match[1])
            continue
        kept.append(text[position : match.start()])
        position = end + len(f"</{match[1]}>")
    return "".join([*kept, text[position:]])
