"""Diffs of two texts, by word, or by character in Chinese."""

import re
from collections.abc import Iterable, Iterator
from difflib import Match, SequenceMatcher, unified_diff
from typing import Literal

# Matching is quadratic. Above this many tokens, the differing part is shown as one replacement.
_MAX_TOKENS = 600
_MAX_INLINE_CHARACTERS = 2000
_TOKEN = r"[A-Za-z0-9_]+|\s+|."
_GIT_NOTATION = {"same": "{}", "del": "[-{}-]", "ins": "{{+{}+}}"}

Piece = tuple[Literal["same", "del", "ins"], str]


def word_diff(before: str, after: str) -> list[Piece]:
    """Diff two texts of any length into pieces, for a browser to highlight."""
    old, new = _tokenize(before), _tokenize(after)
    start = _common_prefix_length(old, new)
    end = _common_prefix_length(old[start:][::-1], new[start:][::-1])
    head, tail = old[:start], old[len(old) - end :]
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    is_short = max(len(old), len(new)) <= _MAX_TOKENS
    blocks = SequenceMatcher(None, old, new).get_matching_blocks() if is_short else []
    # Ignore whitespace-only matches, which would split two rewritten passages into single words.
    kept = [x for x in blocks if "".join(old[x.a : x.a + x.size]).strip()]
    pieces: list[Piece] = [
        ("same", "".join(head)),
        *_pieces(old, new, kept),
        ("same", "".join(tail)),
    ]
    return [piece for piece in pieces if piece[1]]


def diff_lines(before: str, after: str) -> list[str]:
    """Diff two texts for a terminal: one short line in Git's word notation, else line by line."""
    both = before + after
    if "\n" in both or len(both) > _MAX_INLINE_CHARACTERS:
        return list(unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=1))[2:]
    old, new = _tokenize(before), _tokenize(after)
    pieces = _pieces(old, new, SequenceMatcher(str.isspace, old, new).get_matching_blocks())
    return ["".join(_GIT_NOTATION[kind].format(text) for kind, text in pieces if text)]


def _tokenize(text: str) -> list[str]:
    return re.findall(_TOKEN, text)


def _pieces(old: list[str], new: list[str], matches: Iterable[Match]) -> Iterator[Piece]:
    """Yield the matches and what differs between them. Some pieces are empty."""
    at_old = at_new = 0
    for a, b, size in (*matches, (len(old), len(new), 0)):
        yield "del", "".join(old[at_old:a])
        yield "ins", "".join(new[at_new:b])
        yield "same", "".join(old[a : a + size])
        at_old, at_new = a + size, b + size


def _common_prefix_length(old: list[str], new: list[str]) -> int:
    differing = (at for at, (x, y) in enumerate(zip(old, new, strict=False)) if x != y)
    return next(differing, min(len(old), len(new)))
