"""Reduces a shell command to the words that say what it does."""

import re
from collections.abc import Sequence
from functools import lru_cache

from afterword.text.exit_status import READ_ONLY_COMMAND

Words = tuple[str, ...]

_SEPARATOR = r"&&|\|\||;|\n"
_WORD = r"""[^\s"']+"""
# Quoted text, an escape, a redirection, or what begins another command.
_SHELL_SYNTAX = r"""(?s)'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[<>]+|(&&|\$\(|[;|\n()`])"""
_MESSAGE = r"""(?s)(?<!\S)(-\w*m|--(?:message|title|body|notes))[ =](?:"[^"]*"?|'[^']*'?)"""
# What stands before the program: shell keywords, variables, and programs that run another.
_PREFIX = r"do|then|else|if|!|\w+=\S*|sudo|env|time|nohup|exec|command|xargs|timeout|\d+s?"
_DESTRUCTIVE = r"""(?ix)(?<![a-z])(?:
    rm|rmdir|del|delete|drop|truncate|reset|erase|wipe|flush\w*|purge|prune|destroy|uninstall
    |overwrite|force|kill|restart|reboot|(?:re)?seed|full-refresh|prod|production|staging
)(?![a-z])"""


@lru_cache(maxsize=256)  # A session runs the same commands again and again.
def working_words(command: str) -> Words:
    """Split a command into words, leaving out read-only commands and pipe targets."""
    found: list[str] = []
    for part in re.split(_SEPARATOR, command):
        # What a command's output is piped through does not decide whether it works.
        program = re.split(r"\s\|\s", part)[0].replace("2>&1", "").strip()
        if not re.match(READ_ONLY_COMMAND, program):
            found += re.findall(_WORD, program)
    return tuple(found)


def simple_commands(command: str) -> list[Words]:
    """Return the words of each simple command from its program on, without any commit message."""
    found = []
    bare = re.sub(_MESSAGE, r"\1", command).replace("2>&1", "")
    for part in re.sub(_SHELL_SYNTAX, _with_boundaries, bare).split("\0"):
        words = re.findall(_WORD, part)
        while words and re.fullmatch(_PREFIX, words[0]):
            del words[0]
        if words:
            found.append(tuple(words))
    return found


def is_read_only(words: Sequence[str]) -> bool:
    """Whether a simple command only looks at something."""
    return re.match(READ_ONLY_COMMAND, " ".join(words)) is not None


def is_destructive(words: Sequence[str]) -> bool:
    """Whether a simple command may destroy something, or acts on a shared environment."""
    return re.search(_DESTRUCTIVE, " ".join(words)) is not None


def _with_boundaries(syntax: re.Match[str]) -> str:
    """Put a NUL between two commands, and a space where the shell begins another word."""
    if syntax[1]:
        return "\0"
    if syntax[0] == "\\\n":
        return " "
    return f" {syntax[0]}" if syntax[0][0] in "<>" else syntax[0]
