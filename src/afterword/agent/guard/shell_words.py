"""The words, commands and assignments that the shell parsers produce."""

from collections.abc import Iterable
from dataclasses import dataclass

# Generous, because a chain of && nests one level for each link.
MAX_NESTING = 300


class Unreadable(Exception):
    """The text exceeds a limit or cannot be parsed. The message completes "because ..."."""


@dataclass(frozen=True)
class Word:
    """A shell word. `computed` means that its value depends on an expansion."""

    text: str
    """Without its quotes. An expansion stays as it was written."""
    computed: bool = False


@dataclass(frozen=True)
class ShellCommand:
    """A simple command: the program and its arguments."""

    words: tuple[Word, ...]
    stdin: str = ""
    """The standard input, as far as the shell text gives it literally."""
    redirected: tuple[str, ...] = ()
    """The files of its redirections. Only POSIX shell text gives them."""


@dataclass(frozen=True)
class Assignment:
    """A variable assignment."""

    name: str
    value: str


def join_words(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)
