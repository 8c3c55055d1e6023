"""Finds the files that shell text gives to the usual programs that print, copy or delete them."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from afterword.agent.guard import shell
from afterword.agent.guard.shell_words import ShellCommand, Unreadable, Word
from afterword.agent.guard.wrappers import WRAPPERS
from afterword.text.shell_commands import printed_paths

# Not grep, whose pattern can be a path that is only searched for.
_PROGRAMS = (
    "base64|bat|cat|cp|get-content|head|hexdump|less|more|mv|nl|od|rm|sed|strings|tail|tee|xxd"
)
_MAX_OPERANDS = 200


def operands(text: str, language: shell.ShellLanguage) -> list[str]:
    """Return the words that may name such a file. Text that only quotes a command has none."""
    # Most commands are spared the parser's import.
    if not re.search(rf"(?i)\b(?:{_PROGRAMS})\b", text):
        return []
    try:
        commands = (x for x in shell.parse(text, language) if isinstance(x, ShellCommand))
        return list(islice((x for each in commands for x in _operands(each.words)), _MAX_OPERANDS))
    except Unreadable:
        return printed_paths(text)


def _operands(words: Sequence[Word]) -> Iterator[str]:
    while words and (wrapper := WRAPPERS.get(shell.program_of(words[0]))):
        words = wrapper.wrapped(words[1:])
    if words and re.fullmatch(_PROGRAMS, shell.program_of(words[0])):
        yield from (word.text for word in words[1:] if not word.text.startswith("-"))
