"""Splits a long text into passages, and picks the one that best matches a query."""

import re
from collections.abc import Collection, Iterator

from afterword.text.sentences import sentences
from afterword.text.token_estimate import estimate_tokens
from afterword.text.tokenize import terms, total_salience

_FENCED = r"(?ms)^[ \t]*(`{3,}|~{3,})[^\n]*\n(.*?)(?:^[ \t]*\1[ \t]*$|\Z)"
_MAX_CODE_CHARACTERS = 240
_LINK = r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)"


def plain_lines(markdown: str) -> list[str]:
    """Return the lines without bold markup, link targets, horizontal rules or long code blocks."""
    if "```" in markdown or "~~~" in markdown:
        markdown = re.sub(_FENCED, _keep_short_code, markdown)
    if "](" in markdown:
        markdown = re.sub(_LINK, r"\1", markdown)
    lines = (" ".join(line.split()) for line in markdown.replace("**", "").splitlines())
    return [line for line in lines if line.strip("-=|:*_ ")]


def split_passages(lines: list[str], tokens: int) -> Iterator[str]:
    """Yield runs of lines, or else of sentences, of about `tokens`. A heading begins its run."""
    run: list[str] = []
    size = 0
    for piece in _split_lines(lines, tokens):
        length = estimate_tokens(piece)
        # A short last piece would say nothing by itself, so a run may grow a little past the size.
        is_full = size + length > tokens * 1.2 or (piece[0] == "#" and size > tokens / 2)
        if run and is_full:
            opening = [run.pop()] if run[1:] and _is_introduction(run[-1]) else []
            yield "\n".join(run)
            run, size = opening, sum(map(estimate_tokens, opening))
        run.append(piece)
        size += length
    if run:
        yield "\n".join(run)


def best_passage(text: str, query_terms: Collection[str], tokens: int) -> str | None:
    """Return the sentence that best matches the query terms, with as much context as fits.

    None if no sentence has any of the terms.
    """
    pieces = [
        x for line in plain_lines(text) for y in sentences(line) for x in _split_sentence(y, tokens)
    ]
    matches = [frozenset(terms(piece)).intersection(query_terms) for piece in pieces]
    if not any(matches):
        return None
    first = last = max(range(len(pieces)), key=lambda index: total_salience(matches[index]))
    budget = tokens - estimate_tokens(pieces[first])
    # What follows a match is more often its answer than what precedes it.
    while last + 1 < len(pieces) and (budget := budget - estimate_tokens(pieces[last + 1])) >= 0:
        last += 1
    if first and estimate_tokens(" ".join(pieces[first - 1 : last + 1])) <= tokens:
        first -= 1
    before, after = ("…" if is_cut else "" for is_cut in (first > 0, last + 1 < len(pieces)))
    return before + " ".join(pieces[first : last + 1]) + after


def abridge(text: str, tokens: int) -> str:
    """Put text on one line, and cut out its middle if it is longer than `tokens`."""
    line = " ".join(text.split())
    size = estimate_tokens(line)
    if size <= tokens:
        return line
    kept = len(line) * tokens // size
    start, end = line[: kept * 2 // 3], line[-kept // 3 :]
    return f"{start.rpartition(' ')[0] or start} … {end.partition(' ')[2] or end}"


def _keep_short_code(block: re.Match[str]) -> str:
    return block[2] if len(block[2]) <= _MAX_CODE_CHARACTERS else ""


def _is_introduction(line: str) -> bool:
    return line.startswith("#") or line.endswith((":", "："))


def _split_lines(lines: list[str], tokens: int) -> Iterator[str]:
    for line in lines:
        if len(line) <= tokens or estimate_tokens(line) <= tokens:
            yield line
        else:
            yield from (
                x for sentence in sentences(line) for x in _split_sentence(sentence, tokens)
            )


def _split_sentence(sentence: str, tokens: int) -> list[str]:
    sentence = sentence.strip()
    step = max(1, len(sentence) * tokens // max(estimate_tokens(sentence), tokens))
    return [sentence[start : start + step] for start in range(0, len(sentence), step)]
