"""The record of a detected secret, and the placeholder that replaces it."""

import re
from dataclasses import dataclass

REDACTED = "[redacted]"


@dataclass(frozen=True)
class Secret:
    """A secret value at `text[start:end]`. `kind` completes "This text holds a ..."."""

    kind: str
    start: int
    end: int


def span_of(match: re.Match[str]) -> tuple[int, int]:
    """Return the span of the last group, or else of the whole match.

    A group named `bare` loses trailing punctuation.
    """
    start, end = match.span(match.lastindex or 0)
    if match.lastgroup != "bare":
        return start, end
    value = match["bare"].rstrip(".,;:)]}>")
    if len(value) > 4 and value.startswith("**") and value.endswith("**"):
        return start + 2, start + len(value) - 2
    return start, start + len(value)
