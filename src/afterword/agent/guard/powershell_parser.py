"""Extracts commands from PowerShell text by its quoting and separators. Nothing is evaluated.

This is a tokenizer because tree-sitter's PowerShell grammar rejects ordinary commands, such as
`git checkout -- .` and `echo a,b`, and can then miss the commands that follow them.
"""

import re
from collections.abc import Iterator

from afterword.agent.guard.shell_words import (
    MAX_NESTING,
    Assignment,
    ShellCommand,
    Unreadable,
    Word,
    join_words,
)

_TOKEN = r"""(?sx)
    (?P<space>[ \t]+|`\r?\n|<\#.*?(?:\#>|\Z)|\#[^\n]*|[\d*]?>>?(?:&\d|[ \t]*[^\s;|&(){}'"]*))
  | (?P<separator>[;|&\r\n(){}])
  | (?P<equals>=)
  | (?P<word>(?:@'\r?\n.*?(?:\n'@|\Z)|@"\r?\n.*?(?:\n"@|\Z)|'[^']*+'?|"(?:`.|[^"])*+"?
        |`[^\r\n]|\$\{[^}]*+\}?|[^\s;|&(){}'">=`])++)
"""
_PIECE = r"""(?s)@'\r?\n(.*?)\n'@|'([^']*)'|@"\r?\n(.*?)\n"@|"((?:`.|[^"])*+)"|((?:`.|[^'"])++)"""


def parse_commands(text: str) -> Iterator[ShellCommand | Assignment]:
    """Yield every command and assignment. Raises Unreadable."""
    words: list[Word] = []
    outer: list[tuple[list[Word], str]] = []
    stdin, is_called, is_value = "", False, False
    for token in re.finditer(_TOKEN, text + "\n"):
        source = token[0]
        if token.lastgroup == "word":
            word, expanded = _parse_word(source)
            for inner in re.finditer(r"(?<!`)\$\(((?:[^()]|\([^()]*+\))*+)", expanded):
                yield ShellCommand((Word("iex"), Word(inner[1])))
            # A string at the start of a statement is a value, unless & calls it.
            if not words:
                is_value = source[0] in "'\"@$" and not is_called
            words.append(word)
        elif source == "=" and len(words) == 1 and words[0].text.startswith("$"):
            value = re.match(r"""\s*['"]([^'"\n]*)""", text[token.end() : token.end() + 1024])
            yield Assignment(words[0].text[1:], value[1] if value else "")
            words = []
        elif source == "(" and (words or is_called):
            if len(outer) > MAX_NESTING:
                raise Unreadable("it is nested too deeply")
            outer.append((words, stdin))
            words, stdin, is_called = [], "", False
        elif token.lastgroup == "separator":
            if words and not is_value:
                yield ShellCommand(tuple(words), stdin)
            stdin = join_words(words if is_value else words[1:]) if source == "|" else ""
            if source == ")" and outer:
                group = Word(f"$({join_words(words)})", computed=True)
                words, stdin = outer.pop()
                is_value = is_value and bool(words) and words[0].computed
                words.append(group)
            else:
                words = []
            is_called = source == "&" and text[token.start() - 1 : token.start()] != "&"
    yield from (ShellCommand(tuple(each)) for each in [words, *(each for each, _ in outer)] if each)


def _parse_word(source: str) -> tuple[Word, str]:
    """Return the unquoted word, and the part of it in which PowerShell expands expressions."""
    text, expanded = [], []
    for piece in re.finditer(_PIECE, source):
        if piece.lastindex in (1, 2):
            text.append(piece[piece.lastindex])
        else:
            expanded.append(piece[piece.lastindex or 0])
            text.append(re.sub(r"`(.)", r"\1", expanded[-1]))
    expandable = "".join(expanded)
    return Word("".join(text), "$" in expandable or expandable.startswith("@")), expandable
