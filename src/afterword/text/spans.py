"""Splits what a person typed into self-contained spans, for the instruction classifier."""

import re
from collections.abc import Iterator
from functools import cache

from afterword.text.paste_detection import typed_text
from afterword.text.secrets import REDACTED
from afterword.text.sentences import is_request, sentences
from afterword.text.small_talk import is_small_talk

MAX_CHARACTERS = 400

_MIN_CHARACTERS = 5
_MAX_ACKNOWLEDGEMENT_CHARACTERS = 30
_LIST_MARKER = r"(?:[-*+]|\d{1,2}[.)]) +|\d{1,2}、"
_REFERS_BACK = r"""(?ix)
    (?:it|its|it['’]s|that|thats|that['’]s|this[ ](?:is|was|means)|they|those|both|so|because|but
      |otherwise|instead|only|except|not)\b|这|它|那样|所以|因为|因此|但|不然|否则
"""
# Common words such as "never" and "keep" have no subject, but are more than an acknowledgement.
_PART_OF_STATEMENT = r"""(?ix)
    \b(?:never|always|ever|only|not|don['’]?t|keep|use|from|every\w*|any\w*|add|short|stop)\b|别|不要
"""
_REPEATEDLY = r"(?i)\b(?:always|never|stop|not|from now on|in (?:the )?future)\b|以后|别|不要"

_pattern = cache(re.compile)


def typed_spans(message: str) -> list[str]:
    """Return the typed spans, verbatim, in order and without overlap. A short line is one span."""
    found = (span for passage in _passages(message) for span in _split_passage(passage))
    # What a final colon introduces is missing, and with it the subject.
    return [x for x in found if len(x) >= _MIN_CHARACTERS and not x.endswith((":", "："))]


def _passages(message: str) -> Iterator[str]:
    """Yield each typed line, but keep a short list with the line that introduces it."""
    lines = [line for line in typed_text(message).split("\n") if line]
    index = 0
    while index < len(lines):
        line, end = lines[index], index + 1
        while line.endswith((":", "：")) and end < len(lines) and _list_marker_length(lines[end]):
            end += 1
        if end > index + 1 and (whole := _verbatim(lines[index:end], message)):
            yield whole
            index = end
            continue
        # Taking host markup out of a line can leave words that were never side by side.
        if line in message:
            yield line[_list_marker_length(line) :]
        index += 1


def _list_marker_length(line: str) -> int:
    """Return the length of the bullet or number with which a list item begins, or 0."""
    found = _pattern(_LIST_MARKER).match(line)
    return found.end() if found else 0


def _verbatim(lines: list[str], message: str) -> str:
    """Return the lines with their original spacing if they make one span, or else ""."""
    start = max(message.find(lines[0]), 0)
    end = message.find(lines[-1], start, start + MAX_CHARACTERS)
    whole = message[start : end + len(lines[-1])] if end >= 0 else ""
    return whole if whole.split() == " ".join(lines).split() and REDACTED not in whole else ""


def _split_passage(passage: str) -> Iterator[str]:
    if "\n" in passage:
        yield passage
        return
    run: list[str] = []
    for sentence in sentences(passage):
        if REDACTED in sentence or len(sentence) > MAX_CHARACTERS:
            yield _join_trimmed(run)
            run = []
            continue
        if sum(map(len, run)) + len(sentence) > MAX_CHARACTERS:
            fits = len(run[-1]) + len(sentence) <= MAX_CHARACTERS
            cut = len(run) - bool(fits and _pattern(_REFERS_BACK).match(sentence))
            yield _join_trimmed(run[:cut])
            run = run[cut:]
        run.append(sentence)
    yield _join_trimmed(run)


def _join_trimmed(run: list[str]) -> str:
    """Join the sentences, without a leading "Looks good." or a final "Can you rerun the tests?"."""
    start, end = 0, len(run)
    while end - start > 1 and _is_acknowledgement(run[start]):
        start += 1
    while end - start > 1 and (
        _is_one_off_request(run[end - 1]) or _is_acknowledgement(run[end - 1])
    ):
        end -= 1
    return "".join(run[start:end]).strip().rstrip(",，")


def _is_one_off_request(sentence: str) -> bool:
    return is_request(sentence) and not _pattern(_REPEATEDLY).search(sentence)


def _is_acknowledgement(sentence: str) -> bool:
    if len(sentence) > _MAX_ACKNOWLEDGEMENT_CHARACTERS:
        return False
    return is_small_talk(sentence) and not _pattern(_PART_OF_STATEMENT).search(sentence)
