"""Cuts what a person typed into spans that can be understood alone."""

import re
from collections.abc import Iterator
from functools import cache

from afterword.text.paste_detection import typed_text
from afterword.text.secrets import REDACTED
from afterword.text.sentences import is_request, sentences
from afterword.text.small_talk import is_chatter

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
    """Verbatim, in order and without overlap. A short line is one span."""
    found = (span for passage in _passages(message) for span in _spans(passage))
    # What a final colon introduces is missing, and with it the subject.
    return [x for x in found if len(x) >= _MIN_CHARACTERS and not x.endswith((":", "："))]


def _passages(message: str) -> Iterator[str]:
    """Each typed line, but a short list stays with the line that introduces it."""
    lines = [line for line in typed_text(message).split("\n") if line]
    place = 0
    while place < len(lines):
        line, end = lines[place], place + 1
        while line.endswith((":", "：")) and end < len(lines) and _marker(lines[end]):
            end += 1
        if end > place + 1 and (whole := _as_written(lines[place:end], message)):
            yield whole
            place = end
            continue
        # Taking host markup out of a line can leave words that were never side by side.
        if line in message:
            yield line[_marker(line) :]
        place += 1


def _marker(line: str) -> int:
    """The length of the bullet or number with which a list item begins."""
    found = _pattern(_LIST_MARKER).match(line)
    return found.end() if found else 0


def _as_written(lines: list[str], message: str) -> str:
    """The lines with the space between them, if they make one span."""
    start = max(message.find(lines[0]), 0)
    end = message.find(lines[-1], start, start + MAX_CHARACTERS)
    whole = message[start : end + len(lines[-1])] if end >= 0 else ""
    return whole if whole.split() == " ".join(lines).split() and REDACTED not in whole else ""


def _spans(passage: str) -> Iterator[str]:
    if "\n" in passage:
        yield passage
        return
    run: list[str] = []
    for sentence in sentences(passage):
        if REDACTED in sentence or len(sentence) > MAX_CHARACTERS:
            yield _trimmed(run)
            run = []
            continue
        if sum(map(len, run)) + len(sentence) > MAX_CHARACTERS:
            fits = len(run[-1]) + len(sentence) <= MAX_CHARACTERS
            cut = len(run) - bool(fits and _pattern(_REFERS_BACK).match(sentence))
            yield _trimmed(run[:cut])
            run = run[cut:]
        run.append(sentence)
    yield _trimmed(run)


def _trimmed(run: list[str]) -> str:
    """Without "Looks good." before it, or "Can you rerun the tests?" after it."""
    start, end = 0, len(run)
    while end - start > 1 and _only_acknowledges(run[start]):
        start += 1
    while end - start > 1 and (_asks_once(run[end - 1]) or _only_acknowledges(run[end - 1])):
        end -= 1
    return "".join(run[start:end]).strip().rstrip(",，")


def _asks_once(sentence: str) -> bool:
    return is_request(sentence) and not _pattern(_REPEATEDLY).search(sentence)


def _only_acknowledges(sentence: str) -> bool:
    if len(sentence) > _MAX_ACKNOWLEDGEMENT_CHARACTERS:
        return False
    return is_chatter(sentence) and not _pattern(_PART_OF_STATEMENT).search(sentence)
