"""Extracts the simple commands from POSIX shell text with tree-sitter. Nothing is evaluated."""

import re
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from afterword.agent.guard.shell_words import (
    MAX_NESTING,
    Assignment,
    ShellCommand,
    Unreadable,
    Word,
    join_words,
)
from afterword.locations import APP_NAME

# On malformed text the parser's memory is quadratic in a pipeline's length, and its time is
# quadratic in the text's length.
MAX_PIPES = 2000
_PARSE_SECONDS = 0.5
_CHUNK_BYTES = 256

_COMMAND_POSITION = rf"(?im)(?:^|[;&|(`]|\b(?:then|do|else)\s)[ \t]*+(?:[\w.~/-]*/)?{APP_NAME}[ \t]"


def parse_commands(text: str) -> Iterator[ShellCommand | Assignment]:
    """Yield every command and assignment, also inside substitutions, loops and functions.

    Raises Unreadable.
    """
    root = _parse(text.encode(errors="replace"))
    # The grammar attaches a redirection, and any argument after it, to the enclosing statement.
    redirects: dict[int, list[Node]] = {}
    piped_from: dict[int, Node] = {}
    commands: dict[int, ShellCommand] = {}
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_NESTING:
            raise Unreadable("it is nested too deeply")
        children = node.named_children
        stack.extend((child, depth + 1) for child in reversed(children))
        if node.type == "redirected_statement" and children:
            source = _last_command(children[0])
            redirects.setdefault(source.id, []).extend(children[1:])
            for rest in (x for each in children[1:] for x in each.children if x.type == "pipeline"):
                piped_from[_first_command(rest).id] = source
        elif node.type == "pipeline":
            for source, sink in pairwise(children):
                piped_from[_first_command(sink).id] = _last_command(source)
        elif node.type == "variable_assignment" and len(children) == 2:
            yield Assignment(_source(children[0]), _word(children[1]).text)
        elif node.type == "heredoc_redirect":
            yield from _backtick_commands(node)
        elif node.type == "command":
            upstream = commands.get(piped_from[node.id].id) if node.id in piped_from else None
            commands[node.id] = _command([*children, *redirects.get(node.id, ())], upstream)
            yield commands[node.id]
    # The grammar rejects some text that a shell accepts, and may then have missed a command.
    if root.has_error and re.search(_COMMAND_POSITION, text):
        raise Unreadable("its syntax could not be read")


def _parse(source: bytes) -> Node:
    if source.count(b"|") > MAX_PIPES:
        raise Unreadable("it is too long to check")
    deadline: float | None = time.thread_time() + _PARSE_SECONDS

    def is_past_deadline() -> bool:
        return deadline is not None and time.thread_time() > deadline

    def chunk(start: int, _point: object) -> bytes:
        return b"" if is_past_deadline() else source[start : start + _CHUNK_BYTES]

    tree = Parser(Language(tree_sitter_bash.language())).parse(chunk)
    if is_past_deadline():
        raise Unreadable("it is too long to check")
    # The nodes read their text through `chunk` as well.
    deadline = None
    return tree.root_node


def _first_command(node: Node) -> Node:
    while node.type in ("pipeline", "list", "redirected_statement") and node.named_children:
        node = node.named_children[0]
    return node


def _last_command(node: Node) -> Node:
    while node.named_children:
        if node.type == "redirected_statement":
            node = node.named_children[0]
        elif node.type in ("pipeline", "list", "negated_command"):
            node = node.named_children[-1]
        else:
            break
    return node


def _command(parts: list[Node], upstream: ShellCommand | None) -> ShellCommand:
    stdin = _output(upstream) if upstream else ""
    arguments: list[Node] = []
    redirected: list[Node] = []
    for part in parts:
        if part.type == "file_redirect":
            closes = any(child.type in ("<&-", ">&-") for child in part.children)
            words, first_argument = part.children_by_field_name("destination"), 0 if closes else 1
            redirected += words[:first_argument]
            arguments += words[first_argument:]
        elif part.type == "herestring_redirect":
            stdin = join_words(map(_word, part.named_children))
        elif part.type == "heredoc_redirect":
            arguments += part.children_by_field_name("argument")
            stdin = _heredoc_body(part)
            for each in part.children_by_field_name("redirect"):
                redirected += each.children_by_field_name("destination")[:1]
        elif part.type not in ("variable_assignment", "comment"):
            arguments.append(part)
    return ShellCommand(_words(arguments), stdin, tuple(_word(x).text for x in redirected))


def _output(command: ShellCommand) -> str:
    """Return what the command pipes onward: the arguments of echo or printf, or else its stdin."""
    if command.words and command.words[0].text in ("echo", "printf"):
        words = [word for word in command.words[1:] if not re.match(r"-[neE]+$|%s", word.text)]
        return join_words(words).replace("\\n", "\n")
    return command.stdin


def _heredoc_body(heredoc: Node) -> str:
    return "".join(_source(child) for child in heredoc.children if child.type == "heredoc_body")


def _backtick_commands(heredoc: Node) -> Iterator[ShellCommand]:
    """Yield the backtick substitutions in an unquoted here-document.

    The grammar misses them, and Markdown in a here-document runs them by accident.
    """
    start = "".join(_source(child) for child in heredoc.children if child.type == "heredoc_start")
    if not re.search(r"""['"\\]""", start):
        for inner in re.findall(r"`([^`]*)`", re.sub(r"\\.", "", _heredoc_body(heredoc))):
            yield ShellCommand((Word("eval"), Word(inner)))


def _words(nodes: Sequence[Node]) -> tuple[Word, ...]:
    """Convert nodes to words, rejoining those that the grammar splits at a line continuation."""
    groups: list[list[Word]] = []
    for previous, node in zip([None, *nodes], nodes, strict=False):
        is_continued = (
            previous is not None
            and node.start_byte - previous.end_byte == len("\\\n")
            and tuple(node.start_point) == (previous.end_point[0] + 1, 0)
        )
        if not is_continued:
            groups.append([])
        groups[-1].append(_word(node))
    return tuple(map(_concatenate, groups))


def _concatenate(parts: list[Word]) -> Word:
    return Word("".join(part.text for part in parts), any(part.computed for part in parts))


def _word(node: Node) -> Word:
    source = _source(node)
    match node.type:
        case "command_name" | "concatenation" | "translated_string":
            return _concatenate([_word(child) for child in node.named_children])
        case "word" | "number":
            return Word(re.sub(r"\\(.)", r"\1", source), bool(re.search(r"[*?\[{]", source)))
        case "raw_string":
            return Word(source[1:-1])
        case "ansi_c_string":
            text = source[2:-1].replace("\\n", "\n").replace("\\'", "'")
            return Word(text, "\\" in text)
        case "string":
            computed = any(child.type != "string_content" for child in node.named_children)
            return Word(re.sub(r'\\([$`"\\])', r"\1", source[1:-1]), computed)
        case _:
            return Word(source, computed=True)


def _source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
