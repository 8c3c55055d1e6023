"""What the readers of shell text produce."""

from collections.abc import Iterable
from dataclasses import dataclass

# Generous, because a chain of && nests one level for each link.
MAX_NESTING = 300


class Unreadable(Exception):
    """The text is past a bound, or too broken to judge. The message completes "because ..."."""


@dataclass(frozen=True)
class Word:
    text: str
    """Without its quotes. An expansion stays as it was written."""
    computed: bool = False


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]
    stdin: str = ""
    """As far as the text itself spells it out."""


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str


def joined(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)
