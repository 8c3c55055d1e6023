"""Reads a text argument from standard input when it is `-`."""

import sys

from afterword.errors import InvalidInput

STANDARD_INPUT = "-"


def text_or_stdin(text: str, *, one_line: bool = False) -> str:
    if text != STANDARD_INPUT:
        return text
    try:
        stream = sys.stdin.buffer
        return (stream.readline() if one_line else stream.read()).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput("Standard input is not UTF-8 text. Send it as UTF-8.") from error
