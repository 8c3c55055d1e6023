"""Word-level diff of two texts."""

import re
from difflib import SequenceMatcher
from typing import Literal

# Matching is quadratic. Above this many tokens, the differing part is shown as one replacement.
_MAX_TOKENS = 600
_TOKEN = r"[A-Za-z0-9_]+|\s+|."

Piece = tuple[Literal["same", "del", "ins"], str]


def word_diff(before: str, after: str) -> list[Piece]:
    """Diff two texts by words, or by characters in Chinese."""
    old, new = (re.findall(_TOKEN, text, re.DOTALL) for text in (before, after))
    start = _common_prefix_length(old, new)
    end = _common_prefix_length(old[start:][::-1], new[start:][::-1])
    head, tail = old[:start], old[len(old) - end :]
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    pieces: list[Piece] = [("same", "".join(head))]
    at_old = at_new = 0
    is_short = max(len(old), len(new)) <= _MAX_TOKENS
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()[:-1] if is_short else []
    # Ignore whitespace-only matches, which would split two rewritten passages into single words.
    kept = [(a, b, size) for a, b, size in blocks if "".join(old[a : a + size]).strip()]
    for a, b, size in (*kept, (len(old), len(new), 0)):
        pieces += [("del", "".join(old[at_old:a])), ("ins", "".join(new[at_new:b]))]
        pieces.append(("same", "".join(old[a : a + size])))
        at_old, at_new = a + size, b + size
    return [piece for piece in (*pieces, ("same", "".join(tail))) if piece[1]]


def _common_prefix_length(old: list[str], new: list[str]) -> int:
    differing = (at for at, (x, y) in enumerate(zip(old, new, strict=False)) if x != y)
    return next(differing, min(len(old), len(new)))
