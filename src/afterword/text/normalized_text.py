"""Recognizes the same words whatever their case, punctuation, spacing, Unicode form or markup."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

_STATEMENT_END = r"(?<=[.!?;])[\"'”’)*_`~]*\s+|[。\n]|(?<=[^\x00-\x7f])[!?;]"
_CLAUSE_END = rf"{_STATEMENT_END}|:\s|(?<=[^\x00-\x7f]):"
_LINE_MARKS = r"(?m)^[ \t]*(?:(?:[-*+•]|#{1,6}|\d{1,2}[.)]|\[[ x]\])[ \t]+|>[ \t]*|```\w*$)+"
_LINK = r"\[([^\[\]]*)\]\([^()\s]*\)"
_THOUSANDS = r"(?<=\d),(?=\d{3}(?!\d))"
# Punctuation that carries meaning: 1.5 is not 15, nor C# C, nor != =, nor -5 5.
_TOKEN = r"(?<=\d)[\s.,:/-](?=\d)|(?<![\w-])-(?=\d)|(?<=\w)[#%]|!=|([^\W_]+)|(\S)"
_MARKUP_SYMBOLS = "`~|^"

# A shorter statement, such as "Done.", says nothing by itself.
_LEAST_BYTES = 10
_LONGEST_RUN = 4
_MOST_STATEMENTS = 200


class Key(NamedTuple):
    """`whole` is a text that was turned down, and `part` one statement of such a text."""

    role: Literal["whole", "part"]
    wording: str


def wording(text: str) -> str:
    """The form in which two wordings of the same words are equal."""
    return _letters(_plain(text))


def statements(text: str) -> list[str]:
    """The wording of each sentence or line."""
    return _pieces(_STATEMENT_END, text)


def spans(text: str) -> set[str]:
    """The wording of the text, and of each short run of its clauses.

    Never of part of a clause: "never deploy on Fridays" does not say "deploy on Fridays".
    """
    clauses = _pieces(_CLAUSE_END, text)
    runs = (
        "".join(clauses[start : start + length])
        for start in range(len(clauses))
        for length in range(1, _LONGEST_RUN + 1)
    )
    return {wording(text), *filter(_says_something, runs)} - {""}


def keys_of(text: str) -> set[Key]:
    """What recognizes `text` again, whole or cut into its statements."""
    whole, parts = wording(text), statements(text)
    keys = {Key("part", each) for each in parts if each != whole}
    return keys | {Key("whole", whole)} if whole else set()


def removed_keys(old: str, new: str) -> set[Key]:
    """What recognizes the statements of `old` that `new` no longer makes."""
    kept = {*spans(new), *statements(new)}
    if wording(old) in kept:
        return set()
    removed = {each for each in statements(old) if each not in kept}
    return {Key("whole", each) for each in (*removed, wording(old)) if removed}


def spellings(text: str) -> Iterator[str]:
    """Likely other spellings, for a hash that was made of an exact text."""
    bare = re.sub(r"[*_`]", "", re.sub(_LINE_MARKS, "", text))
    for each in dict.fromkeys((text, bare, unicodedata.normalize("NFKC", bare))):
        stem = each.strip().rstrip(".!。！")
        cases = (stem, stem[:1].upper() + stem[1:], stem[:1].lower() + stem[1:])
        for cased in dict.fromkeys((*cases, stem.lower(), stem.capitalize())):
            yield from (cased + end for end in ("", ".", "!", "。"))
    yield text


def _pieces(separator: str, text: str) -> list[str]:
    pieces = re.split(separator, _plain(text))[:_MOST_STATEMENTS]
    return [*filter(None, map(_letters, pieces))]


def _says_something(span: str) -> bool:
    return len(span.encode()) >= _LEAST_BYTES


def _plain(text: str) -> str:
    text = re.sub(_LINE_MARKS, "", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(_THOUSANDS, "", re.sub(_LINK, r"\1", text))


def _letters(plain: str) -> str:
    return "".join(map(_kept, re.finditer(_TOKEN, " ".join(plain.split()))))


def _kept(token: re.Match[str]) -> str:
    if (mark := token[2]) is None:
        return token[0]
    is_selector = "\ufe00" <= mark <= "\ufe0f"
    is_meaningful = unicodedata.category(mark)[0] in "MS" and mark not in _MARKUP_SYMBOLS
    return mark if is_meaningful and not is_selector else ""
