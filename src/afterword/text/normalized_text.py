"""Normalizes text for matching, ignoring case, punctuation, spacing, Unicode form and markup."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

_STATEMENT_END = r"(?<=[.!?;])[\"'”’)*_`~]*\s+|[。\n]|(?<=[^\x00-\x7f])[!?;]"
_CLAUSE_END = rf"{_STATEMENT_END}|:\s|(?<=[^\x00-\x7f]):"
_LINE_MARKUP = r"(?m)^[ \t]*(?:(?:[-*+•]|#{1,6}|\d{1,2}[.)]|\[[ x]\])[ \t]+|>[ \t]*|```\w*$)+"
_LINK = r"\[([^\[\]]*)\]\([^()\s]*\)"
_THOUSANDS = r"(?<=\d),(?=\d{3}(?!\d))"
# Punctuation that carries meaning: 1.5 is not 15, nor C# C, nor != =, nor -5 5.
_TOKEN = r"(?<=\d)[\s.,:/-](?=\d)|(?<![\w-])-(?=\d)|(?<=\w)[#%]|!=|([^\W_]+)|(\S)"
_MARKUP_SYMBOLS = "`~|^"

# A shorter statement, such as "Done.", says nothing by itself.
_MIN_BYTES = 10
_MAX_RUN_CLAUSES = 4
_MAX_STATEMENTS = 200


class TextKey(NamedTuple):
    """A lookup key for rejected text: the normalized `whole` text, or one statement (`part`)."""

    role: Literal["whole", "part"]
    normalized: str


def normalize_text(text: str) -> str:
    """Normalize a text, so that variants with the same words are equal."""
    return _strip_punctuation(_strip_markup(text))


def normalized_statements(text: str) -> list[str]:
    """Return each sentence or line, normalized."""
    return _split_and_normalize(_STATEMENT_END, text)


def normalized_spans(text: str) -> set[str]:
    """Return the normalized text, and each short run of its clauses, normalized.

    Never a part of a clause: "never deploy on Fridays" does not say "deploy on Fridays".
    """
    clauses = _split_and_normalize(_CLAUSE_END, text)
    runs = (
        "".join(clauses[start : start + length])
        for start in range(len(clauses))
        for length in range(1, _MAX_RUN_CLAUSES + 1)
    )
    return {normalize_text(text), *filter(_is_long_enough, runs)} - {""}


def text_keys(text: str) -> set[TextKey]:
    """Return the keys that match `text`, whole or split into its statements."""
    whole, parts = normalize_text(text), normalized_statements(text)
    keys = {TextKey("part", each) for each in parts if each != whole}
    return keys | {TextKey("whole", whole)} if whole else set()


def removed_keys(old: str, new: str) -> set[TextKey]:
    """Return the keys of the statements of `old` that `new` no longer contains."""
    kept = {*normalized_spans(new), *normalized_statements(new)}
    if normalize_text(old) in kept:
        return set()
    removed = {each for each in normalized_statements(old) if each not in kept}
    return {TextKey("whole", each) for each in (*removed, normalize_text(old)) if removed}


def spelling_variants(text: str) -> Iterator[str]:
    """Yield likely variants of `text`, to compare with a hash that was made of an exact text."""
    bare = re.sub(r"[*_`]", "", re.sub(_LINE_MARKUP, "", text))
    for each in dict.fromkeys((text, bare, unicodedata.normalize("NFKC", bare))):
        stem = each.strip().rstrip(".!。！")
        cases = (stem, stem[:1].upper() + stem[1:], stem[:1].lower() + stem[1:])
        for cased in dict.fromkeys((*cases, stem.lower(), stem.capitalize())):
            yield from (cased + end for end in ("", ".", "!", "。"))
    yield text


def _split_and_normalize(separator: str, text: str) -> list[str]:
    pieces = re.split(separator, _strip_markup(text))[:_MAX_STATEMENTS]
    return [*filter(None, map(_strip_punctuation, pieces))]


def _is_long_enough(span: str) -> bool:
    return len(span.encode()) >= _MIN_BYTES


def _strip_markup(text: str) -> str:
    text = re.sub(_LINE_MARKUP, "", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(_THOUSANDS, "", re.sub(_LINK, r"\1", text))


def _strip_punctuation(plain: str) -> str:
    return "".join(map(_normalize_token, re.finditer(_TOKEN, " ".join(plain.split()))))


def _normalize_token(token: re.Match[str]) -> str:
    if (symbol := token[2]) is None:
        return token[0]
    is_selector = "\ufe00" <= symbol <= "\ufe0f"
    is_meaningful = unicodedata.category(symbol)[0] in "MS" and symbol not in _MARKUP_SYMBOLS
    return symbol if is_meaningful and not is_selector else ""
