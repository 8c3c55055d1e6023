"""Cuts a long text into passages, and picks the one that matches a query."""

import re
from collections.abc import Collection, Iterator

from afterword.text.display import estimate_tokens
from afterword.text.sentences import sentences
from afterword.text.tokenize import terms, weight

_FENCED = r"(?ms)^[ \t]*(`{3,}|~{3,})[^\n]*\n(.*?)(?:^[ \t]*\1[ \t]*$|\Z)"
_MOST_CODE_CHARACTERS = 240
_LINK = r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)"


def plain_lines(markdown: str) -> list[str]:
    """Its lines without emphasis, link targets, rules and long blocks of code."""
    if "```" in markdown or "~~~" in markdown:
        markdown = re.sub(_FENCED, _short_code, markdown)
    if "](" in markdown:
        markdown = re.sub(_LINK, r"\1", markdown)
    lines = (" ".join(line.split()) for line in markdown.replace("**", "").splitlines())
    return [line for line in lines if line.strip("-=|:*_ ")]


def passages(lines: list[str], tokens: int) -> Iterator[str]:
    """Runs of whole lines, or else of sentences, of about that size. A heading begins its run."""
    run: list[str] = []
    size = 0
    for piece in _pieces(lines, tokens):
        length = estimate_tokens(piece)
        # A short last piece would say nothing by itself, so a run may grow a little past the size.
        is_full = size + length > tokens * 1.2 or (piece[0] == "#" and size > tokens / 2)
        if run and is_full:
            opening = [run.pop()] if run[1:] and _introduces(run[-1]) else []
            yield "\n".join(run)
            run, size = opening, sum(map(estimate_tokens, opening))
        run.append(piece)
        size += length
    if run:
        yield "\n".join(run)


def best_passage(text: str, wanted: Collection[str], tokens: int) -> str | None:
    """The sentences, in order, that have most of the wanted terms. None if none has any."""
    pieces = [x for line in plain_lines(text) for y in sentences(line) for x in _cut(y, tokens)]
    matches = [frozenset(terms(piece)).intersection(wanted) for piece in pieces]
    if not any(matches):
        return None
    first = last = max(range(len(pieces)), key=lambda at: weight(matches[at]))
    room = tokens - estimate_tokens(pieces[first])
    # What follows a match is more often its answer than what precedes it.
    while last + 1 < len(pieces) and (room := room - estimate_tokens(pieces[last + 1])) >= 0:
        last += 1
    if first and estimate_tokens(" ".join(pieces[first - 1 : last + 1])) <= tokens:
        first -= 1
    before, after = ("…" if is_cut else "" for is_cut in (first > 0, last + 1 < len(pieces)))
    return before + " ".join(pieces[first : last + 1]) + after


def abridged(text: str, tokens: int) -> str:
    """On one line, and if it is longer than that, only its start and its end."""
    line = " ".join(text.split())
    size = estimate_tokens(line)
    if size <= tokens:
        return line
    kept = len(line) * tokens // size
    start, end = line[: kept * 2 // 3], line[-kept // 3 :]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"


def _short_code(block: re.Match[str]) -> str:
    return block[2] if len(block[2]) <= _MOST_CODE_CHARACTERS else ""


def _introduces(line: str) -> bool:
    return line.startswith("#") or line.endswith((":", "："))


def _pieces(lines: list[str], tokens: int) -> Iterator[str]:
    for line in lines:
        if len(line) <= tokens or estimate_tokens(line) <= tokens:
            yield line
        else:
            yield from (x for sentence in sentences(line) for x in _cut(sentence, tokens))


def _cut(sentence: str, tokens: int) -> list[str]:
    sentence = sentence.strip()
    step = max(1, len(sentence) * tokens // max(estimate_tokens(sentence), tokens))
    return [sentence[start : start + step] for start in range(0, len(sentence), step)]
