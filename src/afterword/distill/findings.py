"""Validates the notes in a model's answer against the part of the session that it read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from afterword.distill.grounding import Grounding
from afterword.distill.instructions import MAX_NOTES, MAX_TRIGGERS
from afterword.distill.transcript import PASTED, SCRIPTED, TYPED, Line
from afterword.errors import InvalidInput
from afterword.memory.validation import validate_fields
from afterword.records import Kind, Message, Quote
from afterword.text.secrets import REDACTED

MAX_NOTE_CHARACTERS = 700
MAX_TRIGGER_CHARACTERS = 120

_KINDS = (Kind.PREFERENCE, Kind.DECISION, Kind.FAILURE, Kind.PROCEDURE, Kind.FACT)
_MIN_QUOTE_BYTES = 6
_MAX_QUOTE_CHARACTERS = 600
_MAX_DAYS = 365


class Finding(NamedTuple):
    """A valid note that is not stored yet."""

    text: str
    kind: Kind
    triggers: tuple[str, ...]
    quote: Quote
    source: Message
    replaces: str
    """The label of a related memory, or ""."""
    lifetime: timedelta | None


def findings_in(notes: object, lines: Sequence[Line], grounding: Grounding) -> Iterator[Finding]:
    """Yield the valid notes. Any other, such as one that quotes nothing, is dropped."""
    for note in notes[:MAX_NOTES] if isinstance(notes, list) else ():
        if isinstance(note, dict) and (finding := _finding(note, lines, grounding)):
            yield finding


def valid_text(text: object) -> str | None:
    """Return the text as a memory would store it. None if it is too long or has a secret."""
    try:
        valid: str = validate_fields({"text": text or ""})["text"]
    except InvalidInput:
        return None
    return valid if len(valid) <= MAX_NOTE_CHARACTERS and REDACTED not in valid else None


def valid_triggers(phrases: object) -> tuple[str, ...]:
    """Return those of the phrases that a memory can have as triggers."""
    texts = map(valid_text, phrases[: 2 * MAX_TRIGGERS]) if isinstance(phrases, list) else ()
    short = (" ".join(x.split()) for x in texts if x and len(x) <= MAX_TRIGGER_CHARACTERS)
    return tuple(dict.fromkeys(short))[:MAX_TRIGGERS]


def _finding(
    note: Mapping[str, object], lines: Sequence[Line], grounding: Grounding
) -> Finding | None:
    text, words = valid_text(note.get("text")), note.get("quote")
    line = _quoted_line(words, lines) if isinstance(words, str) else None
    if not (text and line and isinstance(words, str)):
        return None
    if not grounding.supports(text, quotes_paste=line.label == PASTED):
        return None
    kind = next((x for x in _KINDS if x == note.get("kind")), Kind.FACT)
    is_typed = line.label == TYPED
    if is_typed and kind is Kind.PREFERENCE and grounding.may_be_reversed(text, words, line):
        return None
    is_foreign = line.label in (PASTED, SCRIPTED)
    replaces, days = note.get("replaces"), note.get("days")
    return Finding(
        text,
        Kind.FACT if kind is Kind.PREFERENCE and not is_typed else kind,
        tuple(filter(grounding.has_own_addresses, valid_triggers(note.get("triggers")))),
        Quote(" ".join(words.split())[:_MAX_QUOTE_CHARACTERS], is_typed),
        line.message,
        replaces if isinstance(replaces, str) and not is_foreign else "",
        timedelta(days) if type(days) is int and 0 < days <= _MAX_DAYS else None,
    )


def _quoted_line(words: str, lines: Sequence[Line]) -> Line | None:
    """Return the last line that has the quotation, preferring one that the person typed."""
    pieces = [x for x in map(_comparable, re.split(r"…|\.\.\.", words)) if x]
    if len("".join(pieces).encode()) < _MIN_QUOTE_BYTES:
        return None
    found = [x for x in lines if all(piece in _comparable(x.text) for piece in pieces)]
    return max(reversed(found), key=lambda line: line.label == TYPED, default=None)


def _comparable(text: str) -> str:
    """Drop what a model changes when it copies: spacing, markup and the style of quotes."""
    return re.sub(r"""[\s`*"'“”‘’]+""", "", text).casefold()
