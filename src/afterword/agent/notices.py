"""Notices: the messages that Afterword injects into a conversation."""

from collections.abc import Sequence
from typing import NamedTuple

from afterword.records import Context


class Notice(NamedTuple):
    """An injected message: a one-line `summary` for display, and a `body` for the model."""

    summary: str
    body: str
    has_heading: bool = True
    """Whether the model is shown the summary too."""

    @classmethod
    def of(cls, summary: str, *lines: str) -> "Notice":
        """Build a notice from the lines that are not empty."""
        return cls(summary, "\n".join(filter(None, lines)))

    @property
    def text(self) -> str:
        """What the model is shown."""
        return "\n".join(filter(None, [self.summary, self.body])) if self.has_heading else self.body


def recall_notice(heading: str, context: Context, greeting: str = "") -> Notice:
    return Notice.of(f"Memory: {heading}", failure_line(context), context.text, greeting)


def failure_line(context: Context) -> str:
    """Return the first sentence of the first search failure. The remedy is only for the person."""
    return context.faults[0].partition(". ")[0] + "." if context.faults else ""


def join_notices(notices: Sequence[Notice]) -> str:
    return "\n\n".join(notice.text for notice in notices)
