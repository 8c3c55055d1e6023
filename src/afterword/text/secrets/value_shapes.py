"""Classifies a value by its characters alone, from a placeholder up to a random string."""

import re
from enum import IntEnum
from functools import cache, lru_cache
from itertools import pairwise

from afterword.text.secrets.data import ordinary_words, regex, table, words

MAX_VALUE_LENGTH = 256

_ENDINGS = ("s", "es", "er", "ed", "ing")


class ValueShape(IntEnum):
    """A value's lexical class. The higher it is, the less context it needs to count as a secret."""

    NONE = 0  # A reference, a placeholder or a path.
    CODE = 1  # form.field, SHA-256
    ORDINARY = 2  # expired, db-creds-v2
    UNUSUAL = 3  # marzipan
    NUMBER = 4  # 482913
    LABEL = 5  # worker12, made-up-91
    CHOSEN = 6  # dragon88
    TYPICAL = 7  # Winter2024, s3cr3t
    HEX = 8  # Also a UUID.
    SCRAMBLED = 9  # Random, but short or in one case, as many ids are.
    COMPLEX = 10  # Capitals, small letters, digits and symbols.
    RANDOM = 11


def shape_of(value: str) -> ValueShape:
    return _shape_of(value[:MAX_VALUE_LENGTH])


def is_filled(value: str) -> bool:
    """Whether a value is not a placeholder, such as `xxxxxx` or `your_key`."""
    return not regex("blank").search(value)


def is_ordinary(word: str) -> bool:
    """Whether a lower-case word is common engineering vocabulary, or looks like a predicate."""
    return _is_known(word) or is_predicate(word)


def is_predicate(word: str) -> bool:
    """Whether a word is likelier to describe a password ("expired") than to be one."""
    return word in words("predicates") or bool(regex("derived_word").fullmatch(word))


def _is_known(word: str) -> bool:
    if len(word) < 3 or word in ordinary_words():
        return True
    stems = (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending))
    return any(stem in ordinary_words() or f"{stem}e" in ordinary_words() for stem in stems)


def split_identifier(name: str) -> list[str]:
    """Split an identifier of any naming style into lower-case words."""
    return [word.lower() for word in regex("word").findall(name)]


@lru_cache(maxsize=4096)
def _shape_of(value: str) -> ValueShape:
    if len(value) < 4 or not is_filled(value) or regex("reference").search(value):
        return ValueShape.NONE
    if not value.isascii() and not regex("accented").fullmatch(value):
        return ValueShape.NONE
    if value.isdigit():
        return ValueShape.NUMBER
    if " " in value:
        return _phrase_shape(value)
    # Without Markdown's emphasis and the sentence's own punctuation.
    core = value.strip("*_").rstrip("!?")
    if regex("term").fullmatch(core):
        return ValueShape.CODE
    if machine := _machine_shape(value):
        return machine
    parts = split_identifier(core)
    if regex("name").fullmatch(core):
        return _name_shape(core, parts)
    if not parts:
        is_made_up = not value.isascii() or regex("digits_and_symbols").fullmatch(value)
        return ValueShape.LABEL if is_made_up else ValueShape.NONE
    if _is_expression(core):
        return ValueShape.CODE
    is_emphasized = value.startswith("*") or value.endswith("**")
    return _chosen_shape(core if is_emphasized else value, parts)


def _phrase_shape(value: str) -> ValueShape:
    parts = split_identifier(value)
    if value.count(" ") < len(value) // 12 and _run_shape(value) == ValueShape.RANDOM:
        return ValueShape.COMPLEX
    if not regex("passphrase").fullmatch(value) or not words("nouns").isdisjoint(parts):
        return ValueShape.NONE
    if not all(map(is_ordinary, parts)) or regex("digit_in_word").search(value):
        return ValueShape.UNUSUAL
    is_list = len(parts) > 2 and value.islower() and words("filler").isdisjoint(parts)
    return ValueShape.ORDINARY if is_list else ValueShape.CODE


def _name_shape(name: str, parts: list[str]) -> ValueShape:
    """Classify a value of letters, perhaps joined by dots, hyphens or underscores."""
    if words("filler").issuperset(parts):
        return ValueShape.NONE
    if not words("nouns").isdisjoint(parts):
        return ValueShape.NONE if words("boasts").isdisjoint(parts) else ValueShape.UNUSUAL
    if _is_expression(name):
        return ValueShape.CODE
    if len(name) < 5 or all(map(is_ordinary, parts)):
        is_passphrase = len(parts) > 3 and "-" in name and min(map(len, parts)) > 3
        return ValueShape.UNUSUAL if is_passphrase else ValueShape.ORDINARY
    return ValueShape.UNUSUAL


def _is_expression(value: str) -> bool:
    if regex("member").fullmatch(value):
        parts = split_identifier(value)
        return len(parts[0]) < 3 or any(len(part) > 2 and is_ordinary(part) for part in parts)
    if call := regex("call").match(value):
        return not any(map(str.isdigit, call[1])) or _word_share(call[1]) > 0.5
    is_regex = regex("brackets").search(value) and regex("escapes").search(value)
    return bool(is_regex or regex("expression").search(value))


def _machine_shape(value: str) -> ValueShape | None:
    """Classify a generated value by its alphanumeric runs, since a prefix may be a word."""
    if len(value) < 8:
        return None
    shapes = [shape for run in regex("run").findall(value) if (shape := _run_shape(run))]
    is_hex = regex("hex").search(value)
    if (shapes or is_hex) and regex("key_prefix").match(value):
        return ValueShape.RANDOM
    if ValueShape.RANDOM in shapes:
        return ValueShape.SCRAMBLED if regex("typed_id").fullmatch(value) else ValueShape.RANDOM
    if is_hex:
        return ValueShape.HEX
    if regex("grouped").fullmatch(value):
        return ValueShape.SCRAMBLED
    has_symbol = regex("symbol").search(value)
    if has_symbol and regex("escapes").search(value):
        return None
    separators = len(value) - sum(map(str.isalnum, value))
    min_length = 20 if "." in value and not has_symbol else 12
    if len(value) >= min_length and separators <= len(value) // (3 if has_symbol else 5):
        shapes += filter(None, [_run_shape(value)])
    if shapes and has_symbol and (len(value) >= 20 or not regex("code_marks").search(value)):
        return max(ValueShape.COMPLEX, *shapes)
    return max(shapes, default=None)


def _run_shape(run: str) -> ValueShape | None:
    pieces = regex("piece").findall(run)
    size = sum(map(len, pieces))
    capitals, lower_case = sum(map(str.isupper, run)), sum(map(str.islower, run))
    if min(capitals, lower_case) < max(2, size // 12):
        return _one_case_shape(run, pieces) if run.isalnum() else None
    if len(pieces) < 5 or size > 3.6 * len(pieces):
        return None
    if _word_share(run) > (0.5 if size >= 20 else 0.4):
        return None
    if _is_leet(run) and _word_share(_without_leet(run)) > 0.7:
        return None
    return ValueShape.RANDOM if size >= 16 else ValueShape.SCRAMBLED


def _one_case_shape(run: str, pieces: list[str]) -> ValueShape | None:
    if len(run) < 12 or regex("hex").fullmatch(run) or regex("short_hex").fullmatch(run):
        return None
    pairs = [pair for piece in pieces if piece.isalpha() for pair in pairwise(piece.lower())]
    rare = sum(pair not in _letter_pairs() for pair in pairs)
    is_broken_up = len(pieces) >= 5 and _word_share(run) < 0.5
    if not is_broken_up and (len(run) < 16 or rare < max(4, len(pairs) / 4)):
        return None
    return ValueShape.RANDOM if len(run) >= 30 else ValueShape.SCRAMBLED


def _word_share(value: str) -> float:
    """Return the fraction of the letters that are in words, or in what could be words."""
    parts = split_identifier(value)
    in_words = sum(len(part) for part in parts if _is_wordlike(part))
    return in_words / (sum(map(len, parts)) or 1)


def _is_wordlike(part: str) -> bool:
    if len(part) < 3 or part in ordinary_words():
        return len(part) >= 3
    if len(part) == 3 or regex("unpronounceable").search(part):
        return False
    return sum(pair not in _letter_pairs() for pair in pairwise(part)) <= len(part) // 7


@cache
def _letter_pairs() -> frozenset[tuple[str, str]]:
    rows = table("words")["letter_pairs"].split()
    return frozenset((row[0], second) for row in rows for second in row[1:])


def _chosen_shape(value: str, parts: list[str]) -> ValueShape:
    """Classify words with digits or symbols, which people make up as both names and passwords."""
    digits = sum(map(str.isdigit, value))
    has_symbol = bool(regex("symbol").search(value))
    is_stock = not words("stock_passwords").isdisjoint(parts)
    is_plain = all(map(_is_known, parts))
    is_leet = _is_leet(value)
    if not digits and not has_symbol:
        return ValueShape.CODE
    if len(value) > 40 or any(regex(x).search(value) for x in ("code_marks", "brackets")):
        return ValueShape.LABEL
    if regex("short_hex").fullmatch(value):
        return ValueShape.LABEL
    if has_symbol:
        is_mixed_case = value not in (value.lower(), value.upper())
        if is_plain and not (is_stock or is_leet) and regex("numbered").fullmatch(value):
            return ValueShape.LABEL
        if is_mixed_case and (digits or is_leet) and len(value) >= 8:
            return ValueShape.COMPLEX
        return ValueShape.TYPICAL if digits or is_leet else ValueShape.CHOSEN
    if is_leet or (is_stock and len(parts) < 3 and regex("word_and_number").fullmatch(value)):
        return ValueShape.TYPICAL
    if is_plain:
        names_secret = value.islower() and not words("nouns").isdisjoint(parts)
        names_secret = names_secret and words("boasts").isdisjoint(parts)
        if names_secret or regex("version_part").search(value):
            return (
                ValueShape.ORDINARY
                if regex("versioned_name").fullmatch(value)
                else ValueShape.LABEL
            )
        if is_stock and not value.islower() and value[-1].isdigit():
            return ValueShape.CHOSEN
        is_dated = regex("capitalized_with_year").fullmatch(value)
        return (
            ValueShape.CHOSEN
            if is_dated or regex("counted_up").fullmatch(value)
            else ValueShape.LABEL
        )
    if regex("slug").fullmatch(value):
        return ValueShape.LABEL
    is_typical = regex("words_with_number").fullmatch(value) and _word_share(value) > 0.7
    return (
        ValueShape.TYPICAL
        if is_typical or regex("counted_up").fullmatch(value)
        else ValueShape.CHOSEN
    )


def _is_leet(value: str) -> bool:
    """Whether digits or symbols stand for a word's letters, rather than between two words."""
    for run in regex("leet_run").findall(value):
        if regex("leet").search(run) and _word_share(_without_leet(run)) > 0.7:
            known = sum(
                len(x) for x in split_identifier(run) if len(x) > 2 and x in ordinary_words()
            )
            if 2 * known < len(run):
                return True
    return False


def _without_leet(run: str) -> str:
    letters = str.maketrans("013457@$!", "oieastasi")
    return re.sub(r"[0-9!]+$", "", run).translate(letters)
