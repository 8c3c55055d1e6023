"""What is found, and what takes its place."""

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
    """Of the last group, or else the whole match. A bare value loses trailing punctuation."""
    start, end = match.span(match.lastindex or 0)
    if match.lastgroup != "bare":
        return start, end
    value = match["bare"].rstrip(".,;:)]}>")
    if len(value) > 4 and value.startswith("**") and value.endswith("**"):
        return start + 2, start + len(value) - 2
    return start, start + len(value)
