"""Finds and edits the marked block in a file's bytes. Nothing outside it is decoded or changed."""

import codecs
import re
from dataclasses import dataclass
from typing import Literal

BlockState = Literal["absent", "stale", "current"]

# A marker counts only on a line of its own, so that a sentence can mention one.
_MARKER = re.compile(
    rb"(?:^|(?<=\A\xef\xbb\xbf))[ \t]*<!-- afterword:(begin|end)((?: [\w-]+)*) -->(?=[ \t]*\r?$)",
    re.MULTILINE,
)
_NEW_FILE = "new-file"


@dataclass(frozen=True)
class _Block:
    start: int
    end: int
    body: bytes
    hosts: frozenset[str]
    """The hosts that it was written for. Through a link or a fallback, several can share a file."""
    made_file: bool


def state_of(content: bytes | None, host: str, text: str) -> BlockState:
    """Return whether the host's block is absent, stale or current.

    Like the two functions below, raises ValueError if the file cannot be edited safely.
    """
    block = _find(content or b"")
    if block is None or host not in (block.hosts or {host}):
        return "absent"
    return "current" if block.body.replace(b"\r\n", b"\n").strip() == text.encode() else "stale"


def with_block(content: bytes | None, host: str, text: str) -> bytes:
    before = content or b""
    block = _find(before)
    newline = _newline(block.body if block else before)
    body = newline + text.encode().replace(b"\n", newline) + newline
    if block:
        marked = _add_markers(body, block.hosts | {host}, block.made_file)
        return before[: block.start] + marked + before[block.end :]
    marked = _add_markers(body, frozenset({host}), made_file=content is None)
    if not before:
        return marked + newline
    # Preserve whether the file ends in a line break, which tells `without_block` what was added.
    if before.endswith(b"\n"):
        return before + newline + marked + newline
    return before + newline * 2 + marked


def without_block(content: bytes | None, host: str) -> bytes | None:
    """Remove the host's block. Return None if the file was created for it and is now empty."""
    if content is None or (block := _find(content)) is None:
        return content
    before, after = content[: block.start], content[block.end :]
    if others := block.hosts - {host}:
        return before + _add_markers(block.body, others, block.made_file) + after
    newline = _newline(block.body)
    if not after:
        before = before.removesuffix(newline * 2)
    elif before.endswith(b"\n" + newline):
        before = before.removesuffix(newline)
    rest = before + re.sub(rb"\A\r?\n", b"", after)
    return None if block.made_file and not rest else rest


def _find(content: bytes) -> _Block | None:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8")
    markers = list(_MARKER.finditer(content))
    if not markers:
        return None
    if [marker[1] for marker in markers] != [b"begin", b"end"]:
        lines = ", ".join(str(content.count(b"\n", 0, each.start()) + 1) for each in markers[:9])
        raise ValueError(
            f"its afterword markers (line {lines}) are not one begin and then one end. "
            "Pair them up or delete them"
        )
    begin, end = markers
    words = frozenset(begin[2].decode().split())
    body = content[begin.end() : end.start()]
    return _Block(begin.start(), end.end(), body, words - {_NEW_FILE}, _NEW_FILE in words)


def _add_markers(body: bytes, hosts: frozenset[str], made_file: bool) -> bytes:
    words = " ".join([*sorted(hosts), *([_NEW_FILE] if made_file else [])])
    return f"<!-- afterword:begin {words} -->".encode() + body + b"<!-- afterword:end -->"


def _newline(content: bytes) -> bytes:
    first_line, found, _ = content.partition(b"\n")
    return b"\r\n" if found and first_line.endswith(b"\r") else b"\n"
