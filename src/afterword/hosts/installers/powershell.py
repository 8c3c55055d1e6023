"""Quotes a command line for PowerShell, and parses it back."""

import re
from collections.abc import Sequence

# PowerShell takes the typographic single quotes for the plain one.
_QUOTES = "'‘’‚‛"
_BARE = re.compile(r"[\w./\\:-]+", re.ASCII)
_WORD = re.compile(rf"""'((?:[^{_QUOTES}]|[{_QUOTES}]{{2}})*)'|"([^"]*)"|(\S+)""")


def join(words: Sequence[str]) -> str:
    """Join words into a command line.

    A quoted program needs the call operator, or it is only a string. A bare one suits cmd.exe too.
    """
    line = " ".join(map(_quote, words))
    return f"& {line}" if line.startswith("'") else line


def split(line: str) -> list[str]:
    return [
        re.sub(f"[{_QUOTES}]([{_QUOTES}])", r"\1", literal) or expanding or bare
        for literal, expanding, bare in _WORD.findall(line.removeprefix("&"))
    ]


def starts_a_program(line: str) -> bool:
    return not line.lstrip().startswith(("'", '"'))


def _quote(word: str) -> str:
    return word if _BARE.fullmatch(word) else "'" + re.sub(f"([{_QUOTES}])", r"\1\1", word) + "'"
