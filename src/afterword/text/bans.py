"""Parses the commands that a text forbids, as in "never run `npm publish`" or "别 force push"."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from afterword.text.command_words import is_read_only
from afterword.text.sentences import is_question, sentences

_READ_CHARACTERS = 4000
_NEGATION = r"""(?ix)
    (?:\b(?:never|do\ not|don['’]?t|must\ ?n[o'’]t|should\ ?n[o'’]t|no\ more|stop|avoid)\b
      |^\W*no\b|千万别|不要|不许|不准|不能|禁止|严禁|别)
    (?:\s+ever\b|再)?\s*
    (?P<verb>(?:run|use|do|call|execute|invoke|pass)(?:n?ing)?\b|(?:us|execut|invok)ing\b
      |使用|运行|执行|用|跑|加)?\s*(?:(?:an?|the)\s)?"""
_FORBIDDEN = r"""(?ix)`([^`\n]{1,200})`\s*
    (?:is\ (?:forbidden|banned|not\ allowed|off\ limits)
      |(?:must|should)\ (?:never|not)\ be\ (?:run|used))"""
_CODE = r"`([^`\n]{1,200})`"
_PLAIN = r"(?:[\w./:=@*~-]+ ?){1,8}"
_ALTERNATIVE = r"\s*(?:,? ?(?:or|nor)\b|或者?|和|、)\s*"
_TARGET = r"\s*(?:(?:directly|straight) )?(?:to|against|with) (?:the )?`?([\w./:=@-]*\w)"
_EXCEPTION = r"\s*(?:without|unless) [^`,.;]{0,20}?`?(-[\w-]+|\w+=\w+)"
# A command's plain words end at the first of these.
_PROSE = r"""(?x)n?or|to|[oi]n|from|with(?:out)?|against|unless|when|while|before|after|if|for
    |t?here|directly|straight|again|yourself|locally|manually|anymore|at|because|since|and|but|as|-*"""


class Ban(NamedTuple):
    """A forbidden command: one with all of `words`, and without `exception`."""

    words: tuple[str, ...]
    exception: str = ""

    def applies_to(self, command: Sequence[str]) -> bool:
        """Whether it forbids this simple command, whose first word is its program."""
        if self.exception in command or "--help" in command or "help" in command[1:2]:
            return False
        first, *rest = self.words
        is_program = first in (command[0], command[0].rpartition("/")[2])
        # A word by itself is too common, unless it is the program or an option.
        if not (rest or first.startswith("-")):
            return is_program
        # A search or an `echo` only mentions the command.
        if not is_program and is_read_only(command):
            return False
        words = _spelled_out(command)
        forms = {x for word in words for x in (word, word.lstrip("-"), word.partition("=")[0])}
        return all(x in forms or forms.issuperset(x.split("-")) for x in self.words)


@lru_cache(maxsize=1024)
def bans_in(text: str) -> tuple[Ban, ...]:
    """Return the commands that the text's statements forbid, with their words in lower case."""
    lines = text[:_READ_CHARACTERS].lower().splitlines()
    statements = (x for line in lines for x in sentences(line) if not is_question(x))
    return tuple(ban for statement in statements for ban in _bans(statement))


def _spelled_out(command: Sequence[str]) -> Sequence[str]:
    """Add what the short forms of `git push` mean: a forced push, and its target branch."""
    if command[0] != "git" or "push" not in command:
        return command
    is_forced = any(word == "-f" or word.startswith("+") for word in command)
    targets = (word.lstrip("+").rpartition(":")[2] for word in command)
    return [*command, *targets, *["--force"] * is_forced]


def _bans(sentence: str) -> Iterator[Ban]:
    for match in re.finditer(_FORBIDDEN, sentence):
        yield from (Ban(words) for words in [tuple(match[1].split())] if words)
    for negation in re.finditer(_NEGATION, sentence, re.ASCII):
        rest = sentence[negation.end() :]
        while True:
            words, is_code, rest = _leading_command(rest)
            if target := re.match(_TARGET, rest, re.ASCII):
                words, rest = (*words, target[1]), rest[target.end() :]
            is_named = is_code or negation["verb"] or len(words) > 1 or "-" in "".join(words)
            if words and is_named and not (target and len(words) == 1):
                exception = re.match(_EXCEPTION, rest, re.ASCII)
                yield Ban(words, exception[1] if exception else "")
            if not (alternative := re.match(_ALTERNATIVE, rest, re.ASCII)):
                break
            rest = rest[alternative.end() :]


def _leading_command(text: str) -> tuple[tuple[str, ...], bool, str]:
    """Return the command that the text begins with, whether it is code, and the rest."""
    if code := re.match(_CODE, text):
        return tuple(code[1].split()), True, text[code.end() :]
    plain = re.match(_PLAIN, text, re.ASCII)
    words, end = [], 0
    for word in re.finditer(r"\S+", plain[0] if plain else ""):
        if re.fullmatch(_PROSE, bare := word[0].rstrip(".:")):
            break
        words.append(bare)
        end = word.end()
    return tuple(words), False, text[end:]
