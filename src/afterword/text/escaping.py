"""Escapes text for a model, a terminal or a browser, and replaces what cannot be stored."""

import json
import re
from collections.abc import Callable

from afterword.records import Author, Edge, Excerpt, Hit
from afterword.text.plurals import counted

# Control characters, line separators, direction overrides, and the invisible tag characters.
_HIDDEN = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
# A `<` that would open or close our wrapper tag or a host's, or start a model's special token.
_MARKUP = r"(?i)<(?=\s*(?:/|afterword|system|[|｜]))"


def quoted(text: str) -> str:
    """Quote text as a one-line JSON string, which cannot close its wrapper tag or forge a line."""
    line = escape_controls(json.dumps(text, ensure_ascii=False))
    return re.sub(_MARKUP, r"\\u003c", line)


def replace_unquoted(pattern: str, replacement: Callable[[str], str], message: str) -> str:
    """Replace a pattern, which has no groups, except in the stored text that a message quotes."""
    return re.sub(rf'("(?:[^"\\\n]|\\.)*")|{pattern}', lambda x: x[1] or replacement(x[0]), message)


def escape_controls(text: str) -> str:
    """Escape the characters that a terminal would interpret or hide. Newlines and tabs stay."""
    return re.sub(
        _HIDDEN, lambda match: json.dumps(match[0])[1:-1].replace("\x7f", r"\u007f"), text
    )


def escape_for_browser(text: str) -> str:
    """Escape the characters that a browser would hide: a person must see all that they approve."""
    return escape_controls(text.replace("\r\n", "\n"))


def replace_invalid_characters(text: str) -> str:
    """Make text storable: replace unpaired surrogates and NUL with U+FFFD."""
    if text.isascii() and "\0" not in text:
        return text
    return re.sub("[\x00\ud800-\udfff]", "\ufffd", text)


def describe_edge_origin(edge: Edge, person: str) -> str:
    """Describe the edge's origin. `person` is how the text refers to the person."""
    if edge.count:
        return counted(edge.count, "record")
    if edge.author is None:
        return "drawn or imported"
    return f"drawn by {person}" if edge.author is Author.PERSON else "an agent's, imported"


def labelled_text(record: Hit | Excerpt) -> str:
    """Return the text to show a person, with a labelled line for each part if it has several."""
    if len(record.parts) < 2:
        return record.text
    return "\n".join(f"{role.capitalize()}: {text}" for role, text in record.parts)
