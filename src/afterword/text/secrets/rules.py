"""Finds secrets of a known format, by the rules in `rules.toml`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from afterword.text.secrets.data import compiled, regex, table, words
from afterword.text.secrets.secret import Secret, span_of
from afterword.text.secrets.value_shapes import MAX_VALUE_LENGTH, ValueShape, is_filled, shape_of

_LOOK_BACK = 64


def find(text: str, lowered: str, cues: list[str]) -> Iterator[Secret]:
    """Yield the secrets that the cues' rules match. `lowered` is `text` in lower case."""
    for cue in cues:
        for rule in by_cue().get(cue, ()):
            yield from _apply(rule, text, lowered, cue)


def find_numbers(text: str) -> Iterator[Secret]:
    """Yield card and identity numbers, whose rules have no cue."""
    if regex("long_number").search(text):
        for rule in table("rules")["number"]:
            matches = compiled(rule["pattern"]).finditer(text)
            yield from filter(None, (_validate_match(rule, match) for match in matches))


def _apply(rule: dict[str, Any], text: str, lowered: str, cue: str) -> Iterator[Secret]:
    """Try the rule only where its cue occurs, which costs far less than a search."""
    pattern = compiled(rule["pattern"])
    position = lowered.find(cue)
    while position >= 0:
        resume = position + 1
        if match := pattern.match(text, position):
            if secret := _validate_match(rule, match):
                yield secret
            # A short rejected value may contain another cue. Rereading long ones is quadratic.
            if secret or match.end() - position > MAX_VALUE_LENGTH:
                resume = match.end()
        position = lowered.find(cue, resume)


def _validate_match(rule: dict[str, Any], match: re.Match[str]) -> Secret | None:
    """Return the match's secret if it passes the rule's context conditions and check."""
    text, cue_at = match.string, match.start()
    window = max(0, cue_at - _LOOK_BACK)
    if "after" in rule and not compiled(rule["after"]).search(text, window, cue_at):
        return None
    if "not_after" in rule and compiled(rule["not_after"]).search(text, window, cue_at):
        return None
    found = compiled(rule["before"]).search(text, window, cue_at) if "before" in rule else match
    start, end = span_of(found) if found else (0, 0)
    value = text[start : min(end, start + MAX_VALUE_LENGTH)]
    if not value or not CHECKS[rule.get("check", "filled")](value):
        return None
    return Secret(rule["kind"], start, end)


@cache
def by_cue() -> dict[str, list[dict[str, Any]]]:
    rules: dict[str, list[dict[str, Any]]] = {}
    for rule in table("rules")["rule"]:
        for cue in rule["cues"]:
            rules.setdefault(cue, []).append(rule)
    return rules


def _is_basic_credentials(value: str) -> bool:
    import binascii

    try:
        decoded = binascii.a2b_base64(value + "==").decode("utf-8")
    except (binascii.Error, UnicodeDecodeError):
        return False
    return ":" in decoded and decoded.isprintable()


def _is_card(value: str) -> bool:
    """Whether the number has a known issuer, passes the Luhn check and is not a test card."""
    digits = value.replace(" ", "").replace("-", "")
    if digits in words("test_cards") or not regex("issuer").fullmatch(digits):
        return False
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _is_identity_number(value: str) -> bool:
    from datetime import date

    try:
        date(int(value[6:10]), int(value[10:12]), int(value[12:14]))
    except ValueError:
        return False
    # ISO 7064 MOD 11-2.
    digits = [10 if digit in "Xx" else int(digit) for digit in reversed(value)]
    return (
        sum(digit << position_from_end for position_from_end, digit in enumerate(digits)) % 11 == 1
    )


CHECKS: dict[str, Callable[[str], bool]] = {
    "none": bool,
    "filled": is_filled,
    "literal": lambda value: shape_of(value) >= ValueShape.CODE,
    "unusual": lambda value: shape_of(value) >= ValueShape.UNUSUAL,
    "word": lambda value: shape_of(value) >= ValueShape.UNUSUAL and not value.isdigit(),
    "token": lambda value: shape_of(value) >= ValueShape.LABEL,
    "typical": lambda value: (
        shape_of(value) >= ValueShape.TYPICAL and shape_of(value) != ValueShape.HEX
    ),
    "random": lambda value: shape_of(value) >= ValueShape.HEX,
    "basic": _is_basic_credentials,
    "card": _is_card,
    "identity": _is_identity_number,
}
