"""Finds the files that shell text redirects, or gives to the usual programs that work on files."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from afterword.agent.guard import shell
from afterword.agent.guard.shell_words import ShellCommand, Unreadable, Word
from afterword.agent.guard.wrappers import WRAPPERS
from afterword.text.shell_commands import printed_paths

_SEARCHES = "[ef]?grep|rg"
_PROGRAMS = (
    "awk|base64|bat|cat|cp|get-content|head|hexdump|less|more|mv|nl|od|rm|sed|strings|tail|tee|xxd"
    f"|{_SEARCHES}"
)
# The options of grep and rg whose value is the next word.
_GIVES_PATTERN = r"-[A-Za-z]*e|--regexp"
_GIVES_OTHER_VALUE = r"-[A-Za-z]*[ABCgmt]|--(?:glob|include|exclude(?:-dir)?|type|max-count)"
_MAX_OPERANDS = 200
_MAX_DEPTH = 3


class Operand(NamedTuple):
    """A word that may name a file."""

    path: str
    is_recursive: bool = False
    """Whether the command also reads or removes everything below it."""


def operands(text: str, language: shell.ShellLanguage) -> list[Operand]:
    """Return the operands of every command. Text that only quotes a command has none."""
    return list(islice(_in_text(text, language, 0), _MAX_OPERANDS))


def _in_text(text: str, language: shell.ShellLanguage, depth: int) -> Iterator[Operand]:
    # Many commands are spared the parser's import.
    if depth > _MAX_DEPTH or not re.search(rf"(?i)\b(?:{_PROGRAMS})\b|[<>](?!&)", text):
        return
    try:
        for command in shell.parse(text, language):
            if isinstance(command, ShellCommand):
                yield from _in_command(command, depth)
    except Unreadable:
        yield from map(Operand, printed_paths(text))


def _in_command(command: ShellCommand, depth: int) -> Iterator[Operand]:
    yield from map(Operand, command.redirected)
    words: Sequence[Word] = command.words
    while words and (wrapper := WRAPPERS.get(shell.program_of(words[0]))):
        words = wrapper.wrapped(words[1:])
    if not words:
        return
    program, arguments = shell.program_of(words[0]), [word.text for word in words[1:]]
    paths = [x for x in arguments if not x.startswith("-")]
    if program in shell.SHELLS:
        yield from _in_text(shell.script_argument(arguments) or command.stdin, "bash", depth + 1)
    elif re.fullmatch(_SEARCHES, program):
        # After an option that is not known here, an earlier word may be a pattern such as "/".
        paths = _searched(arguments)
        yield from (Operand(x, n == len(paths)) for n, x in enumerate(paths, 1))
    elif re.fullmatch(_PROGRAMS, program):
        has_target_option = any(re.match("-t|--target", x) for x in arguments)
        sources = 0 if has_target_option else len(paths) - 1
        recursive = {"rm": len(paths), "cp": sources, "mv": sources}.get(program, 0)
        yield from (Operand(x, n < recursive) for n, x in enumerate(paths))


def _searched(arguments: list[str]) -> list[str]:
    """Return the paths without the pattern, which can be a path that is only searched for."""
    paths, has_pattern, rest = [], False, iter(arguments)
    for each in rest:
        if re.fullmatch(f"{_GIVES_PATTERN}|{_GIVES_OTHER_VALUE}", each):
            next(rest, None)
        elif not each.startswith("-"):
            paths.append(each)
        has_pattern |= bool(re.fullmatch(f"{_GIVES_PATTERN}|--regexp=.*|-f|--files", each))
    return paths if has_pattern else paths[1:]
