"""Derives a title from a text, and truncates a text to one line."""

import re

TITLE_LENGTH = 72


def truncate(text: str, length: int) -> str:
    """Truncate `text` to one line of at most `length` characters."""
    line = " ".join(text.lstrip()[: length * 4].split())
    if len(line) <= length:
        return line
    cut = line[: length - 1]
    word_end = cut.rfind(" ")
    return (cut[:word_end] if word_end > length * 0.6 else cut) + "…"


def title_for(text: str) -> str:
    """Derive a title for an untitled text: its first sentence, or the start of it."""
    start = text.strip()[: TITLE_LENGTH * 4]
    sentence_end = re.compile(r"\n|(?<=\w\w)[.!?](?=\s+[A-Z])|[。！？]").search(start, 8)
    return truncate(start[: sentence_end.start()] if sentence_end else start, TITLE_LENGTH)


def starts_with_title(text: str, title: str) -> bool:
    """Whether `title` only repeats the start of `text`."""
    return " ".join(text[: len(title) * 4].split()).startswith(title.removesuffix("…"))
